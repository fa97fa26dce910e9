//! What a client can ask of an agent, other than to open a session or to run a prompt.

#[cfg(feature = "v2")]
use acp_types::v2::{CancelTerminalRequest, CancelToolCallRequest};
use acp_types::*;

use super::encode::CustomRequest;
use super::ids::{SessionKey, TurnId};

/// Something to [ask](super::ClientMachine::call) of the agent.
#[derive(Debug)]
#[non_exhaustive]
pub enum Command {
    /// Log in by one of the methods that the agent offers.
    Authenticate(AuthMethodId),
    /// Forget the login.
    Logout,
    /// One page of the agent's sessions, answered with a [`ListSessionsResponse`].
    ListSessions(ListSessionsRequest),
    /// Remove a session from the agent's history. If it is open, it ends.
    DeleteSession(SessionId),
    /// Switch to one of a session's modes. The change also appears in its stream.
    SetMode(SessionKey, SessionModeId),
    /// Set an option to a value that it offers. The new options also appear in the stream.
    SetConfig(SessionKey, SessionConfigId, SessionConfigValue),
    /// Cancel a session's turn and close it. An agent that cannot close is only told to cancel.
    Close(SessionKey),
    /// Add a message to a turn that is still running. Answered with a [`SteeringResponse`].
    Steer(TurnId, Vec<ContentBlock>),
    /// Send a request as it is, `_meta` included.
    Whole(WholeRequest),
    /// Call a custom method.
    Custom(CustomRequest),
}

impl Command {
    pub(in crate::client) fn is_close(&self) -> bool {
        matches!(self, Self::Close(_) | Self::Whole(WholeRequest::Close(_)))
    }
}

macro_rules! whole_requests {
    ($($(#[$only:meta])? $variant:ident($request:ident),)*) => {
        /// The requests that can be sent whole. Each converts into this.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum WholeRequest {
            $($(#[$only])? #[doc = concat!("[`", stringify!($request), "`].")] $variant($request),)*
        }

        $($(#[$only])? impl From<$request> for WholeRequest {
            fn from(request: $request) -> Self {
                Self::$variant(request)
            }
        })*
    };
}

whole_requests! {
    Authenticate(AuthenticateRequest),
    Logout(LogoutRequest),
    AuthStatus(AuthStatusRequest),
    ListSessions(ListSessionsRequest),
    DeleteSession(DeleteSessionRequest),
    SetTitle(SetSessionTitleRequest),
    SetMode(SetSessionModeRequest),
    SetConfig(SetSessionConfigOptionRequest),
    SetModel(SetSessionModelRequest),
    Steer(SteeringRequest),
    Close(CloseSessionRequest),
    #[cfg(feature = "v2")]
    CancelToolCall(CancelToolCallRequest),
    #[cfg(feature = "v2")]
    CancelTerminal(CancelTerminalRequest),
}
