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
use rustyline::{CompletionType, Config, Helper};

use super::console::{EDITOR_PROMPT, Editing};
use super::keyboard::on_thread;
use super::{Console, text};

pub(crate) struct Editor {
    /// The reading thread has it while a line is being typed.
    editor: Option<rustyline::Editor<Assistant, FileHistory>>,
    console: Console,
    history: Option<PathBuf>,
    #[cfg(unix)]
    terminal_settings: rustix::termios::Termios,
}

/// The whole lines that Tab leads to. Clones share them, so they can change while a line is typed.
#[derive(Clone, Default)]
pub(crate) struct Completions(Arc<Mutex<Vec<String>>>);

impl Editor {
    /// Nothing, unless all three streams are a terminal.
    pub(crate) fn new(completions: Completions, console: &Console) -> Option<Self> {
        if !(super::is_attended() && io::stdout().is_terminal()) {
            return None;
        }
        let config =
            Config::builder().completion_type(CompletionType::List).history_ignore_space(true);
        let mut editor =
            rustyline::Editor::with_config(config.max_history_size(1000).ok()?.build()).ok()?;
        editor.set_helper(Some(Assistant { completions, console: console.clone() }));
        let history = history_file();
        // There is none at first.
        history.iter().for_each(|file| drop(editor.load_history(file)));
        Some(Self {
            editor: Some(editor),
            console: console.clone(),
            history,
            #[cfg(unix)]
            terminal_settings: rustix::termios::tcgetattr(io::stdin()).ok()?,
        })
    }

    /// The next line, or nothing at Ctrl-D. Ctrl-C gives an empty one. Meanwhile, what the console is given
    /// appears above the line while that is empty. If the future is dropped, no further line can be read.
    pub(crate) async fn line(&mut self) -> Result<Option<String>> {
        self.console.finish().await?;
        let mut editor = self.editor.take().context("the line editor is in use")?;
        let history = self.history.clone();
        self.console.set_editing(Editing::EmptyLine);
        let reading = on_thread(move || {
            let line = editor.readline(EDITOR_PROMPT);
            if let (Ok(line), Some(file)) = (&line, history) {
                // A history that cannot be written is no reason to lose the prompt.
                editor.add_history_entry(line).and_then(|_| editor.append_history(&file)).ok();
            }
            (editor, line)
        });
        let (editor, line) = reading.await?;
        self.editor = Some(editor);
        self.console.set_editing(Editing::No);
        match line {
            Ok(line) => Ok(Some(line)),
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(error).context("cannot read the terminal"),
        }
    }
}

/// A read that is left behind would leave the terminal without its echo.
impl Drop for Editor {
    fn drop(&mut self) {
        if self.editor.is_none() {
            self.console.abandon_editing();
            #[cfg(unix)]
            rustix::termios::tcsetattr(
                io::stdin(),
                rustix::termios::OptionalActions::Now,
                &self.terminal_settings,
            )
            .ok();
        }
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

/// What the editor calls as the user types.
struct Assistant {
    completions: Completions,
    console: Console,
}

impl Completer for Assistant {
    type Candidate = String;

    /// One word at a time: a command first, and then its values.
    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (typed, lines) =
            (&line[..at], self.completions.0.lock().unwrap_or_else(PoisonError::into_inner));
        let start = typed.find(' ').map_or(0, |space| space + 1);
        let rests = lines.iter().filter(|it| it.starts_with(typed)).map(|it| &it[start..]);
        let words = rests.filter(|rest| start > 0 || !rest.trim_end().contains(' '));
        Ok((start, words.filter(|word| !word.is_empty()).map(String::from).collect()))
    }
}

impl Hinter for Assistant {
    type Hint = String;

    /// This is called at each change of the line. The editor's own way to print above the line can
    /// block for ever once the line is finished, so the console does that, and must know of typing.
    fn hint(&self, line: &str, _: usize, _: &rustyline::Context<'_>) -> Option<String> {
        self.console.set_typing(!line.is_empty());
        None
    }
}

impl Highlighter for Assistant {}

impl Validator for Assistant {}

impl Helper for Assistant {}
