//! Writes a recording of what passes through transports.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use acp_core::Runtime;
use acp_core::proxy::Side;
use acp_core::rpc::Message;
use acp_core::transport::{Inbound, Transport};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use serde_json::value::{RawValue, to_raw_value};

use super::Line;
use super::blanking::Blanking;
use crate::lock;

/// Records the frames of one connection. Clones write to the same recording.
///
/// It blanks the values of variables and headers, members that are secrets by their name, and secrets
/// in a URL or a command. Where a later frame quotes such a secret, it is blanked there too, unless it
/// could be an ordinary word. Otherwise prompts, files and tools' output stay.
///
/// Lines are written on the connection's own task, and are flushed whenever that has nothing to do.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<State>>);

struct State {
    file: BufWriter<Box<dyn Write + Send>>,
    runtime: Box<dyn Runtime>,
    start: Duration,
    blanking: Blanking,
    failure: Option<io::Error>,
}

impl Recorder {
    /// A recorder whose times count from now.
    pub fn new(file: impl Write + Send + 'static, runtime: impl Runtime) -> Self {
        Self(Arc::new(Mutex::new(State {
            file: BufWriter::with_capacity(64 << 10, Box::new(file)),
            start: runtime.now(),
            runtime: Box::new(runtime),
            blanking: Blanking::default(),
            failure: None,
        })))
    }

    /// Blanks `secret` too, wherever it appears.
    pub fn hide(&self, secret: &str) {
        lock(&self.0).blanking.given.add(secret);
    }

    /// Records both directions of a transport that leads to an agent.
    pub fn agent<T: Transport>(&self, transport: T) -> impl Transport + use<T> {
        Recorded { transport, recorder: self.clone(), peer: Side::Agent }
    }

    /// For the other transport of a proxy. Of what the client sends, it records the frames that are no
    /// message, since a proxy does not pass those on.
    pub fn proxied_client<T: Transport>(&self, transport: T) -> impl Transport + use<T> {
        Recorded { transport, recorder: self.clone(), peer: Side::Client }
    }

    /// Writes out what remains.
    ///
    /// # Errors
    ///
    /// If any write has failed. The recording ends there, and the connection has gone on without it.
    pub fn finish(&self) -> io::Result<()> {
        self.flush();
        lock(&self.0).failure.take().map_or(Ok(()), Err)
    }

    fn flush(&self) {
        self.write(|state| state.file.flush());
    }

    fn record(&self, from: Side, frame: &[u8]) {
        self.write(|state| {
            let text = String::from_utf8_lossy(frame);
            let text = state.blanking.blank(text.trim_ascii());
            let as_string;
            let frame = match serde_json::from_str::<&RawValue>(&text) {
                Ok(object) if text.starts_with('{') && !text.contains(['\n', '\r']) => object,
                _ => {
                    as_string = to_raw_value(&text)?;
                    &as_string
                }
            };
            let time = state.runtime.now().saturating_sub(state.start).as_micros() as f64 / 1e6;
            serde_json::to_writer(&mut state.file, &Line { time, from, frame })?;
            state.file.write_all(b"\n")
        });
    }

    fn write(&self, write: impl FnOnce(&mut State) -> io::Result<()>) {
        let mut state = lock(&self.0);
        if state.failure.is_none() {
            state.failure = write(&mut state).err();
        }
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}

struct Recorded<T> {
    transport: T,
    recorder: Recorder,
    peer: Side,
}

impl<T: Transport> Stream for Recorded<T> {
    type Item = io::Result<Inbound>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = self.transport.poll_next_unpin(cx);
        match &next {
            Poll::Ready(Some(Ok(
                Inbound::Frame(frame) | Inbound::Oversized(frame) | Inbound::OverBudget(frame),
            ))) => {
                let is_passed_on = self.peer == Side::Client && Message::parse(frame).is_ok();
                if !is_passed_on && !frame.trim_ascii().is_empty() {
                    self.recorder.record(self.peer, frame);
                }
            }
            _ => self.recorder.flush(),
        }
        next
    }
}

impl<T: Transport> Sink<String> for Recorded<T> {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.transport.poll_ready_unpin(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        if self.peer == Side::Agent {
            self.recorder.record(Side::Client, frame.as_bytes());
        }
        self.transport.start_send_unpin(frame)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.recorder.flush();
        self.transport.poll_flush_unpin(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.recorder.flush();
        self.transport.poll_close_unpin(cx)
    }
}
