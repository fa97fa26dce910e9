//! This process's standard streams, whatever they are connected to.

#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod stoppable;
#[cfg(unix)]
mod unix;

use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use acp_core::Limits;
use acp_core::transport::Transport;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::runtime::Handle;

type Reader = Box<dyn AsyncRead + Send + Unpin>;

/// Takes stdin and stdout as a transport. It can be called once, and only on a tokio runtime.
///
/// On Unix the process's stdout then leads to stderr and its stdin is empty, so neither a stray print
/// nor a child process can touch the protocol (STDIO-3). Elsewhere nothing is redirected, and the
/// program must leave both alone.
///
/// # Signals
///
/// On Unix, SIGTERM ends the input, so the connection settles as if the client had left. Output that the
/// client then does not take for half of [`Limits::settle`] is given up. On Linux, SIGINT and SIGHUP do
/// the same.
///
/// The signal still ends the process, unless that exits first: two seconds after this transport and those
/// to spawned agents are gone, or have had their time to settle. That holds for the rest of its life.
///
/// On Linux a program stays in charge of a signal for which it has set up a handler by the time it starts
/// to use this transport. Such a SIGTERM only ends the input, and such a SIGINT or SIGHUP is left alone.
/// So is any signal that is ignored, as under `nohup`.
pub fn transport(limits: &Limits) -> io::Result<impl Transport + use<>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(io::Error::other("stdin and stdout have already been taken"));
    }
    #[cfg(unix)]
    return unix::take(limits);
    #[cfg(not(unix))]
    return Ok(crate::Lines::new(read_on_thread(io::stdin())?, tokio::io::stdout(), limits));
}

/// On a thread that nobody joins: tokio's own blocking reads would keep the process from exiting.
/// A failed read, as from a terminal that has hung up, ends the input.
fn read_on_thread(source: impl Read + Send + 'static) -> io::Result<Reader> {
    const BUFFER_BYTES: usize = 64 << 10;
    let ((reader, mut writer), runtime) = (tokio::io::duplex(BUFFER_BYTES), Handle::current());
    let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
    std::thread::Builder::new().name("stdin".into()).spawn(move || {
        loop {
            match source.fill_buf() {
                Ok([]) => return Ok(()),
                Ok(bytes) => {
                    runtime.block_on(writer.write(bytes)).map(|count| source.consume(count))?
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    })?;
    Ok(Box::new(reader))
}
