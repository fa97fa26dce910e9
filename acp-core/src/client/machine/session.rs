//! What the machine knows of one opening of a session.

use std::sync::Arc;

use acp_types::*;

use super::event::Origin;
use super::inbox::Inbox;
#[cfg(feature = "v2")]
use super::version2::Reading;
use crate::error::{ErrorKind, Result};
use crate::files::Roots;
use crate::protocol::models::{self, MODEL_OPTION};
use crate::protocol::settings::Settings;

#[derive(Debug)]
pub(super) struct Session {
    /// Unknown while the agent creates the session.
    pub(super) id: Option<SessionId>,
    pub(super) phase: Phase,
    pub(super) roots: Arc<Roots>,
    /// Those of its MCP servers that live in the client.
    pub(super) mcp_servers: Vec<McpServerAcpId>,
    pub(super) opening_answer: Option<Arc<NewSessionResponse>>,
    pub(super) settings: Settings,
    /// The older way to offer models, which the user sees as a config option.
    models: Option<SessionModelState>,
    /// Whether the last of the options is that one, because the agent has none for its models.
    has_model_stand_in: bool,
    pub(super) inbox: Inbox,
    /// Whether the last read found nothing, and nothing has come since.
    pub(super) is_reader_waiting: bool,
    pub(super) skips_conversation: bool,
    /// How many updates of the conversation have come, its subagents' and those that were skipped too.
    pub(super) updates: u64,
    /// Whether this is no session, but the [listener's](super::ClientMachine::listen) stream.
    pub(super) is_listener: bool,
    /// Whether what comes is known to be no history, although the session may still be opening.
    pub(super) is_live: bool,
    /// `None` under version 1.
    #[cfg(feature = "v2")]
    pub(super) reading: Option<Box<Reading>>,
}

/// ```text
/// Queued ─► Opening ─► Idle ◄─► Turn (Running ─► Cancelled ─► TimedOut)
/// ```
///
/// A session starts as either of the first two, and can end from any.
#[derive(Debug)]
pub(super) enum Phase {
    /// The agent still replays a load of this id that was given up. Its updates could not be told
    /// from this opening's, so the request waits for it.
    Queued {
        request: (i64, String),
        way: Way,
    },
    Opening {
        request: i64,
        way: Way,
    },
    Idle,
    Turn {
        request: i64,
        state: TurnState,
    },
    /// Only its unread events remain.
    Ended,
}

/// How a session is being opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    New,
    Fork,
    Resume,
    Load,
    StreamedLoad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TurnState {
    Running,
    Cancelled,
    /// The user has been told that the turn is over, and the agent has still not answered.
    TimedOut,
}

impl TurnState {
    /// Some agents confirm a cancel with an error, as all must for a prompt that has not begun.
    pub(super) fn read_ending(self, result: Result<PromptResponse>) -> Result<PromptResponse> {
        match result {
            Err(error)
                if self == Self::Cancelled
                    && (error.kind(), error.meaning())
                        == (ErrorKind::Peer, ErrorKind::Cancelled) =>
            {
                Ok(PromptResponse::new(StopReason::Cancelled))
            }
            result => result,
        }
    }
}

impl Session {
    pub(super) fn new(id: Option<SessionId>, phase: Phase, roots: Arc<Roots>) -> Self {
        Self {
            id,
            phase,
            roots,
            mcp_servers: Vec::new(),
            opening_answer: None,
            settings: Settings::default(),
            models: None,
            has_model_stand_in: false,
            inbox: Inbox::default(),
            is_reader_waiting: false,
            skips_conversation: false,
            updates: 0,
            is_listener: false,
            is_live: false,
            #[cfg(feature = "v2")]
            reading: None,
        }
    }

    #[cfg(feature = "v2")]
    pub(super) fn with_reading(mut self, reading: Option<Reading>) -> Self {
        self.reading = reading.map(Box::new);
        self
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Turn { .. })
    }

    /// An agent of version 2 may repeat the questions of a running turn before it answers a resume.
    pub(super) fn takes_questions(&self) -> bool {
        match self.phase {
            Phase::Opening { .. } => self.is_live,
            Phase::Idle | Phase::Turn { state: TurnState::Running, .. } => true,
            _ => false,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended)
    }

    /// What an update that comes now is part of.
    pub(super) fn origin(&self) -> Origin {
        match self.phase {
            Phase::Opening { .. } if self.is_live => Origin::Idle,
            Phase::Opening { way: Way::Load | Way::StreamedLoad | Way::Fork, .. } => Origin::Replay,
            Phase::Turn { state: TurnState::Running | TurnState::Cancelled, .. } => Origin::Turn,
            _ => Origin::Idle,
        }
    }

    /// Counts an update, and says what it is part of. `None` if it is to be skipped.
    pub(super) fn admit(&mut self, update: &SessionUpdate) -> Option<Origin> {
        if !is_conversation(update) {
            return Some(self.origin());
        }
        self.updates += 1;
        match self.phase {
            _ if self.skips_conversation => None,
            // Some agents send the history with a resume too, although they must not (SESS-7).
            Phase::Opening { way: Way::Resume, .. } if !self.is_live => Some(Origin::Replay),
            _ => Some(self.origin()),
        }
    }

    /// Whether its reader waits for events that the agent owes.
    pub(super) fn is_starved(&self) -> bool {
        self.is_reader_waiting
            && (self.origin() != Origin::Idle
                || matches!(self.phase, Phase::Opening { way: Way::StreamedLoad, .. }))
    }

    /// Keeps the settings as the agent last reported them.
    pub(super) fn note_settings(&mut self, update: &mut SessionUpdate) {
        match update {
            SessionUpdate::CurrentModeUpdate(update) => {
                self.settings.set_mode(&update.current_mode_id).ok();
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                self.set_options(std::mem::take(&mut update.config_options));
                update.config_options.clone_from(&self.settings.options);
            }
            _ => {}
        }
    }

    pub(super) fn note_opening_answer(&mut self, answer: NewSessionResponse) {
        self.settings.modes.clone_from(&answer.modes);
        self.models.clone_from(&answer.models);
        let options = answer.config_options.as_ref().unwrap_or(&self.settings.options);
        self.set_options(options.clone());
        self.opening_answer = Some(Arc::new(answer));
    }

    /// Whether setting `option` takes `session/set_model`.
    pub(super) fn stands_for_models(&self, option: &SessionConfigId) -> bool {
        self.has_model_stand_in && option.as_str() == MODEL_OPTION
    }

    /// If that changes an option, returns the agent's own options, to report them anew.
    pub(super) fn set_model(&mut self, model: ModelId) -> Option<Vec<SessionConfigOption>> {
        let value = model.as_str().into();
        self.models.as_mut()?.current_model_id = model;
        let mut own = self.settings.clone();
        if self.has_model_stand_in {
            own.options.pop();
        } else {
            own.set_option(models::find_option(&self.settings.options)?.0, &value).ok()?;
        }
        Some(own.options)
    }

    fn set_options(&mut self, mut options: Vec<SessionConfigOption>) {
        // An option of a type that a client does not know is ignored (CONF-11).
        options.retain(|option| !matches!(option.kind, SessionConfigKind::Unknown(_)));
        let has_own = options.iter().any(|option| {
            option.category == Some(SessionConfigOptionCategory::Model)
                || option.id.as_str() == MODEL_OPTION
        });
        let stand_in = self.models.as_ref().filter(|_| !has_own).map(models::to_option);
        self.has_model_stand_in = stand_in.is_some();
        options.extend(stand_in);
        self.settings.options = options;
    }
}

/// Whether `update` tells of what was said and done, and not of how the session stands.
fn is_conversation(update: &SessionUpdate) -> bool {
    !matches!(
        update,
        SessionUpdate::AvailableCommandsUpdate(_)
            | SessionUpdate::CurrentModeUpdate(_)
            | SessionUpdate::ConfigOptionUpdate(_)
            | SessionUpdate::SessionInfoUpdate(_)
            | SessionUpdate::UsageUpdate(_)
            | SessionUpdate::Notice(_)
    )
}
