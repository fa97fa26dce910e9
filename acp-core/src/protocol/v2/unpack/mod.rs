//! Turns the updates of version 2 into those at the root of `acp-types`.
//!
//! A client reads a whole session this way. An agent does so for a client of version 1, with the
//! updates that its code has written in the form of version 2.

mod calls;
mod messages;
mod screens;

use std::time::Duration;

use acp_types::*;

use self::calls::Calls;
use self::messages::Messages;
use super::message_ids::Author;
use super::presenter::ONLY_PLAN;
use super::recast::{from_patch, recast};
use super::{settings, tools};
use crate::limits::Limits;

/// What the updates of one session and of its subagents have built so far. All of it is bounded.
#[derive(Debug)]
pub(crate) struct Unpacker {
    messages: Messages,
    calls: Calls,
    usage: UsageUpdate,
    last_compaction: Option<(CompactionId, CompactionStatus)>,
}

/// Updates, each with the subagent that it is from, if any.
pub(crate) type Unpacked = Vec<(Option<SessionId>, SessionUpdate)>;

impl Unpacker {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            messages: Messages::new(),
            calls: Calls::new(limits),
            usage: UsageUpdate::new(0u64, 0u64),
            last_compaction: None,
        }
    }

    /// Gives `out` what stands for `update`, which holds about `bytes`. A message that is rewritten
    /// has no such form, and so is first emptied by an update that [carries](SessionUpdate::to_v2) one.
    ///
    /// If content begins to wait with this update, it returns how soon that is to be [flushed](Self::flush).
    pub(crate) fn unpack(
        &mut self,
        speaker: Option<&SessionId>,
        update: v2::SessionUpdate,
        bytes: usize,
        mut out: impl FnMut(SessionUpdate),
    ) -> Option<Duration> {
        use v2::SessionUpdate::*;
        let was_waiting = self.has_waiting();
        let (messages, calls) = (&mut self.messages, &mut self.calls);
        match update {
            UserMessageChunk(it) => out(messages.chunk(speaker, Author::User, it)),
            AgentMessageChunk(it) => out(messages.chunk(speaker, Author::Agent, it)),
            AgentThoughtChunk(it) => out(messages.chunk(speaker, Author::Thought, it)),
            UserMessage(it) => {
                messages.replace(speaker, Author::User, (it.message_id, it.content, it.meta), out)
            }
            AgentMessage(it) => {
                messages.replace(speaker, Author::Agent, (it.message_id, it.content, it.meta), out)
            }
            AgentThought(it) => messages.replace(
                speaker,
                Author::Thought,
                (it.message_id, it.content, it.meta),
                out,
            ),
            ToolCallUpdate(it) => out(calls.update(speaker, it, bytes)),
            ToolCallContentChunk(it) => calls.append(speaker, it, bytes).into_iter().for_each(out),
            TerminalUpdate(it) => {
                calls.update_terminal(speaker, it, bytes).into_iter().for_each(out)
            }
            TerminalOutputChunk(it) => calls.append_output(speaker, &it).into_iter().for_each(out),
            other => self.convert(speaker, other).into_iter().for_each(out),
        }
        (self.has_waiting() && !was_waiting).then(|| self.calls.delay())
    }

    /// The request of version 1 for a question. `own_id` names its tool call, if it is about none.
    pub(crate) fn question(
        &mut self,
        speaker: Option<&SessionId>,
        question: v2::RequestPermissionRequest,
        own_id: ToolCallId,
        bytes: usize,
    ) -> RequestPermissionRequest {
        let title = question.title.clone();
        let names_open_call = matches!(&question.subject, Some(v2::RequestPermissionSubject::Command(it))
            if it.tool_call_id.as_ref().is_some_and(|id| self.calls.is_kept(speaker, id)));
        let mut request = tools::read_question(question, own_id, |call| {
            let (mut call, is_new) = self.calls.apply(speaker, call, bytes);
            call.title = call.title.or(is_new.then_some(title));
            call
        });
        // That call has a title of its own.
        request.tool_call.title.take_if(|_| names_open_call);
        request
    }

    /// The content that has waited. Each update of version 1 has all of a call's content, so while
    /// that grows fast, most additions get none of their own.
    pub(crate) fn flush(&mut self) -> Unpacked {
        self.calls.flush()
    }

    pub(crate) fn has_waiting(&self) -> bool {
        self.calls.has_waiting()
    }

    pub(crate) fn can_cancel_call(&self, speaker: Option<&SessionId>, id: &ToolCallId) -> bool {
        self.calls.can_cancel(speaker, id)
    }

    pub(crate) fn can_cancel_terminal(&self, speaker: Option<&SessionId>, id: &TerminalId) -> bool {
        self.calls.screens.can_cancel(speaker, id)
    }

    fn convert(
        &mut self,
        speaker: Option<&SessionId>,
        update: v2::SessionUpdate,
    ) -> Option<SessionUpdate> {
        Some(match update {
            v2::SessionUpdate::PlanUpdate(v2::PlanUpdate {
                plan: v2::PlanUpdateContent::Items(items),
                meta,
                ..
            }) if items.plan_id.as_str() == ONLY_PLAN => {
                let mut plan = Plan::new(recast::<Vec<PlanEntry>>(&items.entries).ok()?);
                plan.meta = meta;
                plan.into()
            }
            v2::SessionUpdate::AvailableCommandsUpdate(it) => {
                let mut commands =
                    AvailableCommandsUpdate::new(settings::read_commands(it.available_commands));
                (commands.meta, commands.unknown) = (it.meta, it.unknown);
                commands.into()
            }
            v2::SessionUpdate::ConfigOptionUpdate(it) => {
                let mut options =
                    ConfigOptionUpdate::new(settings::read_options(it.config_options));
                (options.meta, options.unknown) = (it.meta, it.unknown);
                options.into()
            }
            v2::SessionUpdate::UsageUpdate(it) => self.usage(speaker, it).into(),
            v2::SessionUpdate::CompactionUpdate(it) => self.compaction(it).into(),
            v2::SessionUpdate::StateUpdate(_) | v2::SessionUpdate::ReplayComplete(_) => {
                return None;
            }
            same => recast(&same).ok()?,
        })
    }

    /// Version 1 reports the whole usage each time. That of a subagent is not remembered.
    fn usage(&mut self, speaker: Option<&SessionId>, change: v2::UsageUpdate) -> UsageUpdate {
        let mut unkept = UsageUpdate::new(0u64, 0u64);
        let known = if speaker.is_none() { &mut self.usage } else { &mut unkept };
        known.used = from_patch(change.used, || 0).unwrap_or(known.used);
        known.size = from_patch(change.size, || 0).unwrap_or(known.size);
        change.cost.apply(&mut known.cost);
        let mut usage = known.clone();
        change.meta.apply(&mut usage.meta);
        usage.unknown = change.unknown;
        usage
    }

    /// Version 1 states the status each time.
    fn compaction(&mut self, change: v2::CompactionUpdate) -> CompactionUpdate {
        let known = self.last_compaction.take().filter(|(id, _)| *id == change.compaction_id);
        let status = from_patch(change.status, || CompactionStatus::InProgress)
            .or(known.map(|(_, status)| status));
        let mut update = CompactionUpdate::new(
            change.compaction_id,
            status.unwrap_or(CompactionStatus::InProgress),
        );
        self.last_compaction = Some((update.compaction_id.clone(), update.status.clone()));
        (update.error, update.summary) = (change.error, change.summary);
        (update.meta, update.unknown) = (change.meta, change.unknown);
        update
    }
}

pub(crate) fn read_state(state: &v2::StateUpdate) -> Option<StateUpdate> {
    recast(state).ok()
}
