//! Keeps the output of terminals that tool calls show.
//!
//! A client forgets a terminal's id at its release, and rejects an update that names it afterwards
//! (TERM-2). So a shown terminal's output is fetched as it is released. From then on that text
//! stands in its place, in later updates and in the stored history.

use std::collections::BTreeMap;

use acp_types::*;
use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::Shared;

use super::local_terminal::LocalTerminal;
use crate::history::updates::tool_content;
use crate::protocol::content::terminal_of;
use crate::protocol::ongoing::tool_status;
use crate::protocol::{markdown, marks};

/// The terminals that one turn has created.
#[derive(Debug, Default)]
pub(super) struct ShownTerminals {
    terminals: BTreeMap<TerminalId, Screen>,
    /// The calls whose latest content names one of them.
    calls: BTreeMap<ToolCallId, ShowingCall>,
}

#[derive(Debug, Default)]
struct Screen {
    state: State,
    /// The latest output that was fetched.
    output: Option<String>,
    /// The command, if it runs on the agent's machine.
    local: Option<LocalTerminal>,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Running,
    Exited,
    /// It has exited, and `output` was fetched after that.
    Complete,
    /// The future is done once its last output has come, or has been given up.
    Releasing(Shared<oneshot::Receiver<()>>),
    Released,
}

/// What the release of a terminal takes.
pub(super) enum Release {
    /// No tool call shows it, so nothing is kept.
    Unseen,
    /// Updates that name it wait until `done` is dropped.
    Shown { lacks_output: bool, local: Option<LocalTerminal>, done: oneshot::Sender<()> },
}

#[derive(Clone, Debug)]
struct ShowingCall {
    content: Vec<ToolCallContent>,
    has_ended: bool,
}

fn output_content(output: Option<&str>) -> ToolCallContent {
    output.map_or("The command's output was not kept.".into(), markdown::code_block)
}

/// Makes an update fit for a load, when no terminal is left. Where the output was kept, a later
/// update has it.
///
/// In a turn that `is_joined`, a command on the agent's machine goes on, and is shown to the new client.
pub(super) fn remove_terminals(update: &mut SessionUpdate, is_joined: impl Fn() -> bool) {
    let Some((call, _)) = tool_call_of(update) else { return };
    for item in tool_content(update).into_iter().flatten() {
        // Adapters that run commands themselves give such a terminal the call's own id, and send
        // its output in `_meta`. That replays as it is.
        if terminal_of(item).is_some_and(|terminal| terminal.as_str() != call.as_str())
            && !(marks::is_agents_terminal(item) && is_joined())
        {
            *item = output_content(None);
        }
    }
}

/// The call that `update` is about, and whether it ends that call.
fn tool_call_of(update: &SessionUpdate) -> Option<(ToolCallId, bool)> {
    tool_status(update).map(|(id, is_open)| (id.clone(), is_open == Some(false)))
}

impl ShowingCall {
    fn shows(&self, terminal: &TerminalId) -> bool {
        self.content.iter().any(|item| terminal_of(item) == Some(terminal))
    }
}

impl ShownTerminals {
    pub(super) fn note_created(&mut self, id: TerminalId, local: Option<LocalTerminal>) {
        self.terminals.insert(id, Screen { local, ..Screen::default() });
    }

    pub(super) fn note_exit(&mut self, id: &TerminalId) {
        if let Some(screen @ Screen { state: State::Running, .. }) = self.terminals.get_mut(id) {
            screen.state = State::Exited;
        }
    }

    pub(super) fn has_exited(&self, id: &TerminalId) -> bool {
        self.terminals.get(id).is_some_and(|screen| !matches!(screen.state, State::Running))
    }

    pub(super) fn note_output(&mut self, id: &TerminalId, output: &str, is_complete: bool) {
        if let Some(screen @ Screen { state: State::Running | State::Exited, .. }) =
            self.terminals.get_mut(id)
        {
            screen.output = Some(output.to_owned());
            if is_complete {
                screen.state = State::Complete;
            }
        }
    }

    /// Takes a terminal out, with the calls that show it.
    pub(super) fn split_off(&mut self, id: &TerminalId) -> Self {
        let calls = self.calls.iter().filter(|(_, call)| call.shows(id));
        Self {
            calls: calls.map(|(id, call)| (id.clone(), call.clone())).collect(),
            terminals: self.terminals.remove_entry(id).into_iter().collect(),
        }
    }

    pub(super) fn ids(&self) -> Vec<TerminalId> {
        self.terminals.keys().cloned().collect()
    }

    /// Completes once each terminal that `update` names and that is being released has its output.
    pub(super) fn releasing(&self, update: &mut SessionUpdate) -> impl Future<Output = ()> + use<> {
        let named = tool_content(update).into_iter().flatten().filter_map(|item| terminal_of(item));
        let releasing = named.filter_map(|id| match &self.terminals.get(id)?.state {
            State::Releasing(done) => Some(done.clone()),
            _ => None,
        });
        let releasing: Vec<_> = releasing.collect();
        async {
            for done in releasing {
                done.await.ok();
            }
        }
    }

    pub(super) fn note_update(&mut self, update: &mut SessionUpdate) {
        let Some((id, has_ended)) = tool_call_of(update) else { return };
        let is_ours = |item| terminal_of(item).is_some_and(|id| self.terminals.contains_key(id));
        match tool_content(update) {
            Some(content) if content.iter().any(is_ours) => {
                self.mark_local(content);
                self.calls.insert(id, ShowingCall { content: content.clone(), has_ended });
                self.replace_released(content);
            }
            Some(_) => drop(self.calls.remove(&id)),
            None => drop(self.calls.entry(id).and_modify(|call| call.has_ended |= has_ended)),
        }
        if has_ended {
            self.forget_ended();
        }
    }

    /// `None` if the terminal has been released before.
    pub(super) fn begin_release(&mut self, id: &TerminalId) -> Option<Release> {
        let is_shown = self.calls.values().any(|call| call.shows(id));
        let screen = self.terminals.get_mut(id)?;
        let lacks_output = match screen.state {
            State::Running | State::Exited => true,
            State::Complete => false,
            State::Releasing(_) | State::Released => return None,
        };
        if !is_shown {
            *screen = Screen { state: State::Released, ..Screen::default() };
            return Some(Release::Unseen);
        }
        let (done, releasing) = oneshot::channel();
        screen.state = State::Releasing(releasing.shared());
        Some(Release::Shown { lacks_output, local: screen.local.take(), done })
    }

    fn mark_local(&self, content: &mut [ToolCallContent]) {
        for item in content {
            if let ToolCallContent::Terminal(terminal) = item
                && self
                    .terminals
                    .get(&terminal.terminal_id)
                    .is_some_and(|screen| screen.local.is_some())
            {
                marks::add(&mut terminal.meta, marks::AGENTS_TERMINAL);
            }
        }
    }

    fn replace_released(&self, content: &mut [ToolCallContent]) {
        for item in content {
            if let Some(Screen { state: State::Releasing(_) | State::Released, output, .. }) =
                terminal_of(item).and_then(|id| self.terminals.get(id))
            {
                *item = output_content(output.as_deref());
            }
        }
    }

    /// The updates that put a terminal's output in the history.
    pub(super) fn finish_release(
        &mut self,
        id: &TerminalId,
        output: Option<String>,
    ) -> Vec<SessionUpdate> {
        if let Some(screen) = self.terminals.get_mut(id) {
            *screen = Screen {
                state: State::Released,
                output: output.or(screen.output.take()),
                local: None,
            };
        }
        let showing = self.calls.iter().filter(|(_, call)| call.shows(id));
        let updates = showing.map(|(call_id, call)| {
            let mut content = call.content.clone();
            self.replace_released(&mut content);
            ToolCallUpdate::new(call_id).with_content(content).into()
        });
        let updates = updates.collect();
        self.forget_ended();
        updates
    }

    /// A long turn runs many commands, so an output is kept only while a call may send it again.
    fn forget_ended(&mut self) {
        let Self { terminals, calls } = self;
        let is_pending =
            |id| terminals.get(id).is_some_and(|it| !matches!(it.state, State::Released));
        let ended: Vec<_> = calls
            .iter()
            .filter(|(_, call)| {
                call.has_ended && !call.content.iter().filter_map(terminal_of).any(is_pending)
            })
            .map(|(id, _)| id.clone())
            .collect();
        for call in ended.iter().filter_map(|id| calls.remove(id)).collect::<Vec<_>>() {
            for id in call.content.iter().filter_map(terminal_of) {
                if !calls.values().any(|other| other.shows(id)) {
                    terminals.entry(id.clone()).and_modify(|screen| screen.output = None);
                }
            }
        }
    }
}
