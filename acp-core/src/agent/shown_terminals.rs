//! Keeps the output of terminals that tool calls show.
//!
//! A client forgets a terminal's id at its release, and rejects an update that names it afterwards
//! (TERM-2). So a shown terminal's output is fetched as it is released. From then on that text
//! stands in its place, in later updates and in the stored history.

use std::collections::BTreeMap;
use std::pin::pin;

use acp_types::*;
use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{Either, Shared, select};

use super::{Turn, display};
use crate::Result;
use crate::engine::{Reply, lock};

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

#[derive(Debug)]
struct ShowingCall {
    content: Vec<ToolCallContent>,
    has_ended: bool,
}

fn terminal_of(item: &ToolCallContent) -> Option<&TerminalId> {
    match item {
        ToolCallContent::Terminal(terminal) => Some(&terminal.terminal_id),
        _ => None,
    }
}

fn output_content(output: Option<&str>) -> ToolCallContent {
    output.map_or("The command's output was not kept.".into(), display::code_block)
}

/// Makes an update fit for a load, when no terminal is left. Where the output was kept, a later
/// update has it.
pub(super) fn remove_terminals(update: &mut SessionUpdate) {
    let Some((call, _)) = tool_call_of(update) else { return };
    for item in display::tool_content(update) {
        // Adapters that run commands themselves give such a terminal the call's own id, and send
        // its output in `_meta`. That replays as it is.
        if terminal_of(item).is_some_and(|terminal| terminal.as_str() != call.as_str()) {
            *item = output_content(None);
        }
    }
}

/// The call that `update` is about, and whether it ends that call.
fn tool_call_of(update: &SessionUpdate) -> Option<(ToolCallId, bool)> {
    let (id, status) = match update {
        SessionUpdate::ToolCall(call) => (&call.tool_call_id, &call.status),
        SessionUpdate::ToolCallUpdate(call) => (&call.tool_call_id, &call.status),
        _ => return None,
    };
    Some((id.clone(), matches!(status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed))))
}

impl ShowingCall {
    fn shows(&self, terminal: &TerminalId) -> bool {
        self.content.iter().any(|item| terminal_of(item) == Some(terminal))
    }
}

impl ShownTerminals {
    pub(super) fn note_created(&mut self, id: TerminalId) {
        self.terminals.insert(id, Screen::default());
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

    fn note_update(&mut self, update: &mut SessionUpdate) {
        let Some((id, has_ended)) = tool_call_of(update) else { return };
        let keeps_content =
            matches!(update, SessionUpdate::ToolCallUpdate(ToolCallUpdate { content: None, .. }));
        let content = display::tool_content(update);
        if content.iter().filter_map(terminal_of).any(|id| self.terminals.contains_key(id)) {
            self.calls.insert(id, ShowingCall { content: content.to_vec(), has_ended });
        } else if !keeps_content {
            self.calls.remove(&id);
        } else if let Some(call) = self.calls.get_mut(&id) {
            call.has_ended |= has_ended;
        }
        self.replace_released(content);
        if has_ended {
            self.forget_ended();
        }
    }

    fn replace_released(&self, content: &mut [ToolCallContent]) {
        for item in content {
            if let Some(Screen { state: State::Releasing(_) | State::Released, output }) =
                terminal_of(item).and_then(|id| self.terminals.get(id))
            {
                *item = output_content(output.as_deref());
            }
        }
    }

    /// The updates that put a terminal's output in the history.
    fn finish_release(&mut self, id: &TerminalId, output: Option<String>) -> Vec<SessionUpdate> {
        if let Some(screen) = self.terminals.get_mut(id) {
            *screen = Screen { state: State::Released, output: output.or(screen.output.take()) };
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

impl Turn {
    /// Notes which terminals `update` shows, and puts their output in place of those that are gone.
    pub(super) async fn resolve_terminals(&self, update: &mut SessionUpdate) {
        let Some(shown) = self.shared.terminals.get() else { return };
        for id in display::tool_content(update).iter().filter_map(terminal_of) {
            let releasing = match lock(shown).terminals.get(id) {
                Some(Screen { state: State::Releasing(done), .. }) => done.clone(),
                _ => continue,
            };
            releasing.await.ok();
        }
        lock(shown).note_update(update);
    }

    /// Releases the terminals whose handles have outlived the handler.
    pub(super) fn release_terminals(&self) {
        let all =
            self.shared.terminals.get().map(|it| lock(it).terminals.keys().cloned().collect());
        all.unwrap_or_else(Vec::new).iter().for_each(|id| self.release_terminal(id));
    }

    /// The request for the last output goes right ahead of the release, which does not wait for it.
    pub(super) fn release_terminal(&self, id: &TerminalId) {
        let mut shown = self.shown_terminals();
        let is_shown = shown.calls.values().any(|call| call.shows(id));
        let Some(screen) = shown.terminals.get_mut(id) else { return };
        let lacks_output = match screen.state {
            State::Running | State::Exited => is_shown,
            State::Complete => false,
            State::Releasing(_) | State::Released => return,
        };
        let (asker, answer) = lacks_output.then(oneshot::channel).unzip();
        let (session, number) = (self.session().id(), self.shared.number);
        self.link().lock_at_now().release_terminal(session, number, id, asker);
        if !is_shown {
            *screen = Screen { state: State::Released, output: None };
            return;
        }
        let (done, releasing) = oneshot::channel();
        screen.state = State::Releasing(releasing.shared());
        drop(shown);

        let (turn, id) = (self.clone(), id.clone());
        drop(self.run_to_its_end(async move {
            let output = match answer {
                Some(answer) => turn.last_output(answer).await,
                None => None,
            };
            let mut shown = turn.shown_terminals();
            let updates = shown.finish_release(&id, output);
            // Still under the lock, so that a later update of the call is also stored later.
            turn.record(&updates)?;
            drop((shown, done));
            Ok(())
        }));
    }

    /// A turn that has stopped waits only briefly for this.
    async fn last_output(&self, answer: oneshot::Receiver<Result<Reply>>) -> Option<String> {
        let too_late = async {
            self.stopped().await;
            self.link().runtime.sleep(self.link().limits.terminal_release).await;
        };
        let Either::Left((Ok(Ok(reply)), _)) = select(answer, pin!(too_late)).await else {
            return None;
        };
        reply.parse::<TerminalOutputResponse>().ok().map(|response| response.output)
    }

    /// Adds to the history what the client is not sent, since it still shows the terminal itself.
    fn record(&self, updates: &[SessionUpdate]) -> Result<()> {
        if self.session().is_stored() {
            let entries =
                updates.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
            if let Some(journal) = self.link().lock().journal(self.session().id()) {
                journal.record(entries);
            }
        }
        Ok(())
    }
}
