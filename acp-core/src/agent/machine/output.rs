//! Session updates on their way to the client and the store.

use std::task::{Poll, Waker, ready};

use acp_types::*;

use super::plain_text::Template;
use super::session::{Session, State};
use super::turn::{Phase, turn_is_over};
use super::{AgentMachine, Timer};
use crate::engine::outbox::Class;
use crate::limits::at_most;
use crate::{Error, Result, content, rpc};

/// On whose authority an update is sent. Each holds the number that must still be current.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fence {
    /// A running turn.
    Turn(u64),
    /// Registered work, which may speak until the turn is quiet (CANCEL-3).
    LastWords(u64),
    /// A session, which may send its state at any time and nothing else (GAP-10).
    Session(u64),
    /// A load, until it is answered (SESS-6).
    Replay(u64),
}

/// An update that was checked and serialized outside the lock.
#[derive(Debug)]
pub(crate) struct Update {
    frame: String,
    /// The update as the transcript keeps it.
    entry: Option<String>,
    effect: Effect,
}

#[derive(Debug)]
enum Effect {
    Content,
    State,
    Commands,
    Title(Patch<String>),
    Tool { id: ToolCallId, is_open: Option<bool>, must_be_new: bool },
}

impl Update {
    pub(crate) fn new(notification: &SessionNotification, is_stored: bool) -> Result<Self> {
        let update = &notification.update;
        content::check_update(update)?;
        let is_open = |status: &ToolCallStatus| {
            !matches!(status, ToolCallStatus::Completed | ToolCallStatus::Failed)
        };
        let effect = match update {
            SessionUpdate::ToolCall(call) => Effect::Tool {
                id: call.tool_call_id.clone(),
                is_open: Some(call.status.as_ref().is_none_or(is_open)),
                must_be_new: true,
            },
            SessionUpdate::ToolCallUpdate(call) => Effect::Tool {
                id: call.tool_call_id.clone(),
                is_open: call.status.as_ref().map(is_open),
                must_be_new: false,
            },
            SessionUpdate::SessionInfoUpdate(info) => Effect::Title(info.title.clone()),
            SessionUpdate::AvailableCommandsUpdate(_) => Effect::Commands,
            SessionUpdate::UsageUpdate(_) => Effect::State,
            _ => Effect::Content,
        };
        // Commands are announced afresh whenever a session is opened.
        let is_stored = is_stored && !matches!(update, SessionUpdate::AvailableCommandsUpdate(_));
        let entry = is_stored.then(|| serde_json::to_string(update)).transpose()?;
        let frame = rpc::notification(SessionNotification::METHOD, notification)?;
        Ok(Self { frame, entry, effect })
    }

    pub(crate) fn text(
        session: &SessionId,
        template: &Template,
        text: &str,
        is_stored: bool,
    ) -> Self {
        let (frame, inner) = template.fill(session, text);
        Self { entry: is_stored.then(|| frame[inner].to_owned()), frame, effect: Effect::Content }
    }

    /// Marks a tool call's id as one of ours, which is unique without being remembered.
    pub(crate) fn with_minted_id(mut self) -> Self {
        if let Effect::Tool { must_be_new, .. } = &mut self.effect {
            *must_be_new = false;
        }
        self
    }

    pub(crate) fn frame(&self) -> &str {
        &self.frame
    }
}

impl Session {
    /// Records a tool call's end, and returns the frame that says so.
    pub(super) fn end_tool(
        &mut self,
        id: &SessionId,
        tool: ToolCallId,
        status: ToolCallStatus,
    ) -> Option<String> {
        let ended = SessionNotification::new(id, ToolCallUpdate::new(tool).with_status(status));
        let update = Update::new(&ended, self.journal.is_some()).ok()?;
        if let Some(journal) = &mut self.journal {
            journal.record(update.entry);
        }
        Some(update.frame)
    }

    fn admits(&self, fence: Fence) -> bool {
        let turn =
            |number| self.turn.as_ref().filter(|turn| turn.number == number).map(|turn| turn.phase);
        match (fence, &self.state) {
            (Fence::Turn(number), _) => turn(number) == Some(Phase::Running),
            (Fence::LastWords(number), _) => {
                self.current.is_some()
                    && matches!(turn(number), Some(Phase::Running | Phase::Settling))
            }
            _ if self.evicted => false,
            (Fence::Session(number), State::Open(attachment) | State::Opening(attachment, _)) => {
                attachment.number == number
            }
            (Fence::Replay(number), State::Opening(_, opening)) => *opening == number,
            _ => false,
        }
    }
}

impl AgentMachine {
    pub(super) fn fenced(&mut self, id: &SessionId, fence: Fence) -> Result<&mut Session> {
        let session = self.sessions.get_mut(id).filter(|session| session.admits(fence));
        session.map(|session| &mut **session).ok_or_else(|| match fence {
            Fence::Turn(_) | Fence::LastWords(_) => turn_is_over(),
            Fence::Session(_) | Fence::Replay(_) => {
                Error::cancelled("the session is no longer open here")
            }
        })
    }

    pub(super) fn schedule_commands(&mut self, id: &SessionId) {
        let session = self.sessions.get(id).filter(|session| session.commands.is_some());
        if let Some(then) = session.and_then(|session| session.repeat_commands_at) {
            self.set_timer(Timer::Commands(id.clone()), then.saturating_sub(self.rpc.now));
        }
    }

    pub(super) fn repeat_commands(&mut self, id: &SessionId) {
        let session = self.sessions.get_mut(id).filter(|session| session.open().is_some());
        if let Some(frame) = session.and_then(|session| session.commands.take()) {
            self.rpc.outbox.push(frame, Class::Call);
        }
    }

    /// Ready when an update of `bytes` may wait for credit.
    pub(crate) fn poll_may_send(
        &mut self,
        id: &SessionId,
        fence: Fence,
        bytes: usize,
        waker: &Waker,
        is_in_line: bool,
    ) -> Poll<Result<()>> {
        let would_wait = self.rpc.outbox.has_waiters() || !self.rpc.outbox.has_room(bytes);
        let limit = self.rpc.limits.unsent_bytes;
        let session = self.fenced(id, fence)?;
        if session.evicted && would_wait {
            // The new owner must not wait for the old one's socket.
            return Poll::Ready(Err(turn_is_over()));
        }
        let journal =
            session.journal.as_mut().filter(|_| !is_in_line && !matches!(fence, Fence::Replay(_)));
        let has_room =
            journal.map_or(Poll::Ready(Ok(())), |journal| journal.poll_room(bytes, limit, waker));
        if let Some(turn) = session.turn.as_mut().filter(|_| would_wait || has_room.is_pending()) {
            turn.waiters.add(waker);
        }
        Poll::Ready(ready!(has_room))
    }

    pub(crate) fn send_update(
        &mut self,
        id: &SessionId,
        fence: Fence,
        update: Update,
    ) -> Result<()> {
        if matches!(fence, Fence::Replay(_)) && self.rpc.ended.is_some() {
            // A load that was piped in is not cut off while its reader keeps up.
            self.set_timer(Timer::Drain, self.rpc.limits.settle);
        }
        let limit = self.rpc.limits.unsent_bytes;
        let Update { frame, entry, effect } = update;
        if matches!(effect, Effect::Commands) {
            let now = self.rpc.now;
            let session = self.fenced(id, fence)?;
            if session.repeat_commands_at.is_none_or(|then| now < then)
                || session.commands.is_some()
            {
                session.commands = Some(frame.clone());
                self.schedule_commands(id);
            }
        }
        let session = self.fenced(id, fence)?;
        let is_held = matches!((fence, &session.state), (Fence::Session(_), State::Opening(..)));
        if is_held {
            at_most("unsent_bytes", limit, session.held.iter().map(String::len).sum())?;
        }
        match (fence, effect) {
            (Fence::Replay(_), _) | (_, Effect::State | Effect::Commands) => {}
            (_, Effect::Title(title)) => {
                session.journal.iter_mut().for_each(|journal| title.apply(&mut journal.info.title))
            }
            (Fence::Session(_), _) => {
                return Err(Error::invalid_request(
                    "only session state may be sent outside a turn",
                ));
            }
            (_, Effect::Content) => {}
            (_, Effect::Tool { id, is_open, must_be_new }) => {
                if must_be_new && !session.tool_ids.insert(id.clone()) {
                    return Err(Error::invalid_params("toolCallId: already used in this session"));
                }
                match (is_open, &mut session.turn) {
                    (Some(true), Some(turn)) => drop(turn.open_tools.insert(id)),
                    (Some(false), Some(turn)) => drop(turn.open_tools.remove(&id)),
                    _ => {}
                }
            }
        }
        if let Some(journal) = &mut session.journal {
            journal.record(entry);
        }
        if is_held {
            session.held.push(frame)
        } else {
            self.rpc.outbox.push(frame, Class::Call)
        }
        Ok(())
    }
}
