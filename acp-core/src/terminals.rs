//! The commands that both roles plug in a way to run.

use acp_types::{
    CreateTerminalRequest, TerminalExitStatus, TerminalOutputResponse, WaitForTerminalExitResponse,
};
use async_trait::async_trait;

use crate::error::Result;
use crate::files::Roots;

/// Starts commands. The crate `acp-workspace` has an implementation for local processes.
///
/// The library gives out the ids and keeps each to its session. It kills and drops a terminal when
/// that is released, when its session ends and when the connection does.
#[async_trait]
pub trait Terminals: Send + Sync + 'static {
    /// Starts a command without waiting for it. `request.cwd` and `request.output_byte_limit` are
    /// always set.
    async fn create(
        &self,
        roots: &Roots,
        request: CreateTerminalRequest,
    ) -> Result<Box<dyn RunningTerminal>>;
}

/// A command that was started. Dropping it must end the command.
#[async_trait]
pub trait RunningTerminal: Send + Sync + 'static {
    /// The output so far, with the exit status once there is one.
    async fn output(&self) -> Result<TerminalOutputResponse>;

    /// Waits for the command to end.
    async fn wait(&self) -> Result<TerminalExitStatus>;

    /// Ends the command and keeps its output. Succeeds if it has ended already.
    async fn kill(&self) -> Result<()>;

    /// Waits for output past `position`, which starts at 0, and moves that on. `None` once the command
    /// has ended and all has been given. Dropping the future must lose nothing.
    ///
    /// An agent shows its own commands this way. By default, all the output comes at the end.
    async fn follow(&self, position: &mut u64) -> Result<Option<String>> {
        if *position > 0 {
            return Ok(None);
        }
        self.wait().await?;
        let whole = self.output().await?.output;
        *position = u64::MAX;
        Ok(Some(whole))
    }
}

pub(crate) fn exit_response(status: TerminalExitStatus) -> WaitForTerminalExitResponse {
    let mut response = WaitForTerminalExitResponse::new();
    (response.exit_code, response.signal) = (status.exit_code, status.signal);
    response
}
