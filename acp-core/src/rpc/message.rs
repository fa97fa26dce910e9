//! A frame as a message, or the reason why it is none.

use std::borrow::Cow;
use std::fmt;

use acp_types::RequestId;
use serde::de::DeserializeOwned;

use super::encode::failure;
use super::tolerance;
use crate::error::{Error, ErrorKind, Result};

/// A JSON-RPC message that borrows from its frame.
#[derive(Debug)]
pub enum Message<'a> {
    /// A call that must be answered.
    Request {
        /// The id to answer with.
        id: RequestId,
        /// The method's name.
        method: Cow<'a, str>,
        /// The params, or `null` if there are none.
        params: Payload<'a>,
    },
    /// A call that must not be answered.
    Notification {
        /// The method's name.
        method: Cow<'a, str>,
        /// The params, or `null` if there are none.
        params: Payload<'a>,
    },
    /// The answer to a request.
    Response {
        /// The request's id.
        id: RequestId,
        /// The result, or the peer's error.
        result: Result<Payload<'a>>,
    },
}

/// The JSON text of params or of a result.
#[derive(Clone, Copy)]
pub struct Payload<'a>(&'a str);

/// A frame that is no valid message.
#[derive(Debug)]
pub struct Malformed {
    /// What is wrong with it.
    pub error: Error,
    /// What it was meant to be, as far as that can be read.
    pub subject: Subject,
}

/// What a [`Malformed`] frame was meant to be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// A request, to be answered with this id, which is null if it cannot be trusted.
    Request(RequestId),
    /// A response to this request, which fails. It is never answered.
    Response(RequestId),
    /// A response if this id is awaited, and otherwise a request. It has an id and nothing else.
    Either(RequestId),
    /// A notification or a blank line, which is dropped.
    Unanswerable,
    /// Text with no sign of JSON-RPC, such as a banner or a log line.
    Noise,
    /// Another protocol's framing, or a log line that quotes it.
    Foreign,
    /// Something that may have been the answer to any request.
    Unknown,
}

impl<'a> Payload<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// The text as the peer wrote it.
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// Deserializes it. A mismatch is -32602, with the path to the field.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        tolerance::parse(self.0).map_err(|error| {
            // The position would be one within the payload, which the peer cannot find.
            let message = error.to_string();
            Error::invalid_params(message.split(" at line ").next().unwrap_or_default())
        })
    }
}

impl fmt::Debug for Payload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0.len())
    }
}

impl Malformed {
    /// The error for a call of ours that this frame was, or may have been, the answer to. The fault
    /// is the answer's, so it must not read as a refusal of the call.
    pub(crate) fn lost_answer(&self) -> Error {
        let error = self.error.clone();
        if error.kind() == ErrorKind::Refused { error.into_plain() } else { error }
    }

    /// The response that the sender is owed, if it is owed one.
    pub fn refusal(&self) -> Option<String> {
        match &self.subject {
            Subject::Request(id) | Subject::Either(id) => Some(failure(id, &self.error)),
            Subject::Noise | Subject::Foreign | Subject::Unknown => {
                Some(failure(&RequestId::Null, &self.error))
            }
            Subject::Response(_) | Subject::Unanswerable => None,
        }
    }
}
