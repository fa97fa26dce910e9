//! What went wrong with a server, in words for a person or a model.

use std::fmt;
use std::time::Duration;

use acp_core::types::McpError;
use rmcp::model::ErrorData;
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::DynamicTransportError;

use crate::transport::codec;
use crate::transport::http::HttpError;

/// Its words may quote a secret.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The answer is an error, or cannot be read.
    Answered(ErrorData),
    /// The connection has ended.
    Ended,
    /// The server speaks only these revisions of MCP, and rmcp none of them.
    Revisions(String),
    Other(String),
}

impl Fault {
    pub(crate) fn other(cause: impl fmt::Display) -> Self {
        Self::Other(cause.to_string())
    }

    pub(crate) fn late_start(time: Duration) -> Self {
        Self::Other(format!("it did not start within {time:?}"))
    }

    pub(crate) fn silence(time: Duration) -> Self {
        Self::Other(format!("it sent no answer and no progress for {time:?}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answered(ErrorData { message, data: Some(data), .. }) => {
                write!(f, "{message} ({data})")
            }
            Self::Answered(error) => f.write_str(&error.message),
            Self::Ended => f.write_str("the connection ended without an answer"),
            Self::Revisions(theirs) => {
                write!(f, "it speaks only unknown revisions of MCP: {theirs}")
            }
            Self::Other(words) => f.write_str(words),
        }
    }
}

impl From<McpError> for Fault {
    fn from(error: McpError) -> Self {
        Self::Answered(codec::error_data(error.code, &error.message, error.data.as_ref()))
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Answered(error),
            ServiceError::TransportClosed => Self::Ended,
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::Timeout { timeout } => Self::silence(timeout),
            other => Self::other(other),
        }
    }
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => Self::Answered(error),
            ClientInitializeError::ConnectionClosed(_) => Self::Ended,
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
                let revisions: Vec<_> = server_supported.iter().map(|it| it.as_str()).collect();
                Self::Revisions(revisions.join(", "))
            }
            other => Self::other(other),
        }
    }
}

impl From<DynamicTransportError> for Fault {
    fn from(failure: DynamicTransportError) -> Self {
        match failure.error.downcast_ref() {
            Some(HttpError::Client(cause)) => Self::other(cause),
            Some(cause) => Self::other(cause),
            // A write to a pipe fails only when the server has let go of it.
            None => Self::Ended,
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(cause: serde_json::Error) -> Self {
        Self::Other(format!("its result cannot be used: {cause}"))
    }
}
