//! Writes the messages that can be large. That needs no access to the machine.

use std::sync::{Arc, OnceLock};

use acp_types::{InitializeResponse, PromptRequest, ProtocolVersion, Request, SessionId};
use serde::Serialize;

use super::ids::CallbackId;
#[cfg(feature = "v2")]
use super::version2::{Fingerprint, write_request};
use crate::error::{Error, Result};
use crate::extensions::check_raw_name;
use crate::limits::Limits;
use crate::protocol::content::check_prompt;
use crate::rpc::{self, RequestIds};

/// Checks and serializes messages for the [machine that it came from](super::ClientMachine::encoder),
/// on any thread.
///
/// # Errors
///
/// Each method fails if its message cannot be serialized, or passes [`Limits::frame_bytes`].
#[derive(Clone, Debug)]
pub struct Encoder {
    pub(super) ids: RequestIds,
    pub(super) limits: Arc<Limits>,
    pub(super) hello: Arc<OnceLock<Arc<InitializeResponse>>>,
}

/// A prompt, for [`prompt`](super::ClientMachine::prompt).
#[derive(Debug)]
pub struct Prompt {
    pub(super) session: SessionId,
    pub(super) request: (i64, String),
    #[cfg(feature = "v2")]
    pub(super) start: Fingerprint,
    #[cfg(feature = "v2")]
    pub(super) has_key: bool,
}

/// A request of a custom method, for [`Command::Custom`](super::Command::Custom).
#[derive(Debug)]
pub struct CustomRequest(pub(super) (i64, String));

/// A notification of a custom method, for [`notify`](super::ClientMachine::notify).
#[derive(Debug)]
pub struct CustomNotification(pub(super) String);

/// The answer to a callback, for [`respond`](super::ClientMachine::respond).
#[derive(Debug)]
pub struct Response {
    pub(super) id: CallbackId,
    pub(super) frame: String,
}

impl Encoder {
    /// A prompt, which may hold only the kinds of content that the agent accepts.
    pub fn prompt(&self, prompt: PromptRequest) -> Result<Prompt> {
        check_prompt(&prompt.prompt, &self.hello()?.agent_capabilities.prompt_capabilities)?;
        if prompt.prompt.is_empty() && self.is_v2() {
            return Err(Error::invalid_params("prompt: must not be empty"));
        }
        Ok(Prompt {
            request: self.standard(&prompt)?,
            #[cfg(feature = "v2")]
            start: Fingerprint::of(&prompt.prompt),
            #[cfg(feature = "v2")]
            has_key: prompt.unknown.get("idempotencyKey").is_some(),
            session: prompt.session_id,
        })
    }

    /// A request of any name that the protocol does not reserve.
    pub fn request(&self, method: &str, params: &impl Serialize) -> Result<CustomRequest> {
        check_raw_name(method)?;
        self.ids.encode(method, params, &self.limits).map(CustomRequest)
    }

    /// A notification of any name that the protocol does not reserve.
    pub fn notification(
        &self,
        method: &str,
        params: &impl Serialize,
    ) -> Result<CustomNotification> {
        check_raw_name(method)?;
        let frame = rpc::notification(method, params)?;
        self.limits.check_frame(&frame)?;
        Ok(CustomNotification(frame))
    }

    pub(super) fn standard<R: Request>(&self, params: &R) -> Result<(i64, String)> {
        #[cfg(feature = "v2")]
        if self.is_v2()
            && let Some((method, params)) = write_request(R::METHOD, params)?
        {
            return self.ids.encode(method, &params, &self.limits);
        }
        self.ids.encode(R::METHOD, params, &self.limits)
    }

    pub(super) fn is_v2(&self) -> bool {
        cfg!(feature = "v2")
            && self.hello.get().is_some_and(|hello| hello.protocol_version != ProtocolVersion::V1)
    }

    pub(super) fn hello(&self) -> Result<&Arc<InitializeResponse>> {
        let too_soon = || Error::invalid_request("the agent has not answered `initialize`");
        self.hello.get().ok_or_else(too_soon)
    }
}

impl Response {
    /// Answers the callback `id` with the result that its method has.
    pub fn success(id: CallbackId, result: &impl Serialize) -> Self {
        Self { frame: rpc::response(&id.request, result), id }
    }

    /// Answers the callback `id` with `error`.
    pub fn failure(id: CallbackId, error: &Error) -> Self {
        Self { frame: rpc::failure(&id.request, error), id }
    }
}
