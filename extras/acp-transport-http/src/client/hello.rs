//! The frames before there is a connection: nearly always just `initialize`.

use std::io;
use std::time::Duration;

use acp_core::rpc::Head;
use acp_core::types::Method as AcpMethod;
use acp_transport_ws::extend::{CONNECTION_ID, Refused};
use bytes::Bytes;
use hyper::{Method, StatusCode};

use super::post::{Outcome, read_body, stand_in};
use super::queue::{Kind, Post};
use super::shared::Shared;

/// Posts a frame that names no connection, and returns the answer if there is one. After that to
/// `initialize`, the connection exists. It has no deadline, since an agent may be slow to start.
pub(super) async fn greet(shared: &mut Shared, frame: Bytes) -> io::Result<Option<Bytes>> {
    let greeted = exchange(shared, frame).await;
    greeted.map_err(|cause| {
        let message = format!("cannot connect to {}: {cause}", shared.address());
        io::Error::new(io::ErrorKind::NotConnected, message)
    })
}

async fn exchange(shared: &mut Shared, frame: Bytes) -> io::Result<Option<Bytes>> {
    let request = shared.request(Method::POST, None, frame.clone());
    let mut answer = shared.send(request, Duration::MAX).await.map_err(|failure| failure.cause)?;
    if answer.response.status() != StatusCode::OK {
        let refused = Refused::read(&mut answer.response).await;
        let call = Head::of_bytes(&frame).and_then(|head| Some((head.method?, head.id)));
        let is_initialize = call.as_ref().is_some_and(|(it, _)| it == AcpMethod::Initialize.name());
        let is_rpc_error = Head::of(&refused.text).is_some_and(|head| head.id.is_some());
        // Only these say something of the frame. Anything else is about the server or the way to it.
        if !is_rpc_error && (is_initialize || refused.status != StatusCode::BAD_REQUEST) {
            return Err(io::Error::other(refused));
        }
        let kind = call.and_then(|(_, id)| id).map_or(Kind::Other, Kind::Request);
        return Ok(match stand_in(shared, &Post::new(frame, None, kind), refused)? {
            Outcome::Answered(answer) => Some(answer),
            Outcome::Accepted | Outcome::Replaced(_) => None,
        });
    }

    let headers = std::mem::take(answer.response.headers_mut());
    let body = read_body(shared, answer).await?;
    let head = Head::of_bytes(&body).filter(|head| head.id.is_some());
    let head =
        head.ok_or_else(|| io::Error::other("the answer is not one of ACP; check the URL"))?;
    if !head.is_failure && !headers.contains_key(CONNECTION_ID) {
        return Err(io::Error::other("the server's answer has no `Acp-Connection-Id`"));
    }
    shared.connect(&headers, head.member("protocolVersion").and_then(|it| it.parse().ok()));
    Ok(Some(body))
}
