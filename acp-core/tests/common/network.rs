//! A resumable connection over sockets that can be cut, with frames still on their way.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use acp_core::agent::Principal;
use acp_core::resumable::{DialError, Resumable, Resumer};
use acp_core::transport::{Inbound, Sink, Stream};
use acp_core::{Budget, Limits};
use acp_testkit::Sim;

const FRAMES_ON_THEIR_WAY: usize = 4;

#[derive(Default)]
struct Wires {
    /// To the client, and to the server.
    frames: [VecDeque<String>; 2],
    is_closed: [bool; 2],
    is_cut: bool,
    wakers: [Option<Waker>; 2],
}

impl Wires {
    fn wake(&mut self) {
        self.wakers.iter_mut().filter_map(Option::take).for_each(Waker::wake);
    }
}

pub(crate) struct Socket(Arc<Mutex<Wires>>, usize);

#[derive(Default)]
struct State {
    wires: Arc<Mutex<Wires>>,
    is_down: bool,
    resumer: Resumer<Socket>,
}

#[derive(Clone, Default)]
pub(crate) struct Network(Arc<Mutex<State>>);

impl Network {
    /// The client's end and the server's.
    pub(crate) fn connect(&self, sim: &Sim, limits: &Limits) -> [Resumable<Socket>; 2] {
        let (network, resumer) = (self.clone(), Resumer::new());
        self.0.lock().unwrap().resumer = resumer.clone();
        let budget = Budget::new("server_resumable_bytes", limits.server_resumable_bytes);
        let account = budget.account(&Principal::owner(), "", usize::MAX);
        let [near, far] = self.sockets();
        let server = Resumable::server(far, resumer.clone(), limits, account, sim.clone());
        let dial = move || {
            let (network, resumer) = (network.clone(), resumer.clone());
            async move {
                if network.0.lock().unwrap().is_down {
                    return Err(DialError::Passing(io::Error::other("no route")));
                } else if resumer.is_closed() {
                    return Err(DialError::Final(io::Error::other("gone")));
                }
                let [near, far] = network.sockets();
                resumer.resume(far);
                Ok(near)
            }
        };
        [Resumable::client(near, dial, limits, sim.clone()), server]
    }

    fn sockets(&self) -> [Socket; 2] {
        let wires = Arc::<Mutex<Wires>>::default();
        self.0.lock().unwrap().wires = wires.clone();
        [Socket(wires.clone(), 0), Socket(wires, 1)]
    }

    /// Ends the present socket, and loses what was on its way.
    pub(crate) fn cut(&self) {
        let state = self.0.lock().unwrap();
        let mut wires = state.wires.lock().unwrap();
        (wires.frames, wires.is_cut) = (Default::default(), true);
        wires.wake();
    }

    /// What a server does when it needs the connection's place.
    pub(crate) fn evict(&self) {
        self.0.lock().unwrap().resumer.close();
    }

    /// While it is down, there is no socket.
    pub(crate) fn set_down(&self, is_down: bool) {
        self.0.lock().unwrap().is_down = is_down;
        if is_down {
            self.cut();
        }
    }
}

impl Socket {
    fn poll<T>(
        &self,
        cx: &Context<'_>,
        step: impl FnOnce(&mut Wires) -> Option<T>,
    ) -> Poll<io::Result<T>> {
        let mut wires = self.0.lock().unwrap();
        match step(&mut wires) {
            _ if wires.is_cut => Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            Some(value) => Poll::Ready(Ok(value)),
            None => {
                wires.wakers[self.1] = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    fn hang_up(&self) {
        let mut wires = self.0.lock().unwrap();
        wires.is_closed[self.1] = true;
        wires.wake();
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.hang_up();
    }
}

impl Stream for Socket {
    type Item = io::Result<Inbound>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let read = self.poll(cx, |wires| match wires.frames[self.1].pop_front() {
            Some(frame) => {
                wires.wake();
                Some(Some(Inbound::Frame(frame.into())))
            }
            None => wires.is_closed[1 - self.1].then_some(None),
        });
        read.map(Result::transpose)
    }
}

impl Sink<String> for Socket {
    type Error = io::Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let other = 1 - self.1;
        let room = self.poll(cx, |wires| match wires.is_closed[other] {
            true => Some(Err(io::ErrorKind::BrokenPipe.into())),
            false => (wires.frames[other].len() < FRAMES_ON_THEIR_WAY).then_some(Ok(())),
        });
        room.map(Result::flatten)
    }

    fn start_send(self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        let mut wires = self.0.lock().unwrap();
        wires.frames[1 - self.1].push_back(frame);
        wires.wake();
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(cx, |_| Some(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.hang_up();
        Poll::Ready(Ok(()))
    }
}
