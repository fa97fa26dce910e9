//! Which transport a request is for.

use acp_core::BoxFuture;
use axum::extract::Request;
use axum::http::header::{ALLOW, UPGRADE};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};

use super::host::Host;
use super::refusal;
use crate::headers::tokens;

impl Host {
    /// Answers a request for `/acp`.
    pub(super) fn respond(self, request: Request) -> BoxFuture<'static, Response> {
        let wants_websocket = request.method() == Method::GET
            && tokens(request.headers(), UPGRADE).any(|it| it.eq_ignore_ascii_case("websocket"));
        match self.0.other_transport.clone() {
            Some(other) if !wants_websocket => other.respond(self, request),
            _ => Box::pin(async move {
                let upgraded = self.clone().upgrade(request.into_parts().0).await;
                upgraded.unwrap_or_else(|refusal| self.refuse(refusal))
            }),
        }
    }

    /// Answers any request to our own listener. Two paths need no router, which would cost a small
    /// request a good part of its time.
    pub(super) fn respond_to_any(&self, request: Request) -> BoxFuture<'static, Response> {
        let is_get = matches!(*request.method(), Method::GET | Method::HEAD);
        let response = match request.uri().path() {
            "/acp" if is_get || self.0.other_transport.is_some() => {
                return self.clone().respond(request);
            }
            "/health" if is_get => {
                self.0.is_accepting().then_some("ok").ok_or(refusal::STOPPING).into_response()
            }
            "/acp" | "/health" => {
                (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "GET,HEAD")]).into_response()
            }
            _ => (StatusCode::NOT_FOUND, "ACP is served at /acp").into_response(),
        };
        Box::pin(std::future::ready(response))
    }
}
