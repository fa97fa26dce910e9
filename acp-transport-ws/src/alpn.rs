//! Which versions of HTTP a TLS handshake offers.

const HTTP_1: &[u8] = b"http/1.1";
const HTTP_2: &[u8] = b"h2";

/// Adjusts a configuration's list of `protocols`. A WebSocket needs HTTP/1.1. A list that the user has made
/// without HTTP/2 stays without it.
pub(crate) fn choose(protocols: &mut Vec<Vec<u8>>, has_use_for_http2: bool) {
    if !has_use_for_http2 {
        return protocols.retain(|protocol| protocol != HTTP_2);
    }
    if protocols.is_empty() {
        protocols.push(HTTP_2.into());
    }
    if protocols.iter().all(|protocol| protocol != HTTP_1) {
        protocols.push(HTTP_1.into());
    }
}

#[cfg(feature = "client")]
pub(crate) fn is_http2(agreed: Option<&[u8]>) -> bool {
    agreed == Some(HTTP_2)
}
