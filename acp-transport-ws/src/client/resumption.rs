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
            return Ok(Box::new(Socket::client(remote.open(limits).await?.0, limits)));
        }
        let name = HeaderValue::try_from(format!("{:032x}", runtime.random())).map_err(invalid)?;
        remote.request.headers_mut().insert(RESUMABLE, name);
        let (stream, mut answer) = remote.open(limits).await?;
        let Some(mut token) = answer.remove(RESUME) else {
            return Ok(Box::new(Socket::client(stream, limits)));
        };
        token.set_sensitive(true);
        remote.request.headers_mut().insert(RESUME, token);
        return_cookies(&answer, remote.request.headers_mut())?;

        // When a socket just falls silent, a new one must be there before the server's lease ends the turns.
        let limits = &mut limits.clone();
        limits.lease = (limits.lease / 2).max(limits.ping.saturating_mul(3) / 2).min(limits.lease);
        let resumption = Arc::new((remote, limits.clone()));
        let dial = move || {
            let resumption = resumption.clone();
            async move { resumption.0.resume(&resumption.1).await }
        };
        Ok(Box::new(Resumable::client(Socket::client(stream, limits), dial, limits, runtime)))
    }

    async fn resume(&self, limits: &Limits) -> Result<Socket<Stream>, DialError> {
        let failure = match self.open(limits).await {
            Ok((stream, answer)) if answer.contains_key(RESUME) => {
                return Ok(Socket::client(stream, limits));
            }
            Ok(_) => {
                return Err(DialError::Final(io::Error::other(
                    "the server now there resumes nothing",
                )));
            }
            Err(failure) => failure,
        };
        let refusal = failure.get_ref().and_then(|cause| cause.downcast_ref::<Refused>());
        let refusal = refusal.map(|refusal| (refusal.status, refusal.is_gone));
        let failure = context(failure, self.address());
        Err(match refusal {
            Some((_, true) | (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _)) => {
                DialError::Final(failure)
            }
            // That is how a proxy says that nothing listens behind it.
            Some((StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE, _)) => {
                DialError::Passing(io::Error::new(io::ErrorKind::ConnectionRefused, failure))
            }
            // Any other status may come from a captive portal, and say nothing of the server.
            _ => DialError::Passing(failure),
        })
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
