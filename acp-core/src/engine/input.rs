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

impl<C: From<Custom>> Input<C> {
    /// `decode` reads the params of the methods that the table says travel in `direction`. Returns
    /// nothing for a notification that is unknown or bad (GAP-12).
    pub(crate) fn decode<P: Send + 'static>(
        frame: &Bytes,
        direction: Direction,
        decode: fn(Method, Payload<'_>) -> Result<C>,
        extensions: &Extensions<P>,
    ) -> Option<Self> {
        let bytes = frame.len();
        match Message::parse(frame) {
            Ok(Message::Request { id, method, params }) => {
                tracing::debug!(method = %quoted(&method), %id, bytes, "request");
                let standard = Method::from_name(&method);
                let call = match standard {
                    None => extensions.decode(&method, params, true).map(C::from),
                    Some(known) if !known.is_request() => Err(Error::invalid_request(format!(
                        "{known} is a notification and takes no id"
                    ))),
                    Some(known) if known.direction() == direction => decode(known, params),
                    Some(_) => Err(Error::method_not_found(&method)),
                };
                Some(Self::Request { id, method: standard, bytes, call })
            }
            Ok(Message::Notification { method, params }) => {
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
                    Some(known) if !known.is_request() && known.direction() == direction => {
                        decode(known, params).map(|call| Self::Notification { bytes, call })
                    }
                    Some(_) => Err(Error::method_not_found(&method)),
                };
                input.inspect_err(|error| tracing::warn!(method = %quoted(&method), %error, "dropped a notification")).ok()
            }
            Ok(Message::Response { id, result }) => {
                tracing::debug!(%id, bytes, failed = result.is_err(), "response");
                let result =
                    result.map(|payload| Reply(frame.slice_ref(payload.as_str().as_bytes())));
                Some(Self::Response { id, result })
            }
            Err(malformed) => Some(Self::Malformed(malformed)),
        }
    }
}
