//! The terminals that a client runs for an agent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use acp_types::TerminalId;

use crate::error::{Error, Result, quoted};
use crate::limits::at_most;
use crate::sync::lock;
use crate::terminals::RunningTerminal;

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
