//! The answers to requests that are not served.

use axum::http::header::{CONNECTION, SEC_WEBSOCKET_VERSION, UPGRADE, WWW_AUTHENTICATE};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::headers::{NOT_HERE, RESUME};

/// Why a request is not served. It is sent as the response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The HTTP status.
    pub status: StatusCode,
    /// A short explanation for a person.
    pub reason: &'static str,
}

const fn unavailable(reason: &'static str) -> Refusal {
    Refusal { status: StatusCode::SERVICE_UNAVAILABLE, reason }
}

pub(super) const FULL: Refusal = unavailable("the limit `connections` was reached");
pub(super) const STOPPING: Refusal = unavailable("the server is shutting down");
pub(super) const UNAVAILABLE: Refusal = unavailable("the server cannot admit anyone now");
/// There is no such connection. At a 404, unlike a 410, a load balancer can be told to try its other servers.
pub const GONE: Refusal = Refusal {
    status: StatusCode::NOT_FOUND,
    reason: "the server has restarted, has ended this connection or is another; connect again and \
             load the session",
};

/// What a 426 must say: the protocol to upgrade to, and the version that is spoken.
const UPGRADE_OFFER: [(HeaderName, &str); 3] =
    [(CONNECTION, "upgrade"), (UPGRADE, "websocket"), (SEC_WEBSOCKET_VERSION, "13")];

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let offer = (self.status == StatusCode::UPGRADE_REQUIRED).then_some(UPGRADE_OFFER);
        let mark = (self == GONE).then_some([(RESUME, NOT_HERE)]);
        (self.status, challenge, offer, mark, self.reason).into_response()
    }
}
