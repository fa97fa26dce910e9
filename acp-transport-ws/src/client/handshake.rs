//! The client's side of the opening handshake (RFC 6455, section 4.1).

use std::io;
use std::pin::pin;

use futures_util::TryFutureExt;
use futures_util::future::{Either, select};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::header::{
    CONNECTION, HeaderValue, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL,
    UPGRADE,
};
use hyper::{HeaderMap, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tungstenite::client::IntoClientRequest;
use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::derive_accept_key;

use super::endpoint::Stream;
use super::refused::Refused;
use crate::error::invalid;
use crate::headers::tokens;

/// Turns a stream to a server into one that carries WebSocket frames. Also returns the answer's headers.
pub(super) async fn open(
    stream: Stream,
    url: &Uri,
    given: &HeaderMap,
) -> io::Result<(Stream, HeaderMap)> {
    let mut sent = url.into_client_request().map_err(invalid)?;
    sent.headers_mut().extend(given.clone());
    // Each handshake needs a nonce of its own.
    let nonce = generate_key();
    sent.headers_mut().insert(SEC_WEBSOCKET_KEY, HeaderValue::try_from(&nonce).map_err(invalid)?);
    *sent.uri_mut() = url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let mut headers = HeaderMap::new();
    let stream = switch(stream, sent, async |response| {
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(io::Error::other(Refused::read(response).await));
        }
        headers = std::mem::take(response.headers_mut());
        check(given, &nonce, &headers).map_err(|header| {
            io::Error::other(format!("the server's answer has no valid `{header}`"))
        })
    });
    Ok((stream.await?, headers))
}

/// Sends a request that ends HTTP on `stream`, and returns the stream if `accept` likes the response.
pub(super) async fn switch(
    stream: Stream,
    request: Request<()>,
    accept: impl AsyncFnOnce(&mut Response<Incoming>) -> io::Result<()>,
) -> io::Result<Stream> {
    let mut http = http1::Builder::new();
    let opening = http.title_case_headers(true).handshake(TokioIo::new(stream));
    let (mut sender, connection) = opening.await.map_err(io::Error::other)?;
    let exchange = async {
        let sending = sender.send_request(request.map(|()| String::new()));
        let mut response = sending.await.map_err(http_error)?;
        accept(&mut response).await?;
        hyper::upgrade::on(response).map_err(http_error).await
    };
    let switched = match select(pin!(exchange), connection.with_upgrades()).await {
        Either::Left((switched, _)) => switched,
        Either::Right((ended, exchange)) => {
            ended.map_err(http_error)?;
            exchange.await
        }
    };
    Ok(Box::new(TokioIo::new(switched?)))
}

/// hyper's own message leaves out the cause, such as a reset or an alert of TLS.
fn http_error(error: hyper::Error) -> io::Error {
    match std::error::Error::source(&error) {
        Some(cause) => io::Error::other(format!("{error}: {cause}")),
        None => io::Error::other(error),
    }
}

/// The error is the header of the `answer` that is missing or wrong.
fn check(request: &HeaderMap, nonce: &str, answer: &HeaderMap) -> Result<(), &'static str> {
    let has = |name, wanted| tokens(answer, name).any(|token| token.eq_ignore_ascii_case(wanted));
    let proof = derive_accept_key(nonce.as_bytes());
    let mut offered = tokens(request, SEC_WEBSOCKET_PROTOCOL);
    let is_agreed = match answer.get(SEC_WEBSOCKET_PROTOCOL) {
        Some(chosen) => offered.any(|subprotocol| chosen == subprotocol),
        None => offered.next().is_none(),
    };
    if !has(UPGRADE, "websocket") {
        Err("Upgrade")
    } else if !has(CONNECTION, "upgrade") {
        Err("Connection")
    } else if answer.get(SEC_WEBSOCKET_ACCEPT).is_none_or(|given| *given != proof) {
        Err("Sec-WebSocket-Accept")
    } else if !is_agreed {
        Err("Sec-WebSocket-Protocol")
    } else {
        Ok(())
    }
}
