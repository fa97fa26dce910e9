//! Commands that run in the client's terminal.

use std::path::PathBuf;

use acp_types::*;

use super::machine::CallbackKind;
use super::{Turn, tool_effect};
use crate::Result;

/// A command for [`Turn::terminal`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Command(CreateTerminalRequest);

impl Command {
    /// Runs `program` in the session's `cwd`.
    pub fn new(program: impl Into<String>) -> Self {
        Self(CreateTerminalRequest::new("", program))
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.args.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Adds an environment variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.env.push(EnvVariable::new(name, value));
        self
    }

    /// Starts in `folder`. A relative one starts at the session's `cwd`.
    pub fn cwd(self, folder: impl Into<PathBuf>) -> Self {
        Self(self.0.with_cwd(folder))
    }

    /// Has the client keep the last `bytes` of output, in place of
    /// [`Limits::terminal_output_bytes`](crate::Limits::terminal_output_bytes).
    pub fn output_limit(self, bytes: u64) -> Self {
        Self(self.0.with_output_byte_limit(bytes))
    }
}

impl Turn {
    /// Starts `command` in a terminal of the client's, and returns without waiting for it.
    pub async fn terminal(&self, command: Command) -> Result<Terminal> {
        let Command(mut request) = command;
        request.session_id = self.session().id().clone();
        request.cwd = Some(self.session().roots().resolve(request.cwd.unwrap_or_default()));
        request.output_byte_limit.get_or_insert(self.link().limits.terminal_output_bytes as u64);
        tool_effect::note_further_work();
        let id = self.call(CallbackKind::CreateTerminal, request).await?.terminal_id;
        self.shown_terminals().note_created(id.clone());
        Ok(Terminal { turn: self.clone(), id })
    }
}

/// A running or finished command. It is killed and released when this is dropped, and at the latest
/// when the turn ends.
#[derive(Debug)]
#[must_use = "dropping a terminal kills its command"]
pub struct Terminal {
    turn: Turn,
    id: TerminalId,
}

impl Terminal {
    /// The id that the client gave it.
    pub fn id(&self) -> &TerminalId {
        &self.id
    }

    /// The output so far, with the exit status once there is one.
    pub async fn output(&self) -> Result<TerminalOutputResponse> {
        let had_exited = self.turn.shown_terminals().has_exited(&self.id);
        let request = TerminalOutputRequest::new(self.turn.session().id(), &self.id);
        let response = self.turn.call(CallbackKind::Timed, request).await?;
        let is_complete = had_exited || response.exit_status.is_some();
        self.turn.shown_terminals().note_output(&self.id, &response.output, is_complete);
        Ok(response)
    }

    /// Waits for the command to end, with no deadline.
    pub async fn wait(&self) -> Result<WaitForTerminalExitResponse> {
        let request = WaitForTerminalExitRequest::new(self.turn.session().id(), &self.id);
        let response = self.turn.call(CallbackKind::Patient, request).await?;
        self.turn.shown_terminals().note_exit(&self.id);
        Ok(response)
    }

    /// Ends the command. Its output stays readable.
    pub async fn kill(&self) -> Result<()> {
        self.turn
            .call(CallbackKind::Timed, KillTerminalRequest::new(self.turn.session().id(), &self.id))
            .await
            .map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.turn.release_terminal(&self.id);
    }
}
