//! Where a URL points.

use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tungstenite::http::Uri;

/// The bytes under HTTP: TCP, and whatever is layered on it.
pub(super) type Stream = Box<dyn Duplex>;

/// A socket, with or without TLS.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

#[derive(Clone, Copy)]
pub(super) struct Endpoint<'a> {
    /// As in a URL, with brackets around an IPv6 address.
    host: &'a str,
    pub(super) port: u16,
    pub(super) is_secure: bool,
}

impl<'a> Endpoint<'a> {
    pub(super) fn of(url: &'a Uri) -> Self {
        let is_secure = matches!(url.scheme_str(), Some("wss" | "https"));
        let port = url.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        Self { host: url.host().unwrap_or_default(), port, is_secure }
    }

    pub(super) fn bare_host(self) -> &'a str {
        self.host.trim_matches(['[', ']'])
    }

    pub(super) async fn dial(self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect((self.bare_host(), self.port)).await?;
        crate::tcp::configure(&stream)?;
        Ok(stream)
    }
}

impl fmt::Display for Endpoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
