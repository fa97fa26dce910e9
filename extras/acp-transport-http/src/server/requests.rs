//! What each method does.

use std::sync::Arc;
use std::time::Duration;

use acp_core::agent::Principal;
use acp_core::rpc::Head;
use acp_transport_ws::Refusal;
use acp_transport_ws::extend::{CONNECTION_ID, GONE, Host};
use axum::body::Body;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::time::timeout;

use super::connection::{Connection, PostNumber};
use super::connections::Connections;
use super::ends::Events;
use super::{body, refusal};
use crate::wire::{
    EVENT_STREAM, JSON, LAST_EVENT_ID, POST_NUMBER, POST_SLOTS, SESSION_ID, StreamKey, lists_type,
};

/// How long a DELETE waits for its connection to end, so that its client finds the place free again.
const ENDING: Duration = Duration::from_secs(1);

/// These keep caches and proxies from holding events back. The last is for nginx.
const STREAM_HEADERS: [(HeaderName, &str); 3] = [
    (CONTENT_TYPE, EVENT_STREAM),
    (CACHE_CONTROL, "no-store, no-transform"),
    (HeaderName::from_static("x-accel-buffering"), "no"),
];

pub(super) struct Admitted<'a> {
    pub(super) host: &'a Host,
    pub(super) connections: &'a Arc<Connections>,
    pub(super) principal: Principal,
    pub(super) head: &'a Parts,
}

impl Admitted<'_> {
    /// A message needs no `Acp-Session-Id`, since the service finds its session in the message.
    pub(super) async fn post(self, body: &mut Body) -> Result<Response, Refusal> {
        if !lists_type(&self.head.headers, CONTENT_TYPE, JSON) {
            return Err(refusal::NOT_JSON);
        }
        if !self.head.headers.contains_key(CONNECTION_ID) {
            return Box::pin(self.initialize(body)).await;
        }
        let connection = self.connection()?;
        let (limits, account) = (&connection.limits, &connection.arriving);
        let _counted =
            account.reserve(body::request_cost(body)).map_err(|_| refusal::TOO_MANY_POSTS)?;
        let posted = body::read(body, limits, account, || connection.hear()).await?;
        if connection.is_resumable
            && let Some(count) = self.last_event()?
        {
            connection.acknowledge(&self.stream()?, count)?;
        } else if Head::is_object(&posted.frame) {
            connection.deliver(posted, self.post_number()?).await?;
        } else {
            return posted.fault().ok_or(refusal::NO_MESSAGE);
        }
        Ok(accepted())
    }

    pub(super) fn get(self) -> Result<Response, Refusal> {
        if !lists_type(&self.head.headers, ACCEPT, EVENT_STREAM) {
            return Err(refusal::NO_EVENTS);
        }
        let carrier = self.head.extensions.get().cloned();
        let events = Events::open(self.connection()?, self.stream()?, self.last_event()?, carrier)?;
        Ok((STREAM_HEADERS, Body::from_stream(events)).into_response())
    }

    pub(super) async fn delete(self) -> Result<Response, Refusal> {
        let connection = self.connection()?;
        connection.check_there()?;
        connection.abandon(None);
        timeout(ENDING, connection.standing.ended()).await.ok();
        Ok(accepted())
    }

    fn connection(&self) -> Result<Arc<Connection>, Refusal> {
        let id = self.head.headers.get(CONNECTION_ID).ok_or(refusal::NO_CONNECTION_ID)?;
        self.connections.find(id, &self.principal).ok_or(GONE)
    }

    fn stream(&self) -> Result<StreamKey, Refusal> {
        self.header(SESSION_ID, refusal::BAD_SESSION_ID, |id| Some(id.into()))
    }

    fn last_event(&self) -> Result<Option<u64>, Refusal> {
        self.header(LAST_EVENT_ID, refusal::BAD_EVENT_ID, |id| id.parse().ok())
    }

    fn post_number(&self) -> Result<Option<PostNumber>, Refusal> {
        self.header(POST_NUMBER, refusal::BAD_POST_NUMBER, |text| {
            let (slot, number) = text.split_once('.')?;
            let slot = slot.parse().ok().filter(|slot| *slot < POST_SLOTS)?;
            Some(PostNumber { slot, number: number.parse().ok()? })
        })
    }

    /// An empty header is as good as none.
    fn header<T>(
        &self,
        name: HeaderName,
        refusal: Refusal,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        let value = self.head.headers.get(name).map(HeaderValue::as_bytes);
        let value = value.filter(|value| !value.is_empty());
        value.map(|value| str::from_utf8(value).ok().and_then(parse).ok_or(refusal)).transpose()
    }
}

fn accepted() -> Response {
    StatusCode::ACCEPTED.into_response()
}
