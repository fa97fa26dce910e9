//! The server's side: POST, GET and DELETE at `/acp`.

mod body;
mod connection;
mod connections;
mod cors;
mod ends;
mod initialize;
mod memory;
mod presence;
mod refusal;
mod requests;
mod stream;
mod streams;

use std::fmt;
use std::sync::Arc;

use acp_core::BoxFuture;
use acp_transport_ws::Refusal;
use acp_transport_ws::extend::{Host, HttpTransport};
use axum::body::Body;
use axum::extract::Request;
use axum::http::Method;
use axum::http::header::ALLOW;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use self::connections::Connections;
use self::cors::Cors;
use self::requests::Admitted;

/// Streamable HTTP, for [`Server::with_transport`](acp_transport_ws::Server::with_transport).
///
/// Every request is admitted, and a connection exists only for the principal that has made it. One whose
/// streams have had no reader for [`Limits::lease`](acp_core::Limits::lease) ends, unless its client has
/// agreed to resume it.
#[derive(Default)]
pub struct StreamableHttp {
    connections: Arc<Connections>,
}

impl StreamableHttp {
    /// The transport for one server.
    pub fn new() -> Self {
        Self::default()
    }

    async fn serve(&self, host: &Host, head: &Parts, body: &mut Body) -> Result<Response, Refusal> {
        let principal = host.admit(head).await?;
        let request = Admitted { host, connections: &self.connections, principal, head };
        let served = match head.method {
            Method::POST => request.post(body).await,
            Method::GET => request.get(),
            Method::DELETE => request.delete().await,
            _ => Ok(([(ALLOW, cors::METHODS)], host.refuse(refusal::BAD_METHOD)).into_response()),
        };
        served.inspect_err(|_| body::discard(std::mem::take(body)))
    }
}

impl HttpTransport for StreamableHttp {
    fn respond(self: Arc<Self>, host: Host, request: Request) -> BoxFuture<'static, Response> {
        Box::pin(async move {
            let (head, mut body) = request.into_parts();
            let cors = Cors::of(&host, &head);
            let mut response = match cors.as_ref().and_then(|cors| cors.preflight(&head)) {
                Some(preflight) => preflight,
                None => {
                    let served = self.serve(&host, &head, &mut body).await;
                    served.unwrap_or_else(|refusal| host.refuse(refusal))
                }
            };
            cors.into_iter().for_each(|cors| cors.allow(response.headers_mut()));
            response
        })
    }

    fn is_delivering(&self) -> bool {
        self.connections.any(presence::is_delivering)
    }
}

impl fmt::Debug for StreamableHttp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamableHttp").finish_non_exhaustive()
    }
}
