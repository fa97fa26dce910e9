//! The client's part in agreeing on a resumable connection, and in resuming it.

use std::io;
use std::sync::Arc;

use acp_core::resumable::{DialError, Resumable};
use acp_core::transport::Transport;
use acp_core::{Limits, Runtime, TokioRuntime};
use tungstenite::http::header::{COOKIE, SET_COOKIE};
use tungstenite::http::{HeaderMap, HeaderValue, StatusCode};

use super::Remote;
use super::endpoint::Stream;
use super::handshake::Refused;
use crate::error::{context, invalid};
use crate::headers::{RESUMABLE, RESUME};
use crate::socket::Socket;

impl Remote {
    /// Any other server ignores the offer, and gets plain ACP.
    pub(super) async fn open_resumable(&self, limits: &Limits) -> io::Result<Box<dyn Transport>> {
        let (mut remote, runtime) = (self.clone(), TokioRuntime::current());
        if limits.away.is_zero() {
            return Ok(Box::new(remote.open(limits).await?.0));
        }
        let name = HeaderValue::try_from(format!("{:032x}", runtime.random())).map_err(invalid)?;
        remote.request.headers_mut().insert(RESUMABLE, name);
        let (socket, mut answer) = remote.open(limits).await?;
        let Some(mut token) = answer.remove(RESUME) else { return Ok(Box::new(socket)) };
        token.set_sensitive(true);
        remote.request.headers_mut().insert(RESUME, token);
        return_cookies(&answer, remote.request.headers_mut())?;

        let resumption = Arc::new((remote, limits.clone()));
        let dial = move || {
            let resumption = resumption.clone();
            async move { resumption.0.resume(&resumption.1).await }
        };
        Ok(Box::new(Resumable::client(socket, dial, limits, runtime)))
    }

    async fn resume(&self, limits: &Limits) -> Result<Socket<Stream>, DialError> {
        let named = |error| context(error, self.address());
        match self.open(limits).await {
            Ok((socket, answer)) if answer.contains_key(RESUME) => Ok(socket),
            Ok(_) => Err(DialError::Final(named(io::Error::other(
                "the server now there resumes nothing",
            )))),
            Err(error) if is_final(&error) => Err(DialError::Final(named(error))),
            Err(error) => Err(DialError::Passing(named(error))),
        }
    }
}

/// A load balancer's cookie leads back to the server that has the connection (WS-4). Every socket goes to
/// the same URL, so a cookie's attributes do not matter.
fn return_cookies(answer: &HeaderMap, request: &mut HeaderMap) -> io::Result<()> {
    let set = answer.get_all(SET_COOKIE).iter();
    let set = set.filter_map(|cookie| cookie.as_bytes().split(|byte| *byte == b';').next());
    let own = request.get_all(COOKIE).iter().map(HeaderValue::as_bytes);
    let cookies = own.chain(set).collect::<Vec<_>>().join(&b"; "[..]);
    if !cookies.is_empty() {
        let mut cookies = HeaderValue::from_bytes(&cookies).map_err(invalid)?;
        cookies.set_sensitive(true);
        request.insert(COOKIE, cookies);
    }
    Ok(())
}

/// Any other status may come from a load balancer or a captive portal, and say nothing of the server.
fn is_final(error: &io::Error) -> bool {
    let refusal = error.get_ref().and_then(|cause| cause.downcast_ref::<Refused>());
    refusal.is_some_and(|refusal| {
        matches!(
            refusal.status,
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::GONE
        )
    })
}
