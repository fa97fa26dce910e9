//! The client's part in agreeing on a resumable connection, and in resuming it.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use acp_core::resumable::{DialError, Resumable};
use acp_core::transport::Transport;
use acp_core::{Limits, Runtime, TokioRuntime};
use tungstenite::http::{HeaderMap, HeaderValue};

use super::Remote;
use super::cookies::Cookies;
use super::endpoint::Stream;
use super::refused::Refused;
use crate::error::{context, invalid};
use crate::headers::{RESUMABLE, RESUME};
use crate::socket::Socket;

/// The way back into a connection.
struct Resumption {
    remote: Remote,
    cookies: Mutex<Cookies>,
    limits: Limits,
}

impl Remote {
    /// Any other server ignores the offer, and gets plain ACP.
    pub(super) async fn open_resumable(&self, limits: &Limits) -> io::Result<Box<dyn Transport>> {
        let mut remote = self.clone();
        let is_offered = offer_resumption(&mut remote.headers, limits)?;
        let (stream, mut answer) = remote.open(&remote.headers, limits).await?;
        let Some(mut token) = answer.remove(RESUME).filter(|_| is_offered) else {
            return Ok(Box::new(Socket::client(stream, limits)));
        };
        token.set_sensitive(true);
        remote.headers.insert(RESUME, token);
        let mut cookies = Cookies::new(&remote.headers);
        cookies.keep(&answer);

        let limits = &while_resumable(limits);
        let resumption =
            Arc::new(Resumption { remote, cookies: cookies.into(), limits: limits.clone() });
        let dial = move || resumption.clone().resume();
        let socket = Socket::client(stream, limits);
        Ok(Box::new(Resumable::client(socket, dial, limits, TokioRuntime::current())))
    }
}

/// Adds the offer to the first request's `headers`, unless `limits` rule it out. Returns whether it has.
pub fn offer_resumption(headers: &mut HeaderMap, limits: &Limits) -> io::Result<bool> {
    if !limits.away.is_zero() {
        let name = format!("{:032x}", TokioRuntime::current().random());
        headers.insert(RESUMABLE, HeaderValue::try_from(name).map_err(invalid)?);
    }
    Ok(!limits.away.is_zero())
}

/// A client's limits once its offer is accepted. When a socket just falls silent, a new one must be there
/// before the server's lease ends the turns.
pub fn while_resumable(limits: &Limits) -> Limits {
    let mut limits = limits.clone();
    limits.lease = (limits.lease / 2).max(limits.ping.saturating_mul(3) / 2).min(limits.lease);
    limits
}

impl Resumption {
    async fn resume(self: Arc<Self>) -> Result<Socket<Stream>, DialError> {
        let cookies = || self.cookies.lock().unwrap_or_else(PoisonError::into_inner);
        let mut headers = self.remote.headers.clone();
        cookies().add_to(&mut headers);
        let failure = match self.remote.open(&headers, &self.limits).await {
            Ok((stream, answer)) if answer.contains_key(RESUME) => {
                cookies().keep(&answer);
                return Ok(Socket::client(stream, &self.limits));
            }
            Ok(_) => DialError::Final(io::Error::other("the server now there resumes nothing")),
            Err(failure) => {
                failure.downcast().map_or_else(DialError::Passing, Refused::into_dial_error)
            }
        };
        let located = |failure| context(failure, self.remote.address());
        Err(match failure {
            DialError::Passing(failure) => DialError::Passing(located(failure)),
            DialError::Final(failure) => DialError::Final(located(failure)),
        })
    }
}
