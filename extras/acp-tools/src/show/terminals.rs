//! Shows what the agent's commands print.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use acp_core::client::{RunningTerminal, Terminals};
use acp_core::types::{CreateTerminalRequest, TerminalExitStatus, TerminalOutputResponse};
use acp_core::{Result, Roots, async_trait};
use acp_workspace::Processes;

use crate::terminal::Console;

pub(super) const OUTPUT_LABEL: &str = "  | ";
const INTERVAL: Duration = Duration::from_millis(100);

/// Local processes whose output goes to the console too.
pub(crate) struct ShownTerminals(pub(crate) Console);

#[derive(Clone)]
struct Shown(Arc<Command>);

struct Command {
    process: Box<dyn RunningTerminal>,
    console: Console,
    shown: Mutex<String>,
}

#[async_trait]
impl Terminals for ShownTerminals {
    async fn create(
        &self,
        roots: &Roots,
        request: CreateTerminalRequest,
    ) -> Result<Box<dyn RunningTerminal>> {
        let process = Processes.create(roots, request).await?;
        let command =
            Arc::new(Command { process, console: self.0.clone(), shown: Mutex::default() });
        // Dropping the terminal must end the command, so the task does not keep it.
        let watched = Arc::downgrade(&command);
        tokio::spawn(async move {
            while let Some(command) = watched.upgrade()
                && Shown(command).output().await.is_ok_and(|it| it.exit_status.is_none())
            {
                tokio::time::sleep(INTERVAL).await;
            }
        });
        Ok(Box::new(Shown(command)))
    }
}

#[async_trait]
impl RunningTerminal for Shown {
    async fn output(&self) -> Result<TerminalOutputResponse> {
        let answer = self.0.process.output().await?;
        let mut shown = self.0.shown.lock().unwrap_or_else(PoisonError::into_inner);
        self.0.console.aside(OUTPUT_LABEL, addition(&shown, &answer.output));
        shown.clone_from(&answer.output);
        Ok(answer)
    }

    async fn wait(&self) -> Result<TerminalExitStatus> {
        let status = self.0.process.wait().await;
        self.output().await.and(status)
    }

    async fn kill(&self) -> Result<()> {
        let killed = self.0.process.kill().await;
        self.output().await.and(killed)
    }
}

/// What `now` has that came after `before`. A long output loses its start as it grows.
pub(super) fn addition<'a>(before: &str, now: &'a str) -> &'a str {
    const OVERLAP_BYTES: usize = 256;
    let end = &before[before.ceil_char_boundary(before.len().saturating_sub(OVERLAP_BYTES))..];
    let after_overlap =
        || now.rsplit_once(end).filter(|_| end.len() < before.len()).map(|(_, rest)| rest);
    now.strip_prefix(before).or_else(after_overlap).unwrap_or(now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_new_is_shown() {
        let numbers =
            |range: std::ops::Range<u32>| range.map(|it| format!("{it}\n")).collect::<String>();
        assert_eq!(addition("a\n", "a\nb\n"), "b\n");
        assert_eq!(addition("a", "not a at all"), "not a at all");
        assert_eq!(addition(&numbers(0..500), &numbers(100..502)), "500\n501\n");
    }
}
