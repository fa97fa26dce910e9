//! What a relay must know of the protocol version that its peers have agreed on.

use acp_types::{
    AgentCapabilities, InitializeResponse, Meta, Method, PromptResponse, ProtocolVersion,
    RequestId, SessionId, StopReason,
};

use super::work::Report;
use crate::error::{Error, Result};
use crate::protocol::capabilities;
#[cfg(feature = "v2")]
use crate::protocol::v2::hello::Outline;
use crate::rpc::{self, Payload};

/// The agent's answer to `initialize`, and the ways in which its version differs from others.
pub(super) trait Version: Send {
    fn number(&self) -> ProtocolVersion;

    /// Whether the agent serves a method that takes a session over. `None` if it has not said.
    fn serves(&self, method: Method) -> Option<bool>;

    /// The `_meta` of the agent's capabilities.
    fn marks(&self) -> Option<&Meta>;

    /// The answer to a prompt that was cancelled before the agent had it.
    fn cancelled_prompt(&self, id: &RequestId) -> String;

    /// Whether a prompt with this result has its turn still ahead of it.
    fn promises_turn(&self, _result: Payload<'_>) -> bool {
        false
    }

    /// What the params of a `session/update` say of the work in their session.
    fn report_in(&self, _params: Payload<'_>) -> Option<Report> {
        None
    }

    /// The frame that ends a turn which no prompt waits for.
    fn failed_turn(&self, _session: &SessionId, _error: &Error) -> Option<String> {
        None
    }

    /// Whether a session's cancel leaves alone the subagents that work on after its turn.
    fn cancel_spares_subagents(&self) -> bool {
        false
    }

    /// Whether a client keeps a question open, past the end of a turn, until it is withdrawn.
    fn withdraws_questions(&self) -> bool {
        false
    }
}

/// The member of `initialize`, and of its result, that names a version.
pub(super) const MEMBER: &str = "protocolVersion";

/// The version of the result of `initialize`. The request only names the client's latest.
///
/// Fails for one that this build cannot follow, since no turn in it would be cancelled or waited for.
pub(super) fn agreed(hello: Payload<'_>) -> Result<Box<dyn Version>> {
    let first = || Version1(hello.parse().ok().map(|it: InitializeResponse| it.agent_capabilities));
    match hello.member(MEMBER).and_then(|it| it.parse::<ProtocolVersion>().ok()) {
        #[cfg(feature = "v2")]
        Some(ProtocolVersion::V2) => Ok(match hello.parse().is_ok_and(|it: Outline| it.is_v2()) {
            true => Box::new(super::version2::Version2::new(hello)),
            false => Box::new(first()),
        }),
        Some(version) if version > ProtocolVersion::V1 => Err(Error::other(format_args!(
            "the agent has chosen protocol version {version}, which this proxy was built without; \
             ask for an earlier one"
        ))),
        _ => Ok(Box::new(first())),
    }
}

/// A turn lasts as long as its prompt is unanswered. This also stands for an agent that has not
/// answered `initialize` yet.
#[derive(Default)]
pub(super) struct Version1(Option<AgentCapabilities>);

impl Version for Version1 {
    fn number(&self) -> ProtocolVersion {
        ProtocolVersion::V1
    }

    fn serves(&self, method: Method) -> Option<bool> {
        Some(capabilities::agent_lacks(method, self.0.as_ref()?).is_none())
    }

    fn marks(&self) -> Option<&Meta> {
        self.0.as_ref()?.meta.as_ref()
    }

    fn cancelled_prompt(&self, id: &RequestId) -> String {
        rpc::response(id, &PromptResponse::new(StopReason::Cancelled))
    }
}
