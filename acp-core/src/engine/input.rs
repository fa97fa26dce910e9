//! Decodes a frame for a machine. This happens outside the lock, since a frame can be large.

use acp_types::{CancelRequestNotification, Direction, Method, RequestId};
use bytes::Bytes;
use futures_channel::oneshot;
use serde::de::DeserializeOwned;

use crate::error::quoted;
use crate::extensions::Custom;
use crate::rpc::{Malformed, Message, Payload};
use crate::{Error, Extensions, Result};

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
        call: Custom,
    },
    CancelRequest(RequestId),
    Response {
        id: RequestId,
        result: Result<Reply>,
    },
    Malformed(Malformed),
}

/// A result, still as text, so that the task that waits for it does the parsing.
#[derive(Debug)]
pub(crate) struct Reply(Bytes);

pub(crate) type ReplySender = oneshot::Sender<Result<Reply>>;

impl Reply {
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = Payload::new(str::from_utf8(&self.0).map_err(Error::other)?).parse();
        parsed
            .map_err(|error| Error::other(format_args!("the peer's answer is malformed: {error}")))
    }
}

/// The requests and notifications that one side receives.
pub(crate) trait Decode: From<Custom> + From<Self::Frequent> {
    /// Which methods of the table those are.
    const DIRECTION: Direction;
    /// The method that most frames have, and its params.
    const FREQUENT: Method;
    type Frequent: DeserializeOwned;

    fn decode(method: Method, params: Payload<'_>) -> Result<Self>;
}

impl<C: Decode> Input<C> {
    /// Returns nothing for a notification that is unknown or bad (GAP-12).
    pub(crate) fn decode<P: Send + 'static>(
        frame: &Bytes,
        extensions: &Extensions<P>,
    ) -> Option<Self> {
        let (message, decoded) = match Message::parse_with::<C::Frequent>(frame, C::FREQUENT.name())
        {
            Ok(parsed) => parsed,
            Err(malformed) => return Some(Self::Malformed(malformed)),
        };
        let decode = |method, params| {
            decoded.map_or_else(|| C::decode(method, params), |params| Ok(params.into()))
        };
        let bytes = frame.len();
        match message {
            Message::Request { id, method, params } => {
                tracing::debug!(method = %quoted(&method), %id, bytes, "request");
                let standard = Method::from_name(&method);
                let call = match standard {
                    None => extensions.decode(&method, params, true).map(C::from),
                    Some(known) if !known.is_request() => Err(Error::invalid_request(format!(
                        "{known} is a notification and takes no id"
                    ))),
                    Some(known) if known.direction() == C::DIRECTION => decode(known, params),
                    Some(_) => Err(Error::method_not_found(&method)),
                };
                Some(Self::Request { id, method: standard, bytes, call })
            }
            Message::Notification { method, params } => {
                tracing::trace!(method = %quoted(&method), bytes, "notification");
                let input = match Method::from_name(&method) {
                    None => extensions
                        .decode(&method, params, false)
                        .map(|call| Self::CustomNotification { bytes, call }),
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
                input.inspect_err(|error| tracing::warn!(method = %quoted(&method), %error, "dropped a notification")).ok()
            }
            Message::Response { id, result } => {
                tracing::debug!(%id, bytes, failed = result.is_err(), "response");
                let result =
                    result.map(|payload| Reply(frame.slice_ref(payload.as_str().as_bytes())));
                Some(Self::Response { id, result })
            }
        }
    }
}
