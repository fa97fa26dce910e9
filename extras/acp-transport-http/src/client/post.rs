//! Posting one frame, and what becomes of one that is refused.

use std::io;
use std::time::Duration;

use acp_core::Error;
use acp_core::resumable::DialError;
use acp_core::rpc::{self, Head};
use acp_transport_ws::extend::Refused;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::header::HeaderValue;
use hyper::{Method, StatusCode};

use super::pool::root_cause;
use super::queue::{Kind, Post, Ticket};
use super::retries::{Retries, lost};
use super::shared::{Answer, Shared};
use crate::wire::POST_NUMBER;

/// A POST is given time to travel at this many bytes a second.
const SLOWEST: u64 = 10_000;

pub(super) enum Outcome {
    Accepted,
    /// A frame for the user: the server's answer, or one in its place.
    Answered(Bytes),
    /// A frame for the server, in place of an answer that it would not take.
    Replaced(String),
}

/// Fails when the connection does. Our own server knows a repeat by its ticket. To any other, a frame is
/// sent again only if it cannot have arrived.
pub(super) async fn post(shared: &Shared, post: Post, ticket: Ticket) -> io::Result<Outcome> {
    let mut retries = Retries::new(shared);
    loop {
        let mut request = shared.request(Method::POST, post.session.as_ref(), post.frame.clone());
        let mut patience = Duration::MAX;
        if shared.is_resumable {
            let number = HeaderValue::try_from(format!("{}.{}", ticket.slot, ticket.number));
            request.headers_mut().insert(POST_NUMBER, number.map_err(io::Error::other)?);
            let travel = Duration::from_secs(post.frame.len() as u64 / SLOWEST);
            patience = retries.patience().saturating_add(travel);
        }
        let failure = match shared.send(request, patience).await {
            Ok(answer) if answer.response.status() == StatusCode::ACCEPTED => {
                retries.note_answer();
                return Ok(Outcome::Accepted);
            }
            Ok(answer) if answer.response.status().is_success() && !shared.is_resumable => {
                let body = read_body(shared, answer).await?;
                let is_answer = Head::of_bytes(&body).is_some_and(|head| head.answered().is_some());
                return Ok(if is_answer { Outcome::Answered(body) } else { Outcome::Accepted });
            }
            Ok(mut answer) => {
                let refused = Refused::read(&mut answer.response).await;
                match refused.status.as_u16() {
                    401 | 403 => refused.into_dial_error(),
                    400 | 413 | 414 | 415 | 422 | 431 => return stand_in(shared, &post, refused),
                    _ if shared.is_resumable => refused.into_dial_error(),
                    404 | 410 => DialError::Final(io::Error::other(refused)),
                    _ => return stand_in(shared, &post, refused),
                }
            }
            Err(failure) if failure.may_have_arrived && !shared.is_resumable => {
                DialError::Final(failure.cause)
            }
            Err(failure) => DialError::Passing(failure.cause),
        };
        retries.pause(failure).await?;
    }
}

/// Sees to it that nobody waits for a frame that was refused.
pub(super) fn stand_in(shared: &Shared, post: &Post, refused: Refused) -> io::Result<Outcome> {
    let head = Head::of(&refused.text).filter(|head| head.is_failure && head.method.is_none());
    let (is_error, answered) = (head.is_some(), head.and_then(|head| head.id));
    let error = Error::other(&refused);
    Ok(match &post.kind {
        Kind::Request(id) if answered.as_ref() == Some(id) => {
            Outcome::Answered(refused.text.into())
        }
        Kind::Request(id) => Outcome::Answered(rpc::failure(id, &error).into()),
        Kind::Response(id) => Outcome::Replaced(rpc::failure(id, &error)),
        Kind::Other if is_error && answered.is_some() => Outcome::Answered(refused.text.into()),
        // On any other transport, too, a notification that is malformed is dropped.
        Kind::Other if refused.status == StatusCode::BAD_REQUEST => {
            tracing::warn!(%refused, "a frame was dropped");
            Outcome::Accepted
        }
        // It may have been a cancel, and nobody can be told that it is missing.
        Kind::Other => return Err(lost(shared, &io::Error::other(refused))),
    })
}

pub(super) async fn read_body(shared: &Shared, answer: Answer) -> io::Result<Bytes> {
    let body = Limited::new(answer.response.into_body(), shared.limits.frame_bytes).collect().await;
    Ok(body.map_err(|error| root_cause(&*error))?.to_bytes())
}
