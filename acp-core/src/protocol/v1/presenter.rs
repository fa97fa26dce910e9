//! A session's events as version 1 has them, with only what the client advertised.

use std::sync::LazyLock;

use acp_types::*;

use super::plain_forms::{self, PlainForms};
use crate::error::Result;
use crate::protocol::codec::{Codec, Frames, Presenter};
use crate::protocol::event::{Event, News, TerminalNews, Update};
use crate::protocol::excerpt::without_first_lines;
use crate::protocol::plain_text::Template;
use crate::protocol::turn_end::TurnEnd;
#[cfg(feature = "v2")]
use crate::protocol::v2::unpack::Unpacker;

static MESSAGE: LazyLock<Template<2>> =
    LazyLock::new(|| template(SessionUpdate::AgentMessageChunk));
static THOUGHT: LazyLock<Template<2>> =
    LazyLock::new(|| template(SessionUpdate::AgentThoughtChunk));

fn template(kind: fn(ContentChunk) -> SessionUpdate) -> Template<2> {
    Template::learn(&SessionNotification::new("", kind("".into())))
}

/// Most sessions never need either of these.
#[derive(Debug, Default)]
pub(super) struct PlainPresenter {
    forms: Option<Box<PlainForms>>,
    #[cfg(feature = "v2")]
    unpacker: Option<Box<Unpacker>>,
}

impl Presenter for PlainPresenter {
    fn render(&mut self, codec: &Codec, session: &SessionId, event: Event<'_>) -> Result<Frames> {
        match event {
            #[cfg(feature = "v2")]
            Event::Update(news) if let Some(carried) = news.carried => {
                self.unpack(codec, session, news, carried.0.clone())
            }
            Event::Update(news) => self.update(codec, session, news),
            Event::Terminal { speaker, id, news } => {
                self.terminal(codec, session, speaker, id, news)
            }
            Event::TurnEnded(ending) => {
                codec.update(session, &TurnEnd::of(ending).to_update(), None).map(Frames::one)
            }
            #[cfg(feature = "v2")]
            Event::DelayEnded { .. } => Ok(self.held_back(codec, session, None)),
            #[cfg(not(feature = "v2"))]
            Event::DelayEnded { .. } => Ok(Frames::default()),
            // The client knows these from its own requests and from the agent's.
            Event::Opened(_) | Event::TurnStarted(_) | Event::Steered(_) | Event::Activity(_) => {
                Ok(Frames::default())
            }
        }
    }

    fn permission_request(
        &mut self,
        codec: &Codec,
        speaker: Option<&SessionId>,
        mut request: RequestPermissionRequest,
    ) -> Result<(i64, String)> {
        plain_forms::simplify_question(&mut request, speaker, codec.capabilities());
        codec.call(&request)
    }
}

impl PlainPresenter {
    fn update(&mut self, codec: &Codec, session: &SessionId, news: News<'_>) -> Result<Frames> {
        // Only a patch has a use for line numbers.
        if let Some(update) = news.other().and_then(without_first_lines) {
            return self.update(codec, session, news.saying(&update));
        }
        let id = news.speaker.unwrap_or(session);
        // It is written even if a plainer form takes its place, since the history must be able to keep it.
        let own = match news.update {
            Update::Message(text) => codec.checked(MESSAGE.fill([id.as_str(), text]))?,
            Update::Thought(text) => codec.checked(THOUGHT.fill([id.as_str(), text]))?,
            Update::Other(update) => codec.update(id, update, news.meta)?,
        };
        if !plain_forms::is_needed(news, codec.capabilities()) {
            return Ok(Frames::one(own));
        }
        let mut frames = Frames::default();
        for update in self.forms.get_or_insert_default().of(news, codec.capabilities()) {
            frames.push(codec.update(
                shown_id(codec, session, news.speaker),
                &update,
                news.meta,
            )?);
        }
        frames.event_bytes = own.len();
        Ok(frames)
    }

    /// Only a client that has joined a turn of another version's hears of such a one.
    fn terminal(
        &mut self,
        codec: &Codec,
        session: &SessionId,
        speaker: Option<&SessionId>,
        id: &TerminalId,
        news: TerminalNews<'_>,
    ) -> Result<Frames> {
        match self.forms.get_or_insert_default().of_terminal(id, news) {
            Some(card) => {
                codec.update(shown_id(codec, session, speaker), &card, None).map(Frames::one)
            }
            None => Ok(Frames::default()),
        }
    }

    #[cfg(feature = "v2")]
    fn unpack(
        &mut self,
        codec: &Codec,
        session: &SessionId,
        news: News<'_>,
        carried: v2::SessionUpdate,
    ) -> Result<Frames> {
        let event_bytes = codec.update(session, &carried, None)?.len();
        let unpacker = self.unpacker.get_or_insert_with(|| Box::new(Unpacker::new(&codec.limits)));
        let mut updates = Vec::new();
        let delay = unpacker.unpack(news.speaker, carried, event_bytes, |it| updates.push(it));
        let mut frames = Frames::default();
        // This client cannot take a message back.
        for update in updates.iter().filter(|update| update.tag() != v2::CARRIER_TAG) {
            frames.append(self.update(codec, session, news.saying(update))?);
        }
        // The notification's `_meta` needs a frame to go with.
        if news.meta.is_some() {
            frames.append(self.held_back(codec, session, news.meta));
        }
        (frames.event_bytes, frames.delay) = (event_bytes, delay);
        Ok(frames)
    }

    /// A call that has outgrown a frame is left out, and its next update says so.
    #[cfg(feature = "v2")]
    fn held_back(&mut self, codec: &Codec, session: &SessionId, meta: Option<&Meta>) -> Frames {
        let mut frames = Frames::default();
        for (speaker, update) in self.unpacker.as_mut().map(|it| it.flush()).unwrap_or_default() {
            let news = News { meta, ..News::of(speaker.as_ref(), &update) };
            frames.append(self.update(codec, session, news).unwrap_or_default());
        }
        frames
    }
}

/// The session under which this client hears `speaker`.
fn shown_id<'a>(
    codec: &Codec,
    session: &'a SessionId,
    speaker: Option<&'a SessionId>,
) -> &'a SessionId {
    speaker.filter(|_| codec.capabilities().subagents.is_some()).unwrap_or(session)
}
