//! The terminals that a client runs for an agent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use acp_types::{CreateTerminalRequest, TerminalExitStatus, TerminalId, TerminalOutputResponse};
use async_trait::async_trait;

use crate::error::{Error, Result, quoted};
use crate::files::Roots;
use crate::limits::at_most;
use crate::sync::lock;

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
}

type Table = BTreeMap<TerminalId, Arc<dyn RunningTerminal>>;

/// A session's terminals, or `None` once it has ended. They have a lock of their own, because
/// dropping one runs user code.
pub(super) struct TerminalTable(Mutex<Option<Table>>);

impl Default for TerminalTable {
    fn default() -> Self {
        Self(Mutex::new(Some(Table::new())))
    }
}

impl TerminalTable {
    pub(super) fn check_room(&self, limit: usize) -> Result<()> {
        room(&mut lock(&self.0), limit).map(drop)
    }

    pub(super) fn insert(
        &self,
        id: TerminalId,
        terminal: &Arc<dyn RunningTerminal>,
        limit: usize,
    ) -> Result<()> {
        room(&mut lock(&self.0), limit)?.insert(id, terminal.clone());
        Ok(())
    }

    pub(super) fn get(&self, id: &TerminalId) -> Result<Arc<dyn RunningTerminal>> {
        lock(&self.0).as_ref().and_then(|table| table.get(id).cloned()).ok_or_else(|| unknown(id))
    }

    pub(super) fn remove(&self, id: &TerminalId) -> Result<Arc<dyn RunningTerminal>> {
        lock(&self.0).as_mut().and_then(|table| table.remove(id)).ok_or_else(|| unknown(id))
    }

    pub(super) fn close(&self) -> impl Iterator<Item = Arc<dyn RunningTerminal>> + use<> {
        lock(&self.0).take().unwrap_or_default().into_values()
    }
}

fn room(table: &mut Option<Table>, limit: usize) -> Result<&mut Table> {
    let table = table.as_mut().ok_or_else(|| Error::cancelled("the session has ended"))?;
    at_most("terminals", limit, table.len() + 1).map(|()| table)
}

fn unknown(id: &TerminalId) -> Error {
    Error::not_found(format!("the terminal {} was not found", quoted(id.as_str())))
}
