//! Reading a POST's body within the limits.

use std::time::Duration;

use acp_core::rpc::Message;
use acp_core::{Account, Limits};
use acp_transport_ws::Refusal;
use acp_transport_ws::extend::Arriving;
use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};

use super::refusal;
use crate::wire::JSON;

/// A body up to this size counts [with its request](request_cost), and is not copied if it comes in one piece.
const SMALL_BYTES: usize = 32 << 10;
/// About what the HTTP server holds for a request.
const REQUEST_BYTES: usize = 16 << 10;
/// How long the rest of a refused body is read.
const LINGER: Duration = Duration::from_secs(30);

pub(super) struct Posted {
    pub(super) frame: Bytes,
    /// Counts a large one until the service has taken it.
    _memory: Option<Box<Arriving>>,
}

/// What a POST counts until it has been served. A client can have thousands under way on one socket.
pub(super) fn request_cost(body: &Body) -> usize {
    let length = body.size_hint().upper().and_then(|length| usize::try_from(length).ok());
    REQUEST_BYTES + length.map_or(SMALL_BYTES, |length| length.min(SMALL_BYTES))
}

/// Calls `on_progress` for each piece of a body that comes in several.
pub(super) async fn read(
    body: &mut Body,
    limits: &Limits,
    account: &Account,
    on_progress: impl Fn(),
) -> Result<Posted, Refusal> {
    let fits = |length: u64| usize::try_from(length).ok().filter(|it| *it <= limits.frame_bytes);
    fits(body.size_hint().lower()).ok_or(refusal::TOO_LARGE)?;
    let most = body.size_hint().upper().and_then(fits).unwrap_or(limits.frame_bytes);
    let (mut arriving, mut length) = (None::<Box<Arriving>>, 0);
    while let Some(frame) =
        timeout(limits.lease, body.frame()).await.map_err(|_| refusal::SLOW_BODY)?
    {
        let Ok(piece) = frame.map_err(|_| refusal::BROKEN_BODY)?.into_data() else { continue };
        length += piece.len();
        if length > most {
            return Err(refusal::TOO_LARGE);
        }
        if arriving.is_none() && length <= SMALL_BYTES && body.is_end_stream() {
            return Ok(Posted { frame: piece, _memory: None });
        }
        let (arriving, now) = (arriving.get_or_insert_default(), Instant::now().into_std());
        if !arriving.append(&piece, most, Some(account))
            || arriving.is_in_the_way(now, limits.lease, limits.frame_bytes, account)
        {
            return Err(refusal::NO_ROOM);
        }
        on_progress();
    }
    let frame = arriving.as_mut().map(|arriving| arriving.finish()).unwrap_or_default();
    Ok(Posted { frame, _memory: arriving })
}

/// A socket that is closed with input unread is reset, and its client may then never see the refusal.
pub(super) fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

impl Posted {
    /// A 400 with the JSON-RPC error, if this is no message and its sender is owed one.
    pub(super) fn fault(&self) -> Option<Response> {
        let error = Message::parse(&self.frame).err()?.refusal()?;
        Some((StatusCode::BAD_REQUEST, [(CONTENT_TYPE, JSON)], error).into_response())
    }
}
