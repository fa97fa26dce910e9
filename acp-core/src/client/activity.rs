use acp_types::*;

use super::elicitation::Elicitation;
use super::event::Event;
use super::machine::{Origin, SessionEvent};
use super::permission::PermissionRequest;
use super::question::Question;
use super::shared::AgentHandle;
use crate::error::{Error, Result};
use crate::rpc::CustomCall;
use crate::transport::LinkState;

/// Anything that an agent says or asks, in the order that it was sent: each [`Event`], and what a
/// plain client can do without.
#[derive(Debug)]
#[non_exhaustive]
pub enum Activity {
    /// An update of the session itself, a permission request or the end of a turn.
    Event(Event),
    /// News from a subagent, at any depth. Its parent has announced it with a [`SubagentUpdate`].
    Subagent {
        /// The subagent's session id.
        id: SessionId,
        /// What happened.
        update: SessionUpdate,
        /// When it was sent, as seen from the session that the subagent works for.
        origin: Origin,
        /// The notification's `_meta`.
        meta: Option<Meta>,
    },
    /// An update of the session or of a subagent as an agent of version 2 has sent it, for a client that
    /// [asks for those](super::Client::original_updates). What stands for it follows, if anything does.
    #[cfg(feature = "v2")]
    Original {
        /// The notification's params.
        notification: Box<acp_types::v2::UpdateSessionNotification>,
        /// When it was sent.
        origin: Origin,
    },
    /// The agent or a subagent waits for the user to fill in a form or visit a URL.
    Elicitation(Elicitation),
    /// What the user was sent to a URL for is done.
    ElicitationCompleted(CompleteElicitationNotification),
    /// A custom notification whose `sessionId` names the session or one of its subagents. A handler in
    /// the client's [`Extensions`](crate::Extensions) gets it too.
    Notification(CustomCall),
    /// The load that [`start_loading`](super::Connection::start_loading) began is over.
    Loaded(Result<()>),
    /// The login has changed. Only a [`Listener`](super::Listener) gets this.
    AuthStatus(AuthStatusUpdateNotification),
    /// Something that the agent sent could not be used, such as a log line on its stdout, a bad update
    /// or part of one, or one for a session that is not open. The error says what and why. Only a
    /// [`Listener`](super::Listener) gets this. Up to 64 wait for it, and the rest are counted.
    Dropped(Error),
    /// The link to the agent has gone down, or the connection has been resumed. Calls wait meanwhile, and
    /// nothing is lost. Only a [`Listener`](super::Listener) gets this.
    Link(LinkState),
}

impl Activity {
    #[inline]
    pub(super) fn new(event: SessionEvent, agent: &AgentHandle) -> Self {
        let question = |id| Question { agent: agent.clone(), id };
        match event {
            SessionEvent::Update { update, origin, meta } => {
                Self::Event(Event::Update { update, origin, meta })
            }
            SessionEvent::Permission(id, request) => {
                Self::Event(Event::Permission(PermissionRequest {
                    question: question(id),
                    request,
                }))
            }
            SessionEvent::TurnEnded(result) => Self::Event(Event::TurnEnded(result)),
            SessionEvent::SubagentUpdate(notification, origin) => {
                let SessionNotification { session_id: id, update, meta, .. } = *notification;
                Self::Subagent { id, update, origin, meta }
            }
            SessionEvent::Elicitation(id, request) => {
                Self::Elicitation(Elicitation { question: question(id), request })
            }
            SessionEvent::ElicitationCompleted(completion) => {
                Self::ElicitationCompleted(*completion)
            }
            #[cfg(feature = "v2")]
            SessionEvent::Original(notification, origin) => Self::Original { notification, origin },
            SessionEvent::Notification(call) => Self::Notification(call),
            SessionEvent::Loaded(result) => Self::Loaded(result),
            SessionEvent::AuthStatus(status) => Self::AuthStatus(*status),
            SessionEvent::Dropped(cause) => Self::Dropped(cause),
            SessionEvent::Link(state) => Self::Link(state),
        }
    }
}
