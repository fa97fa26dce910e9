//! Takes the standard streams for the protocol alone, and leaves them as they were found.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use acp_core::Limits;
use acp_core::transport::Transport;
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use super::signals::stop_requested;
use super::stoppable::Stoppable;
use super::{Reader, read_on_thread};
use crate::Lines;
use crate::pipe::Pipe;

type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub(super) fn take(limits: &Limits) -> io::Result<impl Transport + use<>> {
    // The copies are closed on exec.
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    let modes = Arc::new([Mode::save(&input)?, Mode::save(&output)?]);
    let reader: Reader = match input.metadata()?.file_type() {
        kind if kind.is_fifo() => Box::new(Pipe::new(pipe::Receiver::from_file(input)?)),
        kind if kind.is_socket() => Box::new(socket(input)?),
        _ => read_on_thread(input)?,
    };
    let writer: Writer = match output.metadata()?.file_type() {
        kind if kind.is_fifo() => Box::new(Pipe::new(pipe::Sender::from_file(output)?)),
        kind if kind.is_socket() => Box::new(socket(output)?),
        _ => Box::new(tokio::fs::File::from_std(output)),
    };

    let unrestored = Arc::downgrade(&modes);
    let stop = stop_requested(move || {
        if let Some(modes) = unrestored.upgrade() {
            modes.iter().for_each(Mode::restore);
        }
    });
    let lines = Lines::new(Restoring { reader, _modes: modes }, writer, limits);
    Ok(Stoppable::new(lines, Box::pin(stop), limits))
}

fn socket(file: File) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// Non-blocking mode is shared with whoever else has the stream, such as the next command of a
/// shell script, so it is undone at the end.
struct Mode(File, OFlags);

impl Mode {
    fn save(file: &File) -> io::Result<Self> {
        Ok(Self(file.try_clone()?, fcntl_getfl(file)?))
    }

    fn restore(&self) {
        fcntl_setfl(&self.0, self.1).ok();
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        self.restore();
    }
}

struct Restoring {
    reader: Reader,
    _modes: Arc<[Mode; 2]>,
}

impl AsyncRead for Restoring {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(cx, buffer)
    }
}
