//! Sockets to an `http://` or `https://` URL, by the same ways as those to a WebSocket.

#[cfg(feature = "tls-no-provider")]
use std::sync::Arc;
use std::{fmt, io};

use acp_core::Limits;
use hyper::header::PROXY_AUTHORIZATION;
use hyper::{HeaderMap, Uri};

use super::Remote;
use super::endpoint::{Duplex, Endpoint, Stream};
use super::proxy::HttpProxy;
use crate::deadline::Deadline;

/// Opens sockets to a [`Remote`], with its certificates and through the environment's proxy.
pub struct Dialer {
    remote: Remote,
    proxy: Option<HttpProxy>,
    /// Made once, since that may read the system's certificates.
    #[cfg(feature = "tls-no-provider")]
    tls: Option<Arc<rustls::ClientConfig>>,
}

/// A socket on which requests can be sent.
pub struct Dialed {
    /// The socket.
    pub stream: Box<dyn Duplex>,
    /// Whether the server has chosen HTTP/2.
    pub is_http2: bool,
    /// Whether it leads to a proxy, to which each request must give the whole URL.
    pub is_proxied: bool,
}

impl Dialer {
    /// Returns `None` for the URL of a WebSocket.
    pub fn new(remote: &Remote) -> io::Result<Option<Self>> {
        if remote.is_websocket() {
            return Ok(None);
        }
        let (mut remote, proxy) = (remote.clone(), remote.proxy()?);
        let is_secure = Endpoint::of(&remote.url).is_secure;
        // Inside a tunnel, it would reach the agent's server.
        if let Some(credentials) =
            proxy.as_ref().filter(|_| !is_secure).and_then(HttpProxy::credentials)
        {
            remote.headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        Ok(Some(Self {
            #[cfg(feature = "tls-no-provider")]
            tls: is_secure.then(|| remote.tls.config(true)).transpose()?,
            remote,
            proxy,
        }))
    }

    /// Where requests go.
    pub fn url(&self) -> &Uri {
        &self.remote.url
    }

    /// The host and port, for messages. The rest of a URL may be a secret.
    pub fn address(&self) -> &str {
        self.remote.address()
    }

    /// What each request must carry.
    pub fn headers(&self) -> &HeaderMap {
        &self.remote.headers
    }

    /// Opens a socket within [`Limits::handshake`]. It fails after [`Limits::lease`] without a word from
    /// the machine at its other end.
    pub async fn dial(&self, limits: &Limits) -> io::Result<Dialed> {
        let (agent, deadline) = (Endpoint::of(self.url()), Deadline::after(limits.handshake));
        let stream = match &self.proxy {
            None => deadline.run(watched(agent, limits)).await??,
            Some(proxy) => {
                let reached = deadline.run(self.pass(proxy, agent, limits)).await;
                reached.flatten().map_err(|error| proxy.blame(error))?
            }
        };
        #[cfg(feature = "tls-no-provider")]
        if let Some(config) = self.tls.clone() {
            let (stream, is_http2) =
                deadline.run(super::tls::encrypt(config, stream, agent)).await??;
            return Ok(Dialed { stream, is_http2, is_proxied: false });
        }
        Ok(Dialed { stream, is_http2: false, is_proxied: self.proxy.is_some() })
    }

    /// Many proxies tunnel only to the port of TLS, so plain requests are given to the proxy itself.
    async fn pass(
        &self,
        proxy: &HttpProxy,
        agent: Endpoint<'_>,
        limits: &Limits,
    ) -> io::Result<Stream> {
        let stream = watched(proxy.endpoint(), limits).await?;
        let stream = self.remote.secure(stream, proxy.endpoint()).await?;
        if agent.is_secure { proxy.tunnel(stream, agent).await } else { Ok(stream) }
    }
}

async fn watched(endpoint: Endpoint<'_>, limits: &Limits) -> io::Result<Stream> {
    let stream = endpoint.dial().await?;
    crate::tcp::fail_when_silent(&stream, limits.lease);
    Ok(Box::new(stream))
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialer").field("address", &self.address()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Dialed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialed").field("is_http2", &self.is_http2).finish_non_exhaustive()
    }
}
