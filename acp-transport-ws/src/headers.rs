//! What both sides of the handshake read from HTTP headers.

use hyper::header::{HeaderMap, HeaderName};

/// The items of a header that is a list.
pub fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
}

/// Names a connection. It is no secret, and grants nothing.
#[cfg(any(feature = "server", feature = "extend"))]
pub const CONNECTION_ID: HeaderName = HeaderName::from_static("acp-connection-id");
/// Offers a resumable connection. Its value is the same in all of one connection's handshakes, and is no
/// secret, so that a load balancer can route by it.
pub const RESUMABLE: HeaderName = HeaderName::from_static("acp-resumable");
/// In an answer, agrees to that and gives the token. In a request, presents the token.
pub(crate) const RESUME: HeaderName = HeaderName::from_static("acp-resume");
/// In place of a token, tells the server's own refusal from that of something on the way to it.
pub(crate) const NOT_HERE: &str = "gone";
