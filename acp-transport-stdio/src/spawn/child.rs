//! A child's pipes as a transport that explains its death.

use std::io;
use std::pin::Pin;
use std::process::ExitStatus;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use acp_core::transport::{Inbound, Transport};
use acp_core::{BoxFuture, Limits};
use futures_util::future::{Fuse, FusedFuture};
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{Sleep, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::program::StderrListener;
use super::tree::Grace;
use super::{Pipes, ProcessTree, Program, StderrTail};
use crate::Lines;
use crate::pipe::Pipe;
#[cfg(unix)]
use crate::reprieve::Reprieve;

const READ_BYTES: usize = 4 << 10;
/// After the first sign of death, how long to wait for the last output and the exit status.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Starts `program` and returns its stdin and stdout as a transport, for a proxy. A client uses
/// [`spawn`](super::spawn), which describes the child's end.
///
/// The child's stderr is not passed on; [`Program::on_stderr`] shows it.
pub fn child_transport(program: &Program, limits: &Limits) -> io::Result<impl Transport + use<>> {
    let (tree, Pipes { stdin, stdout, stderr }) = ProcessTree::spawn(program)?;
    let (tail, grace) = (StderrTail::default(), Grace::for_agent(limits));
    let draining = tokio::spawn(drain(stderr, tail.clone(), program.on_stderr.clone()));
    Ok(Child {
        lines: Lines::new(Pipe::new(stdout), Pipe::new(stdin), limits),
        tree: Some(tree),
        grace,
        tail,
        draining: AbortOnDropHandle::new(draining).fuse(),
        status: None,
        stdout_ended: false,
        stdin_broke: false,
        last_words: None,
        shutdown: None,
        // Were this process to die first, nobody would end the child. A relay waits for its turns and
        // for its last input before the child's own time begins.
        #[cfg(unix)]
        _reprieve: Reprieve::new(
            limits.peer_settle().saturating_mul(2).saturating_add(grace.total()),
        ),
    })
}

async fn drain(mut stderr: ChildStderr, tail: StderrTail, listener: Option<StderrListener>) {
    let mut buffer = vec![0; READ_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        listener.iter().for_each(|listener| listener(&buffer[..count]));
        tail.push(&buffer[..count]);
    }
}

struct Child {
    lines: Lines<Pipe<ChildStdout>, Pipe<ChildStdin>>,
    tree: Option<ProcessTree>,
    grace: Grace,
    tail: StderrTail,
    draining: Fuse<AbortOnDropHandle<()>>,
    status: Option<ExitStatus>,
    stdout_ended: bool,
    stdin_broke: bool,
    last_words: Option<Pin<Box<Sleep>>>,
    shutdown: Option<BoxFuture<'static, ()>>,
    #[cfg(unix)]
    _reprieve: Reprieve,
}

impl Child {
    /// The first line is fit for anyone; the rest is the child's own words.
    fn cause_of_death(&self) -> io::Error {
        let mut cause = match self.status {
            Some(status) => format!("the agent ended ({status})"),
            None => "the agent closed its stdin or stdout".to_owned(),
        };
        let lines = self.tail.last_lines();
        if !lines.is_empty() {
            cause += "\n  Its stderr ended with:";
            cause.extend(lines.iter().flat_map(|line| ["\n  ", line]));
        }
        io::Error::new(io::ErrorKind::UnexpectedEof, cause)
    }

    /// A failed write is left for the stream to report, once it knows more.
    fn forgive(&mut self, cx: &Context<'_>, written: Poll<io::Result<()>>) -> Poll<io::Result<()>> {
        if ready!(written).is_err() && !std::mem::replace(&mut self.stdin_broke, true) {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }
}

impl Stream for Child {
    type Item = io::Result<Inbound>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        match this.lines.poll_next_unpin(cx) {
            Poll::Ready(None) => this.stdout_ended = true,
            Poll::Ready(frame) => return Poll::Ready(frame),
            Poll::Pending => {}
        }
        if let (None, Some(tree)) = (this.status, &mut this.tree)
            && let Poll::Ready(status) = tree.poll_exit(cx)
        {
            this.status = Some(status?);
            // What it started may still hold the pipes open.
            tree.kill();
        }
        if !this.stdout_ended && !this.stdin_broke && this.status.is_none() {
            return Poll::Pending;
        }
        let stderr_ended = this.draining.is_terminated() || this.draining.poll_unpin(cx).is_ready();
        if !(this.stdout_ended && stderr_ended && this.status.is_some()) {
            ready!(
                this.last_words.get_or_insert_with(|| Box::pin(sleep(LAST_WORDS))).poll_unpin(cx)
            );
        }
        Poll::Ready(Some(Err(this.cause_of_death())))
    }
}

impl Sink<String> for Child {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let written = self.lines.poll_ready_unpin(cx);
        self.forgive(cx, written)
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        if self.stdin_broke { Ok(()) } else { self.lines.start_send_unpin(frame) }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let written = self.lines.poll_flush_unpin(cx);
        self.forgive(cx, written)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        // A child that is blocked on its output would never see the end of its input.
        while let Poll::Ready(Some(Ok(_))) = this.lines.poll_next_unpin(cx) {}
        // The shutdown's clock runs even while the child does not take its last input.
        let _ = this.lines.poll_close_unpin(cx);
        if let Some(tree) = this.tree.take() {
            this.shutdown = Some(Box::pin(tree.shut_down_within(this.grace)));
        }
        if let Some(shutdown) = &mut this.shutdown {
            ready!(shutdown.poll_unpin(cx));
            this.shutdown = None;
        }
        Poll::Ready(Ok(()))
    }
}
