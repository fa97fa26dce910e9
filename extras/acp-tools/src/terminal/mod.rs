//! This process's streams and signals. Nothing here blocks the task that listens for Ctrl-C.

mod console;
mod editor;
mod keyboard;
mod lines;
mod signals;
pub(crate) mod text;

use std::io::{IsTerminal, stderr, stdin};

pub(crate) use self::console::Console;
pub(crate) use self::editor::{Completions, Editor};
pub(crate) use self::keyboard::Keyboard;
pub(crate) use self::signals::{INTERRUPTED, Signal, Signals};

/// Whether a person can be shown a question and can answer it.
pub(crate) fn is_attended() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}
