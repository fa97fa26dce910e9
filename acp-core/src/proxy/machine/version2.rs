//! All that a relay knows of protocol version 2.

use std::sync::LazyLock;

use acp_types::v2::{
    AgentCapabilities, IdleStateUpdate, IdleStopReason, StateUpdate, UpdateSessionNotification,
};
use acp_types::{Meta, Method, ProtocolVersion, RequestId, SessionId};
use memchr::memmem::Finder;
use serde::de::IgnoredAny;

use super::version::Version;
use super::work::Report;
use crate::error::Error;
use crate::extensions::session_of;
use crate::rpc::{self, Payload};

const STATE_UPDATE: &str = r#""state_update""#;
/// Spares nearly every update from being read.
static TAG: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(STATE_UPDATE));

/// A prompt is answered once its message is in the conversation, and state updates tell of the turn.
pub(super) struct Version2(AgentCapabilities);

impl Version2 {
    pub(super) fn new(hello: Payload<'_>) -> Self {
        Self(hello.member("capabilities").and_then(|it| it.parse().ok()).unwrap_or_default())
    }
}

impl Version for Version2 {
    fn number(&self) -> ProtocolVersion {
        ProtocolVersion::V2
    }

    fn serves(&self, method: Method) -> Option<bool> {
        Some(self.0.session.as_ref().is_some_and(|session| match method {
            Method::SessionResume => true,
            Method::SessionDelete => session.delete.is_some(),
            _ => false,
        }))
    }

    fn marks(&self) -> Option<&Meta> {
        self.0.meta.as_ref()
    }

    fn cancelled_prompt(&self, id: &RequestId) -> String {
        rpc::failure(id, &Error::request_cancelled())
    }

    fn promises_turn(&self, result: Payload<'_>) -> bool {
        result.member("messageId").is_some()
    }

    /// Only the members that matter are read, so that a fault in another cannot hide a turn's end.
    fn report_in(&self, params: Payload<'_>) -> Option<Report> {
        TAG.find(params.as_str().as_bytes())?;
        let update = params.member("update")?;
        update.member("sessionUpdate").filter(|tag| tag.as_str() == STATE_UPDATE)?;
        let background = update.member("background").and_then(|it| it.parse().ok());
        Some(Report {
            session: session_of(params)?,
            // The protocol forbids taking `unknown`, or a state of the future, for idle.
            has_turn: update.member("state")?.parse::<String>().ok()? != "idle",
            has_background: background.is_some_and(|list: Vec<IgnoredAny>| !list.is_empty()),
        })
    }

    fn failed_turn(&self, session: &SessionId, error: &Error) -> Option<String> {
        let idle = IdleStateUpdate::new().with_stop_reason(IdleStopReason::Error);
        let state = StateUpdate::from(idle.with_error(error.to_wire()));
        let update = UpdateSessionNotification::new(session, state);
        rpc::notification(Method::SessionUpdate.name(), &update).ok()
    }

    fn cancel_spares_subagents(&self) -> bool {
        true
    }

    fn withdraws_questions(&self) -> bool {
        true
    }
}
