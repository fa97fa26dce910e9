//! A server's refusal, and what it says about trying again.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;
use std::{fmt, io};

use acp_core::resumable::DialError;
use hyper::body::{Body, Bytes, Incoming};
use hyper::{Response, StatusCode};
use tokio::time::timeout;

use crate::headers::{NOT_HERE, RESUME};

/// How long a refusal's text may lag behind its status.
const REASON_WAIT: Duration = Duration::from_millis(200);
const MOST_BYTES: usize = 8 << 10;

/// An HTTP response that is not the one that was wanted.
#[derive(Debug)]
pub struct Refused {
    /// Its status.
    pub status: StatusCode,
    /// Whether the server itself says that it has no such connection.
    pub is_gone: bool,
    /// The start of its body.
    pub text: String,
}

impl Refused {
    /// Reads as much of `response` as comes at once.
    pub async fn read(response: &mut Response<Incoming>) -> Self {
        let is_gone = response.headers().get(RESUME).is_some_and(|token| token == NOT_HERE);
        let first = poll_fn(|cx| Pin::new(response.body_mut()).poll_frame(cx));
        let mut bytes = match timeout(REASON_WAIT, first).await {
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            _ => Bytes::new(),
        };
        bytes.truncate(MOST_BYTES);
        let text = String::from_utf8_lossy(&bytes).trim().to_owned();
        Self { status: response.status(), is_gone, text }
    }

    /// Whether a request to resume may fare better another time.
    pub fn into_dial_error(self) -> DialError {
        match self.status {
            _ if self.is_gone => DialError::Final(io::Error::other(self)),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                DialError::Final(io::Error::other(self))
            }
            // That is how a proxy says that nothing listens behind it.
            StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE => {
                DialError::Passing(io::Error::new(io::ErrorKind::ConnectionRefused, self))
            }
            // Any other status may come from a captive portal, and say nothing of the server.
            _ => DialError::Passing(io::Error::other(self)),
        }
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason: String = self.text.chars().take(200).collect();
        write!(f, "the server answered {} {reason:?}", self.status)
    }
}

impl std::error::Error for Refused {}
