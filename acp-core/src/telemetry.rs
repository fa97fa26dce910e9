//! What an operator sees: `tracing` events and, with the feature `metrics`, counters and histograms.
//!
//! Every label has a few fixed values, so no peer can make their number grow.

use acp_types::{PromptResponse, SessionId, StopReason};

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::runtime::Runtime;
use crate::store::StoreError;

pub(crate) fn turn_ended(session: &SessionId, ending: &Result<PromptResponse>) {
    let end = match ending.as_ref().map(|response| &response.stop_reason) {
        Ok(StopReason::EndTurn) => "end_turn",
        Ok(StopReason::Cancelled) => "cancelled",
        Ok(StopReason::MaxTokens) => "max_tokens",
        Ok(StopReason::MaxTurnRequests) => "max_turn_requests",
        Ok(StopReason::Refusal) => "refusal",
        Ok(_) => "other",
        Err(_) => "error",
    };
    let session = || quoted(session.as_str());
    match ending {
        Ok(_) => tracing::info!(session = %session(), end, "the turn has ended"),
        Err(error) => {
            let (code, cause) = (error.code(), error.to_wire().message);
            tracing::warn!(session = %session(), %code, ?cause, "the turn has failed");
        }
    }
    count("acp_turns_total", "end", end);
}

/// A request was answered with `error`. Only a limit's message is logged, since others may quote the peer.
pub(crate) fn refused(error: &Error) {
    let cause = match error.kind() {
        ErrorKind::Limit => "limit",
        ErrorKind::Busy => "busy",
        ErrorKind::AuthRequired => "login",
        ErrorKind::Refused | ErrorKind::Unsupported | ErrorKind::NotFound => "invalid",
        _ => return tracing::debug!(code = %error.code(), "a request has failed"),
    };
    match error.kind() {
        ErrorKind::Limit => tracing::warn!(cause, %error, "a request was refused"),
        _ => tracing::info!(cause, code = %error.code(), "a request was refused"),
    }
    count("acp_refusals_total", "cause", cause);
}

pub(crate) fn store_failed(error: &StoreError) {
    let kind = match error {
        // These are the store at work, and no fault of its.
        StoreError::Superseded | StoreError::Busy => return tracing::info!(%error),
        StoreError::Unavailable(_) => {
            tracing::warn!(%error);
            "unavailable"
        }
        StoreError::Failed(_) => {
            tracing::error!(%error);
            "failed"
        }
    };
    count("acp_store_failures_total", "kind", kind);
}

#[cfg(feature = "metrics")]
fn count(name: &'static str, label: &'static str, value: &'static str) {
    metrics::counter!(name, label => value).increment(1);
}

#[cfg(not(feature = "metrics"))]
fn count(_: &str, _: &str, _: &str) {}

/// Adds the time until the result is dropped to the histogram `name`.
#[cfg(feature = "metrics")]
pub(crate) fn stopwatch<'a>(name: &'static str, runtime: &'a dyn Runtime) -> impl Send + 'a {
    struct Stopwatch<'a>(&'static str, &'a dyn Runtime, std::time::Duration);

    impl Drop for Stopwatch<'_> {
        fn drop(&mut self) {
            metrics::histogram!(self.0).record(self.1.now().saturating_sub(self.2));
        }
    }
    Stopwatch(name, runtime, runtime.now())
}

#[cfg(not(feature = "metrics"))]
pub(crate) fn stopwatch<'a>(_: &'static str, _: &'a dyn Runtime) -> impl Send + 'a {}
