//! What the machine knows of one opening of a session.

use std::sync::Arc;

use acp_types::{SessionConfigKind, SessionConfigOption, SessionId, SessionUpdate};

use super::event::Origin;
use super::inbox::Inbox;
use crate::files::Roots;
use crate::protocol::settings::Settings;

#[derive(Debug)]
pub(super) struct Session {
    /// Unknown while the agent creates the session.
    pub(super) id: Option<SessionId>,
    pub(super) phase: Phase,
    pub(super) roots: Arc<Roots>,
    pub(super) settings: Settings,
    pub(super) inbox: Inbox,
    /// Whether the last read found nothing, and nothing has come since.
    pub(super) is_reader_waiting: bool,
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

impl Session {
    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Turn { .. })
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended)
    }

    /// What an update that comes now is part of.
    pub(super) fn origin(&self) -> Origin {
        match self.phase {
            Phase::Opening { way: Way::Load | Way::StreamedLoad, .. } => Origin::Replay,
            Phase::Turn { state: TurnState::Running | TurnState::Cancelled, .. } => Origin::Turn,
            _ => Origin::Idle,
        }
    }

    /// Whether its reader waits for events that the agent owes.
    pub(super) fn is_starved(&self) -> bool {
        self.is_reader_waiting && self.origin() != Origin::Idle
    }

    /// Keeps the settings as the agent last reported them.
    pub(super) fn note_settings(&mut self, update: &mut SessionUpdate) {
        match update {
            SessionUpdate::CurrentModeUpdate(update) => {
                self.settings.set_mode(&update.current_mode_id).ok();
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                drop_unknown(&mut update.config_options);
                self.settings.options.clone_from(&update.config_options);
            }
            _ => {}
        }
    }
}

/// An option of a type that a client does not know is ignored (CONF-11).
pub(super) fn drop_unknown(options: &mut Vec<SessionConfigOption>) {
    options.retain(|option| !matches!(option.kind, SessionConfigKind::Unknown(_)));
}
