//! The server's side of the opening handshake (RFC 6455, section 4.2).

use axum::http::header::{
    CONNECTION, HOST, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL,
    SEC_WEBSOCKET_VERSION, UPGRADE,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use hyper::upgrade::OnUpgrade;
use tungstenite::handshake::derive_accept_key;

use super::refusal::Refusal;
use crate::headers::tokens;

const SUBPROTOCOL: &str = "acp.v1";

const NONCE_BYTES: usize = 16;
/// The nonce in the RFC's own example has stray bits in its last character.
const NONCE_ENCODING: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));

const NOT_WEBSOCKET: Refusal = Refusal {
    status: StatusCode::UPGRADE_REQUIRED,
    reason: "ACP is served here over WebSocket, version 13, only",
};
const NO_HOST: Refusal =
    Refusal { status: StatusCode::BAD_REQUEST, reason: "the header `Host` is missing" };
const NO_CONNECTION: Refusal = Refusal {
    status: StatusCode::BAD_REQUEST,
    reason: "the header `Connection` must list `Upgrade`",
};
const BAD_NONCE: Refusal = Refusal {
    status: StatusCode::BAD_REQUEST,
    reason: "there must be one `Sec-WebSocket-Key`, of 16 bytes in base64",
};

/// Checks a request to upgrade. Returns the response, and the socket that sending it frees.
pub(super) fn accept(mut request: Parts) -> Result<(Response, OnUpgrade), Refusal> {
    let headers = &request.headers;
    let has = |name, wanted| tokens(headers, name).any(|token| token.eq_ignore_ascii_case(wanted));
    if request.method != Method::GET
        || !has(UPGRADE, "websocket")
        || !has(SEC_WEBSOCKET_VERSION, "13")
    {
        return Err(NOT_WEBSOCKET);
    }
    if !has(CONNECTION, "upgrade") {
        return Err(NO_CONNECTION);
    }
    if !headers.contains_key(HOST) {
        return Err(NO_HOST);
    }
    let accept = derive_accept_key(nonce(headers).ok_or(BAD_NONCE)?);
    // Never the subprotocol that carries the key.
    let subprotocol = tokens(headers, SEC_WEBSOCKET_PROTOCOL)
        .any(|token| token == SUBPROTOCOL)
        .then_some([(SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL)]);
    let upgrade = request.extensions.remove::<OnUpgrade>().ok_or(NOT_WEBSOCKET)?;
    let switch = [(CONNECTION, "upgrade"), (UPGRADE, "websocket"), (SEC_WEBSOCKET_ACCEPT, &accept)];
    Ok(((StatusCode::SWITCHING_PROTOCOLS, switch, subprotocol, ()).into_response(), upgrade))
}

fn nonce(headers: &HeaderMap) -> Option<&[u8]> {
    let mut nonces = headers.get_all(SEC_WEBSOCKET_KEY).iter();
    let (Some(nonce), None) = (nonces.next(), nonces.next()) else { return None };
    (NONCE_ENCODING.decode(nonce).ok()?.len() == NONCE_BYTES).then_some(nonce.as_bytes())
}
