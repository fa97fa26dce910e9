//! This process's standard streams, whatever they are connected to.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use acp_core::Limits;
use acp_core::transport::Transport;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::SyncIoBridge;

use crate::Lines;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Takes stdin and stdout as a transport. It can be called once, and only on a tokio runtime.
///
/// On Unix the process's stdout then leads to stderr and its stdin is empty, so neither a stray print
/// nor a child process can touch the protocol (STDIO-3). Elsewhere nothing is redirected, and the
/// program must leave both alone.
pub fn transport(limits: &Limits) -> io::Result<impl Transport + use<>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(io::Error::other("stdin and stdout have already been taken"));
    }
    #[cfg(unix)]
    let (reader, writer) = unix::take()?;
    #[cfg(not(unix))]
    let (reader, writer) = (read_on_thread(io::stdin())?, Box::new(tokio::io::stdout()) as Writer);
    Ok(Lines::new(reader, writer, limits))
}

/// On a thread that nobody joins: tokio's own blocking reads would keep the process from exiting.
/// A failed read, as from a terminal that has hung up, ends the input.
fn read_on_thread(mut source: impl Read + Send + 'static) -> io::Result<Reader> {
    let (reader, writer) = tokio::io::duplex(64 << 10);
    let mut writer = SyncIoBridge::new(writer);
    std::thread::Builder::new()
        .name("stdin".into())
        .spawn(move || io::copy(&mut source, &mut writer))?;
    Ok(Box::new(reader))
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::FileTypeExt;
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
    use tokio::io::{AsyncRead, ReadBuf};
    use tokio::net::UnixStream;
    use tokio::net::unix::pipe;

    use super::{Reader, Writer, read_on_thread};

    pub(super) fn take() -> io::Result<(Reader, Writer)> {
        // The copies are closed on exec.
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        rustix::stdio::dup2_stdout(io::stderr())?;

        let modes = [Mode::save(&input)?, Mode::save(&output)?];
        let reader: Reader = match input.metadata()?.file_type() {
            kind if kind.is_fifo() => Box::new(pipe::Receiver::from_file(input)?),
            kind if kind.is_socket() => Box::new(socket(input)?),
            _ => read_on_thread(input)?,
        };
        let writer: Writer = match output.metadata()?.file_type() {
            kind if kind.is_fifo() => Box::new(pipe::Sender::from_file(output)?),
            kind if kind.is_socket() => Box::new(socket(output)?),
            _ => Box::new(tokio::fs::File::from_std(output)),
        };
        Ok((Box::new(Restoring { reader, _modes: modes }), writer))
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
    }

    impl Drop for Mode {
        fn drop(&mut self) {
            fcntl_setfl(&self.0, self.1).ok();
        }
    }

    struct Restoring {
        reader: Reader,
        _modes: [Mode; 2],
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
}
