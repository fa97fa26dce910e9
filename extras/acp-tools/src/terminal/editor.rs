//! A line with editing, history and completion.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::Validator;
use rustyline::{CompletionType, Config, ExternalPrinter, Helper};

use super::console::Printer;
use super::keyboard::on_thread;
use super::{Console, text};

pub(crate) struct Editor {
    /// The reading thread has it while a line is being typed.
    editor: Option<rustyline::Editor<Completions, FileHistory>>,
    printer: Option<Printer>,
    history: Option<PathBuf>,
    #[cfg(unix)]
    terminal_settings: rustix::termios::Termios,
}

/// The whole lines that Tab leads to. Clones share them, so they can change while a line is typed.
#[derive(Clone, Default)]
pub(crate) struct Completions(Arc<Mutex<Vec<String>>>);

impl Editor {
    /// Nothing, unless all three streams are a terminal.
    pub(crate) fn new(completions: Completions) -> Option<Self> {
        if !(super::is_attended() && io::stdout().is_terminal()) {
            return None;
        }
        let config =
            Config::builder().completion_type(CompletionType::List).history_ignore_space(true);
        let mut editor =
            rustyline::Editor::with_config(config.max_history_size(1000).ok()?.build()).ok()?;
        editor.set_helper(Some(completions));
        let mut printer = editor.create_external_printer().ok()?;
        let history = history_file();
        // There is none at first.
        history.iter().for_each(|file| drop(editor.load_history(file)));
        Some(Self {
            editor: Some(editor),
            printer: Some(Box::new(move |text| drop(printer.print(text)))),
            history,
            #[cfg(unix)]
            terminal_settings: rustix::termios::tcgetattr(io::stdin()).ok()?,
        })
    }

    /// The next line, or nothing at Ctrl-D. Ctrl-C gives an empty one. Meanwhile, what `console` is given
    /// appears above the line. If the future is dropped, no further line can be read.
    pub(crate) async fn line(&mut self, console: &Console) -> Result<Option<String>> {
        console.finish().await?;
        let mut editor = self.editor.take().context("the line editor is in use")?;
        let history = self.history.clone();
        let _diversion = Diversion::new(console, &mut self.printer);
        let reading = on_thread(move || {
            let line = editor.readline("> ");
            if let (Ok(line), Some(file)) = (&line, history) {
                // A history that cannot be written is no reason to lose the prompt.
                editor.add_history_entry(line).and_then(|_| editor.append_history(&file)).ok();
            }
            (editor, line)
        });
        let (editor, line) = reading.await?;
        self.editor = Some(editor);
        match line {
            Ok(line) => Ok(Some(line)),
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(error).context("cannot read the terminal"),
        }
    }
}

/// A read that is left behind would leave the terminal without its echo.
#[cfg(unix)]
impl Drop for Editor {
    fn drop(&mut self) {
        use rustix::termios::{OptionalActions, tcsetattr};
        const END_BRACKETED_PASTE: &[u8] = b"\x1b[?2004l\n";
        if self.editor.is_none() {
            tcsetattr(io::stdin(), OptionalActions::Now, &self.terminal_settings).ok();
            rustix::io::write(io::stdout(), END_BRACKETED_PASTE).ok();
        }
    }
}

/// Lends the console a printer.
struct Diversion<'a>(&'a Console, &'a mut Option<Printer>);

impl<'a> Diversion<'a> {
    fn new(console: &'a Console, printer: &'a mut Option<Printer>) -> Self {
        console.swap_printer(printer);
        Self(console, printer)
    }
}

impl Drop for Diversion<'_> {
    fn drop(&mut self) {
        self.0.swap_printer(self.1);
    }
}

fn history_file() -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir)?.join("acp");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

impl Completions {
    pub(crate) fn replace(&self, mut lines: Vec<String>) {
        // The editor shows them as they are, and they are the agent's words.
        lines.retain(|line| text::line(line) == *line);
        lines.sort();
        lines.dedup();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = lines;
    }
}

impl Completer for Completions {
    type Candidate = String;

    /// One word at a time: a command first, and then its values.
    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (typed, lines) = (&line[..at], self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let start = typed.find(' ').map_or(0, |space| space + 1);
        let rests = lines.iter().filter(|it| it.starts_with(typed)).map(|it| &it[start..]);
        let words = rests.filter(|rest| start > 0 || !rest.trim_end().contains(' '));
        Ok((start, words.filter(|word| !word.is_empty()).map(String::from).collect()))
    }
}

impl Hinter for Completions {
    type Hint = String;
}

impl Highlighter for Completions {}

impl Validator for Completions {}

impl Helper for Completions {}
