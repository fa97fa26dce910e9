//! Lets the web pages of listed origins read our responses. No other page is told anything.

use acp_transport_ws::extend::Host;
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ORIGIN, VARY,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};

pub(super) const METHODS: &str = "GET, POST, DELETE";

/// A listed origin that a request has come from.
pub(super) struct Cors(HeaderValue);

impl Cors {
    pub(super) fn of(host: &Host, request: &Parts) -> Option<Self> {
        request.headers.get(ORIGIN).filter(|origin| host.allows_origin(origin)).cloned().map(Self)
    }

    /// The answer, if `request` is a browser's question ahead of a real one. That never has a key.
    pub(super) fn preflight(&self, request: &Parts) -> Option<Response> {
        (request.method == Method::OPTIONS).then(|| {
            // An authenticator may look at any header.
            let wanted = request.headers.get(ACCESS_CONTROL_REQUEST_HEADERS).cloned();
            let headers = wanted.map(|wanted| [(ACCESS_CONTROL_ALLOW_HEADERS, wanted)]);
            let rest = [(ACCESS_CONTROL_ALLOW_METHODS, METHODS), (ACCESS_CONTROL_MAX_AGE, "600")];
            (StatusCode::NO_CONTENT, headers, rest, ()).into_response()
        })
    }

    pub(super) fn allow(self, response: &mut HeaderMap) {
        let exposed = "Acp-Connection-Id, Acp-Resumable, Acp-Resume";
        response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, self.0);
        // A client must send a load balancer's cookies back.
        response.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        response.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
        response.append(VARY, HeaderValue::from_static("Origin"));
    }
}
