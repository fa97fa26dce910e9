//! A session's events as version 2 has them.

use std::sync::LazyLock;

use acp_types::*;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::message_ids::{Author, message_id};
use super::recast::recast;
use super::replayed::Replayed;
use super::shown_calls::{CallChange, ShownCalls};
use super::{settings, tools};
use crate::error::{Error, Result};
use crate::protocol::carried::Gist;
use crate::protocol::codec::{Codec, Frames, Presenter};
use crate::protocol::event::{
    Activity, Event, News, Opened, TerminalNews, Update, UserMessage, user_message_id,
};
use crate::protocol::plain_text::Template;

/// The id of the one plan that version 1 has without any.
pub(super) const ONLY_PLAN: &str = "acp-core/plan";

static MESSAGE: LazyLock<Template<3>> =
    LazyLock::new(|| template(v2::SessionUpdate::AgentMessageChunk));
static THOUGHT: LazyLock<Template<3>> =
    LazyLock::new(|| template(v2::SessionUpdate::AgentThoughtChunk));

fn template(kind: fn(v2::ContentChunk) -> v2::SessionUpdate) -> Template<3> {
    Template::learn(&v2::UpdateSessionNotification::new("", kind(v2::ContentChunk::new("", ""))))
}

#[derive(Debug, Default)]
pub(super) struct StatePresenter {
    calls: ShownCalls,
    replayed: Replayed,
}

impl Presenter for StatePresenter {
    fn render(&mut self, codec: &Codec, session: &SessionId, event: Event<'_>) -> Result<Frames> {
        let frame = |update: v2::SessionUpdate| codec.update(session, &update, None);
        match event {
            Event::Update(news) => self.update(codec, session, news),
            Event::Opened(opened) => self.opened(opened).map(frame).collect(),
            Event::TurnStarted(message) => {
                [echo(codec, session, message), frame(state(Some(Activity::Working)))]
                    .into_iter()
                    .collect()
            }
            Event::Steered(message) => echo(codec, session, message).map(Frames::one),
            Event::Terminal { speaker, id, news } => {
                codec.update(speaker.unwrap_or(session), &terminal(id, news), None).map(Frames::one)
            }
            Event::Activity(activity) => frame(state(Some(activity))).map(Frames::one),
            Event::DelayEnded { .. } => Ok(Frames::default()),
            Event::TurnEnded(ending) => {
                let idle = idle(ending);
                let mut bare = v2::IdleStateUpdate::new();
                bare.stop_reason.clone_from(&idle.stop_reason);
                // Without this update the client would wait for ever, so its details may have to go.
                let send = |idle| frame(v2::StateUpdate::Idle(idle).into());
                send(idle).or_else(|_| send(bare)).map(Frames::one)
            }
        }
    }

    fn permission_request(
        &mut self,
        codec: &Codec,
        speaker: Option<&SessionId>,
        request: RequestPermissionRequest,
    ) -> Result<(i64, String)> {
        if request.options.is_empty() {
            return Err(Error::invalid_params("options: must not be empty"));
        }
        // A client applies the question's tool call to its own.
        if request.tool_call.content.is_some() {
            self.calls.forget_content((speaker.cloned(), request.tool_call.tool_call_id.clone()));
        }
        codec.call(&tools::write_question(request))
    }
}

impl StatePresenter {
    fn opened(&mut self, opened: Opened) -> impl Iterator<Item = v2::SessionUpdate> + use<> {
        self.replayed = Replayed::default();
        let marker = opened.has_replayed.then(|| v2::ReplayComplete::new().into());
        marker.into_iter().chain((!opened.kind.makes_session()).then(|| state(opened.joined)))
    }

    fn update(&mut self, codec: &Codec, session: &SessionId, news: News<'_>) -> Result<Frames> {
        let id = news.speaker.unwrap_or(session);
        let (template, author, text) = match news.update {
            Update::Message(text) => (&MESSAGE, Author::Agent, text),
            Update::Thought(text) => (&THOUGHT, Author::Thought, text),
            Update::Other(update) => return self.other(codec, id, news, update),
        };
        let message = message_id(author, news.place);
        codec.checked(template.fill([id.as_str(), &message, text])).map(Frames::one)
    }

    fn other(
        &mut self,
        codec: &Codec,
        id: &SessionId,
        news: News<'_>,
        update: &SessionUpdate,
    ) -> Result<Frames> {
        let frames = |updates: &[v2::SessionUpdate]| {
            updates.iter().map(|it| codec.update(id, it, news.meta)).collect::<Result<Frames>>()
        };
        let News { speaker, offers_cancel, .. } = news;
        let outline;
        let change = match update {
            SessionUpdate::ToolCall(call) => {
                outline = tools::outline(call);
                let content =
                    Some(&*call.content).filter(|it| !it.is_empty() || news.place.is_replayed);
                CallChange { speaker, update: &outline, content, is_new: true, offers_cancel }
            }
            SessionUpdate::ToolCallUpdate(update) => CallChange {
                speaker,
                update,
                content: update.content.as_deref(),
                is_new: false,
                offers_cancel,
            },
            _ => {
                let Some(update) = self.write(news, update)? else {
                    return Ok(Frames::default());
                };
                let own_state = mirrored_state(codec, &update)?;
                let (updates, restarted) = match news.place.is_replayed {
                    true => self.replayed.prepare(speaker, update),
                    false => (vec![update], None),
                };
                let mut frames = frames(&updates)?;
                own_state.into_iter().for_each(|frame| frames.push(frame));
                self.replayed.note(restarted);
                return Ok(frames);
            }
        };
        let frames = frames(&self.calls.write(change))?;
        self.calls.note(change);
        if news.place.is_replayed && change.content.is_some() {
            self.replayed.note_call(speaker, &change.update.tool_call_id);
        }
        Ok(frames)
    }

    /// `None` if this version says the same in another update, or cannot say it.
    fn write(
        &mut self,
        news: News<'_>,
        update: &SessionUpdate,
    ) -> Result<Option<v2::SessionUpdate>> {
        use SessionUpdate::*;
        Ok(Some(match update {
            UserMessageChunk(it) => {
                v2::SessionUpdate::UserMessageChunk(chunk(news, Author::User, it))
            }
            AgentMessageChunk(it) => {
                v2::SessionUpdate::AgentMessageChunk(chunk(news, Author::Agent, it))
            }
            AgentThoughtChunk(it) => {
                v2::SessionUpdate::AgentThoughtChunk(chunk(news, Author::Thought, it))
            }
            Plan(it) => {
                let mut plan = v2::PlanUpdate::new(v2::PlanItems::new(
                    ONLY_PLAN,
                    recast::<Vec<v2::PlanEntry>>(&it.entries)?,
                ));
                plan.meta.clone_from(&it.meta);
                plan.into()
            }
            AvailableCommandsUpdate(it) => {
                let mut commands = v2::AvailableCommandsUpdate::new(settings::write_commands(
                    &it.available_commands,
                ));
                (commands.meta, commands.unknown) = (it.meta.clone(), it.unknown.clone());
                commands.into()
            }
            ConfigOptionUpdate(it) => {
                let mut options =
                    v2::ConfigOptionUpdate::new(settings::write_options(it.config_options.clone()));
                (options.meta, options.unknown) = (it.meta.clone(), it.unknown.clone());
                options.into()
            }
            CurrentModeUpdate(_) => return Ok(None),
            Unknown(_) if let Some(carried) = news.carried => {
                if let Some(Gist::Call(id)) = carried.gist() {
                    self.calls.forget_content((news.speaker.cloned(), id));
                }
                carried.0.clone()
            }
            same => recast(same)?,
        }))
    }
}

fn chunk(news: News<'_>, author: Author, chunk: &ContentChunk) -> v2::ContentChunk {
    let id = chunk.message_id.clone().unwrap_or_else(|| message_id(author, news.place).into());
    let mut written = v2::ContentChunk::new(id, chunk.content.clone());
    (written.meta, written.unknown) = (chunk.meta.clone(), chunk.unknown.clone());
    written
}

/// The user's message must be echoed, even if the frame that brought it had no room to spare.
fn echo(codec: &Codec, session: &SessionId, message: UserMessage<'_>) -> Result<String> {
    let frame = |content| {
        let echo = v2::UserMessage::new(user_message_id(message.place)).with_content(content);
        codec.update(session, &v2::SessionUpdate::from(echo), None)
    };
    frame(message.content.to_vec()).or_else(|_| frame(vec!["[This is too large to show.]".into()]))
}

fn state(activity: Option<Activity>) -> v2::SessionUpdate {
    v2::SessionUpdate::StateUpdate(match activity {
        Some(Activity::Working) => v2::RunningStateUpdate::new().into(),
        Some(Activity::Asking) => v2::RequiresActionStateUpdate::new().into(),
        None => v2::IdleStateUpdate::new().into(),
    })
}

fn idle(ending: &Result<PromptResponse>) -> v2::IdleStateUpdate {
    let mut idle = v2::IdleStateUpdate::new();
    match ending {
        Ok(response) => {
            idle.stop_reason = Some(response.stop_reason.clone().into());
            (idle.meta, idle.unknown) = (response.meta.clone(), response.unknown.clone());
            if let Some(Ok(usage)) = response.usage.as_ref().map(Json::new) {
                idle.unknown.insert("usage", usage);
            }
        }
        Err(error) => {
            (idle.stop_reason, idle.error) =
                (Some(IdleStopReason::Error), Some(error.to_wire().into()))
        }
    }
    idle
}

/// A subagent's state is reported under its own id too.
fn mirrored_state(codec: &Codec, update: &v2::SessionUpdate) -> Result<Option<String>> {
    let v2::SessionUpdate::SubagentUpdate(v2::SubagentUpdate {
        session_id,
        state: Patch::Set(state),
        ..
    }) = update
    else {
        return Ok(None);
    };
    codec.update(session_id, &v2::SessionUpdate::from(state.clone()), None).map(Some)
}

fn terminal(id: &TerminalId, news: TerminalNews<'_>) -> v2::SessionUpdate {
    let mut update = v2::TerminalUpdate::new(id);
    match news {
        TerminalNews::Output(text) => {
            return v2::TerminalOutputChunk::new(id, BASE64_STANDARD.encode(text)).into();
        }
        TerminalNews::Started { command, cwd } => {
            let cancel =
                v2::TerminalCapabilities::new().with_cancel(v2::TerminalCancelCapabilities::new());
            update = update
                .with_command(command)
                .with_cwd(cwd)
                .with_capabilities(cancel)
                .with_output(v2::TerminalOutput::new(""));
        }
        TerminalNews::Exited(status) => {
            let mut exit = v2::TerminalExitStatus::new();
            (exit.exit_code, exit.signal) =
                (status.exit_code.map(i64::from), status.signal.clone());
            (update.exit_status, update.capabilities) = (Patch::Set(exit), Patch::Clear);
        }
    }
    update.into()
}
