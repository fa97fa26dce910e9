//! A session's updates and questions, on their way into its stream.

use acp_types::*;

use super::prompts::Fingerprint;
use super::state::Reading;
use crate::client::machine::event::{Origin, SessionEvent};
use crate::client::machine::ids::{CallbackId, SessionKey};
use crate::client::machine::state::{ClientMachine, News};
use crate::error::Result;
use crate::protocol::capabilities::{hidden_speaker, tool_id};
use crate::protocol::event;
use crate::protocol::v1::plain_forms;
use crate::protocol::v2::tools::read_question;
use crate::protocol::v2::unpack::read_state;

impl ClientMachine {
    /// Also puts each update of an agent of version 2 into its stream [as it came](SessionEvent::Original).
    #[must_use]
    pub fn with_originals(mut self) -> Self {
        self.keeps_originals = true;
        self
    }

    pub(in crate::client::machine) fn reading(&mut self, key: SessionKey) -> Option<&mut Reading> {
        self.sessions.get_mut(&key)?.reading.as_deref_mut()
    }

    pub(in crate::client::machine) fn read_update(
        &mut self,
        key: SessionKey,
        notification: Box<v2::UpdateSessionNotification>,
        mut bytes: usize,
    ) {
        if matches!(notification.update, v2::SessionUpdate::ReplayComplete(_)) {
            self.flush_waiting(key);
        }
        let Some(session) = self.sessions.get_mut(&key) else { return };
        let (origin, is_own) =
            (session.origin(), session.id.as_ref() == Some(&notification.session_id));
        session.is_live |= is_own
            && match notification.update {
                v2::SessionUpdate::ReplayComplete(_) => true,
                v2::SessionUpdate::StateUpdate(_) => origin != Origin::Replay,
                _ => false,
            };
        if self.keeps_originals && !session.skips_conversation {
            self.push_event(key, SessionEvent::Original(notification.clone(), origin), bytes);
        }
        let v2::UpdateSessionNotification { session_id, update, mut meta, .. } = *notification;
        let speaker = (!is_own).then_some(session_id);
        let Some(reading) = self.reading(key) else { return };
        match (update, speaker.as_ref()) {
            (v2::SessionUpdate::StateUpdate(_), None) if origin == Origin::Replay => {}
            (v2::SessionUpdate::StateUpdate(state), None) => self.note_state(key, state, bytes),
            (v2::SessionUpdate::StateUpdate(state), Some(subagent)) => {
                self.mirror_state(key, subagent, &state, bytes)
            }
            (update, None)
                if user_message(&update)
                    .is_some_and(|(id, start)| reading.prompts.is_echo(id, start)) => {}
            (update, speaker) => {
                // Nearly every update makes one other, which then needs no list.
                let (mut first, mut more) = (None, Vec::new());
                let delay = reading.unpacker.unpack(speaker, update, bytes, |it| {
                    if first.is_none() { first = Some(it) } else { more.push(it) }
                });
                if let Some(delay) = delay {
                    self.content_delays.set(key, self.now.saturating_add(delay));
                }
                for update in first.into_iter().chain(more) {
                    self.push_unpacked(
                        key,
                        speaker,
                        update,
                        meta.take(),
                        std::mem::take(&mut bytes),
                    );
                }
            }
        }
    }

    /// Passes on the tool content that has waited for more. That must precede the end of its turn or replay.
    pub(in crate::client::machine) fn flush_waiting(&mut self, key: SessionKey) {
        for (speaker, update) in self.reading(key).map(|it| it.unpacker.flush()).unwrap_or_default()
        {
            self.push_unpacked(key, speaker.as_ref(), update, None, 0);
        }
    }

    pub(in crate::client::machine) fn read_permission(
        &mut self,
        id: CallbackId,
        bytes: usize,
        question: v2::RequestPermissionRequest,
    ) -> Result<()> {
        let (asker, own_id) =
            (question.session_id.clone(), format!("question:{}", id.number).into());
        let speaker = Some(&asker).filter(|asker| !self.keys.contains_key(*asker));
        let key = self.stream_of(&asker);
        // Otherwise that content would be lost with a question that is withdrawn unread.
        key.into_iter().for_each(|key| self.flush_waiting(key));
        let mut request = match key.and_then(|key| self.reading(key)) {
            Some(reading) => reading.unpacker.question(speaker, question, own_id, bytes),
            None => read_question(question, own_id, |call| ToolCallUpdate::new(call.tool_call_id)),
        };
        let call = &mut request.tool_call;
        call.tool_call_id =
            tool_id(hidden_speaker(speaker, &self.capabilities), &call.tool_call_id);
        let bytes = bytes.max(content_bytes(call.content.as_deref().unwrap_or_default()));
        self.receive_permission(id, bytes, Box::new(request))
    }

    /// Version 1 has a subagent's state only in its parent's updates, where an agent need not repeat it.
    fn mirror_state(
        &mut self,
        key: SessionKey,
        subagent: &SessionId,
        state: &v2::StateUpdate,
        bytes: usize,
    ) {
        let is_idle = matches!(state, v2::StateUpdate::Idle(_));
        if let Some((parent, was_idle)) = self.subagents.standing(subagent)
            && was_idle != Some(is_idle)
            && let Some(state) = read_state(state)
        {
            self.push_unpacked(
                key,
                parent.as_ref(),
                SubagentUpdate::new(subagent).with_state(state).into(),
                None,
                bytes,
            );
        }
    }

    fn push_unpacked(
        &mut self,
        key: SessionKey,
        speaker: Option<&SessionId>,
        mut update: SessionUpdate,
        meta: Option<Meta>,
        bytes: usize,
    ) {
        match &mut update {
            SessionUpdate::ConfigOptionUpdate(it) => {
                it.config_options = self.visible(std::mem::take(&mut it.config_options))
            }
            SessionUpdate::SubagentUpdate(child) => self.subagents.note(key, speaker, child),
            _ => {}
        }
        let news = event::News::of(speaker, &update);
        let is_hidden = hidden_speaker(speaker, &self.capabilities).is_some();
        let stays = !is_hidden && matches!(update, SessionUpdate::Unknown(_));
        if stays || !plain_forms::is_needed(news, &self.capabilities) {
            return self.push_as(key, speaker, update, meta, bytes);
        }
        let Some(reading) = self.sessions.get_mut(&key).and_then(|it| it.reading.as_mut()) else {
            return;
        };
        for plain in reading.forms.of(news, &self.capabilities) {
            self.push_as(key, speaker.filter(|_| !is_hidden), plain, meta.clone(), bytes);
        }
    }

    /// An update with all of a call's content may hold far more than the frame that has led to it.
    fn push_as(
        &mut self,
        key: SessionKey,
        speaker: Option<&SessionId>,
        update: SessionUpdate,
        meta: Option<Meta>,
        bytes: usize,
    ) {
        let bytes = bytes.max(match &update {
            SessionUpdate::ToolCall(call) => content_bytes(&call.content),
            SessionUpdate::ToolCallUpdate(call) => {
                content_bytes(call.content.as_deref().unwrap_or_default())
                    + call.meta.as_ref().map_or(0, |meta| meta.as_str().len())
            }
            _ => 0,
        });
        let Some(subagent) = speaker else { return self.push_update(key, update, meta, bytes) };
        let mut notification = SessionNotification::new(subagent, update);
        notification.meta = meta;
        self.push_news(key, News::Update(Box::new(notification)), bytes);
    }
}

/// The id of the user's message that `update` is about, and how that starts.
fn user_message(update: &v2::SessionUpdate) -> Option<(&MessageId, Fingerprint)> {
    match update {
        v2::SessionUpdate::UserMessageChunk(chunk) => {
            Some((&chunk.message_id, Fingerprint::of(std::slice::from_ref(&chunk.content))))
        }
        v2::SessionUpdate::UserMessage(message) => {
            let content = if let Patch::Set(content) = &message.content { &**content } else { &[] };
            Some((&message.message_id, Fingerprint::of(content)))
        }
        _ => None,
    }
}

fn content_bytes(content: &[ToolCallContent]) -> usize {
    let held = |item: &ToolCallContent| match item {
        ToolCallContent::Content(it)
            if it.meta.is_none()
                && let Some(text) = it.content.as_text() =>
        {
            text.len()
        }
        ToolCallContent::Diff(it) if it.meta.is_none() => {
            it.path.as_os_str().len()
                + it.new_text.len()
                + it.old_text.as_ref().map_or(0, String::len)
        }
        other => Json::new(other).map_or(0, |json| json.as_str().len()),
    };
    size_of_val(content) + content.iter().map(held).sum::<usize>()
}
