//! Lines from stdin.

use std::io::{self, BufRead, IsTerminal, Read};

use acp_core::Limits;
use anyhow::{Context, Result, ensure};
use tokio::sync::oneshot;

use super::Console;
use crate::inputs;

/// Reads only while a line is wanted, so that a line editor or a login can have the terminal otherwise.
#[derive(Default)]
pub(crate) struct Keyboard {
    /// A read that nobody waited for to its end. Its line is the next one.
    pending: Option<oneshot::Receiver<Result<Option<String>>>>,
}

impl Keyboard {
    /// The next line without its end, or nothing at the end of input. Dropping the future loses nothing.
    pub(crate) async fn line(&mut self) -> Result<Option<String>> {
        if self.pending.is_none() {
            until_a_line_is_typed().await;
        }
        let line = self.pending.get_or_insert_with(|| on_thread(read_line)).await;
        self.pending = None;
        line?
    }

    /// Shows `words`, and reads the answer. What was typed before that is no answer to it.
    pub(crate) async fn ask(&mut self, console: &Console, words: &str) -> Result<Option<String>> {
        console.drain().await?;
        #[cfg(unix)]
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
        if io::stdin().is_terminal() {
            self.pending.take_if(|pending| pending.try_recv().is_ok());
        }
        console.prompt(words);
        Ok(self.line().await?.map(|line| line.trim().to_owned()))
    }

    /// All that remains, as text.
    pub(crate) async fn rest(&mut self) -> Result<String> {
        on_thread(|| inputs::read_text(io::stdin().lock())).await?.context("cannot read stdin")
    }
}

/// On a thread that nobody joins, since a read cannot be interrupted and must not keep the process.
pub(super) fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> oneshot::Receiver<T> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || sender.send(work()));
    receiver
}

fn read_line() -> Result<Option<String>> {
    let (mut line, most) = (Vec::new(), Limits::default().frame_bytes);
    io::stdin()
        .lock()
        .take(most as u64 + 1)
        .read_until(b'\n', &mut line)
        .context("cannot read stdin")?;
    ensure!(line.len() <= most, "a line of stdin has more than {most} bytes");
    if line.is_empty() {
        return Ok(None);
    }
    let text = inputs::read_text(&line[..]).context("cannot read stdin")?;
    Ok(Some(text.trim_end_matches(['\n', '\r']).into()))
}

/// A terminal is readable once it has a whole line. Waiting for that first leaves no read behind if
/// the question is withdrawn.
async fn until_a_line_is_typed() {
    #[cfg(unix)]
    if io::stdin().is_terminal() {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let at_once = Timespec::default();
        while poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&at_once)) == Ok(0) {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }
}
