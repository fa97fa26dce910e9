//! Which versions of HTTP a TLS handshake offers.

const HTTP_2: &[u8] = b"h2";

/// Adjusts a configuration's list of `protocols`. A WebSocket needs HTTP/1.1. Where HTTP/2 is of use, a
/// list that the user has made stays as it is.
pub(crate) fn choose(protocols: &mut Vec<Vec<u8>>, has_use_for_http2: bool) {
    if !has_use_for_http2 {
        protocols.retain(|protocol| protocol != HTTP_2);
    } else if protocols.is_empty() {
        protocols.extend([HTTP_2.into(), b"http/1.1".into()]);
    }
}

#[cfg(feature = "client")]
pub(crate) fn is_http2(agreed: Option<&[u8]>) -> bool {
    agreed == Some(HTTP_2)
}
