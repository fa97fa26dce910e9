//! A user's typed function, as one that takes a frame and gives a frame.

use std::sync::Arc;

use acp_types::{Notification, Request, RequestId, meter_lists};
use serde::de::DeserializeOwned;

use super::context::{Context, Next};
use super::shapes::Shape;
use crate::budget::Reservation;
use crate::error::{Error, Result};
use crate::rpc::{self, Message};
use crate::runtime::BoxFuture;
use crate::sync::guarded;

/// A request's answer, or the notification to pass on.
pub(super) type Outcome = Result<Option<String>>;

pub(super) struct Handler {
    pub(super) shape: Shape,
    pub(super) run: Box<dyn Fn(String, Context) -> BoxFuture<'static, Outcome> + Send + Sync>,
}

impl Handler {
    pub(super) fn for_requests<R, F>(
        handler: impl Fn(R, Next<R>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        R: Request,
        F: Future<Output = Result<R::Response>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        Self::new(Shape::of_request::<R>(), move |frame, context| {
            let handler = handler.clone();
            async move {
                let (request, origin) = decode(frame, R::METHOD, &context)?;
                let id = origin.id.clone();
                let response = handler(request, Next::new(context, origin)).await?;
                Ok(Some(rpc::response(&id, &response)))
            }
        })
    }

    pub(super) fn for_notifications<N, F>(
        handler: impl Fn(N, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        N: Notification,
        F: Future<Output = Result<Option<N>>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        Self::new(Shape::of_notification::<N>(), move |frame, context| {
            let handler = handler.clone();
            async move {
                let (notification, _origin) = decode(frame, N::METHOD, &context)?;
                let address = context.address.clone();
                let passed = handler(notification, context).await?;
                passed.map(|it| address.check(rpc::notification(N::METHOD, &it)?)).transpose()
            }
        })
    }

    fn new<F>(shape: Shape, run: impl Fn(String, Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        Self { shape, run: Box::new(move |frame, context| Box::pin(guarded(run(frame, context)))) }
    }
}

/// What is kept of a message while a handler has its params.
pub(super) struct Origin {
    /// Null for a notification.
    pub(super) id: RequestId,
    _lists: Reservation,
}

fn decode<T: DeserializeOwned>(
    frame: String,
    method: &'static str,
    context: &Context,
) -> Result<(T, Origin)> {
    let ((id, params), lists) = metered(context, || {
        let (message, decoded) =
            Message::parse_with(frame.as_bytes(), method).map_err(|it| it.error)?;
        let (id, params) = match message {
            Message::Request { id, params, .. } => (id, params),
            Message::Notification { params, .. } => (RequestId::Null, params),
            Message::Response { .. } => return Err(Error::other("a response has no params")),
        };
        Ok((id, decoded.map_or_else(|| params.parse(), Ok)?))
    })?;
    Ok((params, Origin { id, _lists: lists }))
}

/// Runs `decode`, and counts the lists that it makes. Those can take many times as much as their text, which
/// the machine has counted.
pub(super) fn metered<T>(
    context: &Context,
    decode: impl FnOnce() -> Result<T>,
) -> Result<(T, Reservation)> {
    let (limits, account) = (&context.host.limits, &context.host.account);
    let (decoded, bytes) = meter_lists(limits.request_bytes, decode);
    let bytes = bytes.ok_or_else(|| Error::limit("request_bytes", limits.request_bytes))?;
    // As with frames, small ones pass even when the budget is used up.
    let mut memory = account.empty();
    if bytes > limits.unsent_bytes {
        memory.grow(bytes)?;
    } else {
        memory.set(bytes);
    }
    Ok((decoded?, memory))
}
