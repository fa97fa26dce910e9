//! Decodes a frame for a machine. That needs no lock, which matters since a frame can be large.

use acp_types::{CancelRequestNotification, Direction, Json, Method, RequestId, meter_lists};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use simdutf8::basic::from_utf8;

use super::message::{Malformed, Message, Payload};
use crate::error::{Error, Result, quoted};
use crate::limits::Limits;

/// A frame, as the side that receives the calls `C` understands it. Each `bytes` is about the memory
/// that the decoded value holds.
#[derive(Debug)]
pub(crate) enum Input<C> {
    /// A request whose params are bad still takes its turn, since another refusal may come first.
    Request {
        id: RequestId,
        method: Option<Method>,
        bytes: usize,
        call: Result<C>,
    },
    Notification {
        bytes: usize,
        call: C,
    },
    CustomNotification {
        bytes: usize,
        call: CustomCall,
    },
    CancelRequest(RequestId),
    Response {
        id: RequestId,
        result: Result<Reply>,
    },
    Malformed(Malformed),
    /// A notification that is bad, or is the other side's. Nothing is sent back for it (GAP-12).
    BadNotification(Error),
}

/// A request or a notification of a method that the protocol does not define.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CustomCall {
    /// The method's name.
    pub method: String,
    /// The params, or `null` if there are none.
    pub params: Json,
}

/// The result of a request, still as text, so that whoever waits for it does the parsing.
#[derive(Clone, Debug)]
pub struct Reply(Bytes);

impl Reply {
    /// The result of a call that succeeded without the peer having anything to say.
    pub(crate) fn null() -> Self {
        Self(Bytes::from_static(b"null"))
    }

    /// A result that stands in for the peer's.
    pub(crate) fn of(result: &impl serde::Serialize) -> Result<Self> {
        Ok(Self(super::to_json(result)?.into()))
    }

    /// Deserializes it.
    ///
    /// # Errors
    ///
    /// If the peer's answer is not a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Self::parse_text(Payload::new(from_utf8(&self.0).map_err(Error::from_source)?))
    }

    pub(crate) fn parse_text<T: DeserializeOwned>(result: Payload<'_>) -> Result<T> {
        result
            .parse()
            .map_err(|error| Error::other(format_args!("the peer's answer is malformed: {error}")))
    }
}

/// The requests and notifications that one side receives.
pub(crate) trait Decode: From<CustomCall> + From<Self::Frequent> {
    /// Which methods of the table those are.
    const DIRECTION: Direction;
    /// The method that most frames have. Its params are decoded in one pass with the envelope.
    const FREQUENT: Method;
    type Frequent: DeserializeOwned;

    fn decode(method: Method, params: Payload<'_>) -> Result<Self>;
}

#[cfg(feature = "v2")]
impl<C> Input<C> {
    pub(crate) fn map<D>(self, convert: impl FnOnce(C) -> D) -> Input<D> {
        match self {
            Self::Request { id, method, bytes, call } => {
                Input::Request { id, method, bytes, call: call.map(convert) }
            }
            Self::Notification { bytes, call } => {
                Input::Notification { bytes, call: convert(call) }
            }
            Self::CustomNotification { bytes, call } => Input::CustomNotification { bytes, call },
            Self::CancelRequest(id) => Input::CancelRequest(id),
            Self::Response { id, result } => Input::Response { id, result },
            Self::Malformed(malformed) => Input::Malformed(malformed),
            Self::BadNotification(error) => Input::BadNotification(error),
        }
    }
}

impl<C: Decode> Input<C> {
    pub(crate) fn decode(frame: &Bytes, limits: &Limits) -> Self {
        let limit = limits.request_bytes;
        let (mut input, list_bytes) = meter_lists(limit, || Self::decode_unmetered(frame));
        match (&mut input, list_bytes) {
            (Self::Request { bytes, .. } | Self::Notification { bytes, .. }, Some(more)) => {
                *bytes += more;
            }
            (Self::Request { call, .. }, None) => *call = Err(Error::limit("request_bytes", limit)),
            _ => {}
        }
        input
    }

    fn decode_unmetered(frame: &Bytes) -> Self {
        let (message, decoded) = match Message::parse_with::<C::Frequent>(frame, C::FREQUENT.name())
        {
            Ok(parsed) => parsed,
            Err(malformed) => return Self::Malformed(malformed),
        };
        let decode = |method, params| {
            decoded.map_or_else(|| C::decode(method, params), |params| Ok(params.into()))
        };
        let custom = |method: &str, params: Payload<'_>| {
            params.parse().map(|params| CustomCall { method: method.to_owned(), params })
        };
        let bytes = frame.len();
        match message {
            Message::Request { id, method, params } => {
                tracing::debug!(method = %quoted(&method), %id, bytes, "request");
                let standard = Method::from_name(&method);
                let call = match standard {
                    None => custom(&method, params).map(C::from),
                    Some(known) if !known.is_request() => Err(Error::invalid_request(format!(
                        "{known} is a notification and takes no id"
                    ))),
                    Some(known) if known.direction() == C::DIRECTION => decode(known, params),
                    Some(_) => Err(Error::method_not_found(&method)),
                };
                Self::Request { id, method: standard, bytes, call }
            }
            Message::Notification { method, params } => {
                tracing::trace!(method = %quoted(&method), bytes, "notification");
                let input = match Method::from_name(&method) {
                    None => {
                        custom(&method, params).map(|call| Self::CustomNotification { bytes, call })
                    }
                    Some(Method::CancelRequest) => {
                        params.parse().map(|cancel: CancelRequestNotification| {
                            Self::CancelRequest(cancel.request_id)
                        })
                    }
                    Some(known) if !known.is_request() && known.direction() == C::DIRECTION => {
                        decode(known, params).map(|call| Self::Notification { bytes, call })
                    }
                    Some(_) => Err(Error::method_not_found(&method)),
                };
                input.unwrap_or_else(|error| {
                    let method = quoted(&method);
                    tracing::warn!(%method, %error, "dropped a notification");
                    let words = format_args!("the notification {method}: {}", error.message());
                    Self::BadNotification(Error::other(words))
                })
            }
            Message::Response { id, result } => {
                tracing::debug!(%id, bytes, failed = result.is_err(), "response");
                let result =
                    result.map(|payload| Reply(frame.slice_ref(payload.as_str().as_bytes())));
                Self::Response { id, result }
            }
        }
    }
}
