//! Stdout and stderr, written in order by a thread of their own, since either may block for ever.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::lines::{Lines, Stream};
use super::text;

/// Past this much unwritten text, whoever can wait does.
const WAITING_BYTES: usize = 64 << 10;
/// Past this much, what cannot wait is counted and dropped.
const MOST_BYTES: usize = 4 << 20;
/// How long a reader still has once the command is told to stop.
const LAST_CHANCE: Duration = Duration::from_secs(1);
/// Above a line that is being edited, text is shown once it has stopped growing for this long.
const GATHERING: Duration = Duration::from_millis(150);

/// What the line editor shows in front of a line.
pub(super) const EDITOR_PROMPT: &str = "> ";

/// How the line editor stands.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Editing {
    #[default]
    No,
    /// Text goes above the prompt.
    EmptyLine,
    /// Text waits, so that it does not break into what the user types.
    Typing,
}

/// Takes text without waiting. Whatever it is given stays text on a terminal. Clones share it.
#[derive(Clone)]
pub(crate) struct Console(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    has_written: Notify,
}

#[derive(Default)]
struct State {
    lines: Lines,
    written_bytes: u64,
    dropped_bytes: usize,
    is_writer_idle: bool,
    failure: Option<io::ErrorKind>,
    deadline: Option<Instant>,
    /// The deadline has passed with the writer stuck, so all further text is dropped.
    is_given_up: bool,
    editing: Editing,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Console {
    pub(crate) fn start() -> Self {
        let shared = Arc::new(Shared::default());
        lock(&shared.state).lines.is_one_screen =
            io::stdout().is_terminal() && io::stderr().is_terminal();
        let writer = shared.clone();
        std::thread::spawn(move || writer.write_all());
        Self(shared)
    }

    /// Adds to a message on stdout. It may wait for the next [`flush`](Self::flush).
    pub(crate) fn say(&self, text: &str) {
        let mut state = lock(&self.0.state);
        if !text.is_empty() {
            state.lines.end_aside();
            state.lines.say(text);
        }
    }

    pub(crate) fn end_message(&self) {
        self.change(|state| state.lines.end_line());
    }

    /// A line on stdout.
    pub(crate) fn print(&self, line: &str) {
        self.change(|state| state.lines.push_line(Stream::Out, text::line(line).trim_end()));
    }

    /// JSON on stdout. As with [`say`](Self::say), it may wait.
    pub(crate) fn print_json(&self, json: &str) {
        lock(&self.0.state).lines.push_line(Stream::Out, &text::json(json));
    }

    /// A line on stderr.
    pub(crate) fn note(&self, line: &str) {
        self.change(|state| state.lines.push_line(Stream::Err, &text::line(line)));
    }

    pub(crate) fn note_lines(&self, lines: &str) {
        lines.lines().for_each(|line| self.note(line));
    }

    /// Adds to a stream of text on stderr, each of whose lines starts with `label`. This is for what
    /// cannot be made to wait, so behind a stalled reader it is dropped.
    pub(crate) fn aside(&self, label: &str, text: &str) {
        self.change(|state| {
            if state.lines.unwritten_bytes > MOST_BYTES {
                state.dropped_bytes += text.len();
                return;
            }
            if let bytes @ 1.. = std::mem::take(&mut state.dropped_bytes) {
                state.lines.push_line(
                    Stream::Err,
                    &format!("[{bytes} bytes came faster than they were read]"),
                );
            }
            text.split_inclusive('\n').for_each(|part| state.lines.push_aside(label, part));
        });
    }

    /// Leaves the cursor behind `words`, for an answer.
    pub(crate) fn prompt(&self, words: &str) {
        self.change(|state| {
            state.lines.start_line(Stream::Err);
            state.lines.push(Stream::Err, &text::line(words));
            if !io::stdin().is_terminal() {
                state.lines.push(Stream::Err, "\n");
            }
        });
    }

    /// Ends the line of a prompt that gets no answer.
    pub(crate) fn end_prompt(&self) {
        if io::stdin().is_terminal() {
            self.note("");
        }
    }

    /// Starts to write all that waits, and returns once there is room for more.
    pub(crate) async fn flush(&self) -> io::Result<()> {
        self.wait_for_at_most(WAITING_BYTES).await
    }

    pub(crate) fn is_full(&self) -> bool {
        lock(&self.0.state).lines.unwritten_bytes > WAITING_BYTES
    }

    /// Waits until everything so far is written.
    pub(crate) async fn drain(&self) -> io::Result<()> {
        self.wait_for_at_most(0).await
    }

    /// As [`drain`](Self::drain), with the last lines ended.
    pub(crate) async fn finish(&self) -> io::Result<()> {
        self.change(|state| {
            state.lines.end_aside();
            state.lines.end_line();
        });
        self.drain().await
    }

    /// From a second from now, nothing waits for a reader any more.
    pub(crate) fn hurry(&self) {
        lock(&self.0.state).deadline.get_or_insert(Instant::now() + LAST_CHANCE);
        self.0.has_written.notify_waiters();
    }

    pub(super) fn set_editing(&self, editing: Editing) {
        self.change(|state| state.editing = editing);
    }

    /// Undoes what an editor that was cut short has done to the screen.
    pub(super) fn abandon_editing(&self) {
        const END_BRACKETED_PASTE: &str = "\x1b[?2004l\n";
        self.change(|state| {
            state.editing = Editing::No;
            state.lines.push(Stream::Out, END_BRACKETED_PASTE);
        });
    }

    /// Only while the editor runs: its thread may be late with the news.
    pub(super) fn set_typing(&self, is_typing: bool) {
        self.change(|state| match state.editing {
            Editing::No => {}
            _ => state.editing = if is_typing { Editing::Typing } else { Editing::EmptyLine },
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.0.state);
        change(&mut state);
        if state.is_given_up {
            state.lines.queue.clear();
        }
        if !state.lines.queue.is_empty() && std::mem::take(&mut state.is_writer_idle) {
            self.0.has_work.notify_one();
        }
    }

    /// What is added meanwhile does not count, or an agent that logs without end would keep us waiting.
    async fn wait_for_at_most(&self, bytes: usize) -> io::Result<()> {
        let mut goal = 0;
        self.change(|state| {
            goal = state.written_bytes + state.lines.unwritten_bytes.saturating_sub(bytes) as u64
        });
        loop {
            let written = self.0.has_written.notified();
            let deadline = match &*lock(&self.0.state) {
                State { is_given_up: true, .. } => return Ok(()),
                // The message that says why stdout has failed must still reach stderr.
                State { written_bytes, failure, .. } if *written_bytes >= goal => {
                    return failure.map_or(Ok(()), |kind| {
                        Err(io::Error::new(kind, format!("cannot write to stdout: {kind}")))
                    });
                }
                state => state.deadline,
            };
            match deadline {
                None => written.await,
                // A reader that keeps up is never given up on, however late it is.
                Some(deadline) => {
                    let soon = Instant::now() + LAST_CHANCE / 10;
                    if timeout_at(deadline.max(soon), written).await.is_err() {
                        lock(&self.0.state).is_given_up = true;
                    }
                }
            }
        }
    }
}

impl Shared {
    fn write_all(&self) {
        let (mut state, mut gathered_bytes) = (lock(&self.state), 0);
        loop {
            if state.lines.queue.is_empty() || state.editing == Editing::Typing {
                state.is_writer_idle = true;
                state = self.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            if state.editing == Editing::EmptyLine {
                // Each write ends its line, and chunks are much shorter than lines.
                if state.lines.is_mid_line
                    && gathered_bytes < state.lines.unwritten_bytes
                    && state.lines.unwritten_bytes < 1 << 10
                {
                    gathered_bytes = state.lines.unwritten_bytes;
                    drop(state);
                    std::thread::sleep(GATHERING);
                    state = lock(&self.state);
                    continue;
                }
                state.lines.put_above_prompt(EDITOR_PROMPT);
            }
            let batch = std::mem::take(&mut state.lines.queue);
            drop(state);
            let failure =
                batch.iter().map(|(stream, text)| write(*stream, text)).fold(None, Option::or);
            state = lock(&self.state);
            let bytes: usize = batch.iter().map(|(_, text)| text.len()).sum();
            state.lines.unwritten_bytes -= bytes;
            state.written_bytes += bytes as u64;
            (state.failure, gathered_bytes) = (state.failure.or(failure), 0);
            self.has_written.notify_waiters();
        }
    }
}

/// Returns how stdout has failed. If stderr is closed, there is nobody to tell.
fn write(stream: Stream, text: &str) -> Option<io::ErrorKind> {
    if stream == Stream::Err {
        io::stderr().write_all(text.as_bytes()).ok();
        return None;
    }
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).err().map(|error| error.kind())
}
