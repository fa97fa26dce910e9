//! Reaching an agent at a URL.

mod cookies;
#[cfg(feature = "extend")]
mod dialer;
mod endpoint;
mod handshake;
mod proxy;
mod refused;
mod resumption;
#[cfg(feature = "tls-no-provider")]
mod tls;

use std::{env, fmt, io};

use acp_core::client::{Client, Connection};
use acp_core::transport::Transport;
use acp_core::{Limits, TokioRuntime};
use tungstenite::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use self::endpoint::{Endpoint, Stream};
use self::proxy::HttpProxy;
#[cfg(feature = "extend")]
pub use self::{
    cookies::Cookies,
    dialer::{Dialed, Dialer},
    endpoint::Duplex,
    refused::Refused,
    resumption::{offer_resumption, while_resumable},
};
use crate::Key;
use crate::deadline::Deadline;
use crate::error::{context, invalid};

const NO_TLS: &str = "this program has no TLS: it needs the feature `tls` of acp-transport-ws";

/// Connects to `remote` and initializes the agent there.
///
/// The handshake must end within [`Limits::handshake`]. The agent may then take as long as it needs to
/// start, provided that its server answers pings. If the server agrees, the connection is
/// [resumed](acp_core::resumable) whenever its link has been down, for up to [`Limits::away`].
///
/// ```no_run
/// # async fn example() -> acp_core::Result<()> {
/// use acp_core::client::Client;
/// use acp_transport_ws::{Key, Remote, connect};
///
/// let remote = Remote::new("wss://agent.example/acp")?.key(&Key::require_env()?)?;
/// let agent = connect(Client::new("my-editor", "1.0"), &remote).await?;
/// # Ok(()) }
/// ```
pub async fn connect(client: Client, remote: &Remote) -> acp_core::Result<Connection> {
    let limits = client.current_limits().clone();
    client
        .connect_with(|| async { Ok(remote.transport(&limits).await?) }, TokioRuntime::current())
        .await
}

/// Where an agent is, and how to be admitted there.
///
/// It is reached through the HTTP proxy in `HTTPS_PROXY` or else `ALL_PROXY`, unless it is on this
/// machine or in `NO_PROXY`. Without TLS, `HTTP_PROXY` comes first. The names may be in lower case.
#[derive(Clone)]
pub struct Remote {
    url: Uri,
    headers: HeaderMap,
    #[cfg(feature = "tls-no-provider")]
    tls: tls::Tls,
}

impl Remote {
    /// The agent at `url`, which starts with `ws://` or `wss://` and usually ends with `/acp`. With
    /// `acp-transport-http`, it may also start with `http://` or `https://`.
    pub fn new(url: &str) -> io::Result<Self> {
        let url = url.trim().parse::<Uri>().ok().filter(is_usable).ok_or_else(|| {
            let schemes =
                if cfg!(feature = "extend") { "ws, wss, http or https" } else { "ws or wss" };
            invalid(format!("the URL must look like wss://HOST:PORT/acp, and start with {schemes}"))
        })?;
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(invalid("the URL must not hold credentials"));
        }
        if Endpoint::of(&url).is_secure && cfg!(not(feature = "tls-no-provider")) {
            return Err(invalid(NO_TLS));
        }
        Ok(Self {
            url,
            headers: HeaderMap::new(),
            #[cfg(feature = "tls-no-provider")]
            tls: tls::Tls::default(),
        })
    }

    /// Presents `key` as a bearer token. Without TLS it travels unencrypted.
    pub fn key(self, key: &Key) -> io::Result<Self> {
        self.header("authorization", &format!("Bearer {}", key.expose()))
    }

    /// Adds a header to each request. Its value must be printable ASCII.
    pub fn header(mut self, name: &str, value: &str) -> io::Result<Self> {
        let value = HeaderValue::from_str(value).ok().filter(|_| value.is_ascii());
        let mut value = value.ok_or_else(|| {
            invalid(format!("the value of the header {name:?} must be printable ASCII"))
        })?;
        value.set_sensitive(true);
        self.headers.append(HeaderName::try_from(name).map_err(invalid)?, value);
        Ok(self)
    }

    /// Opens the WebSocket and returns it as a transport, for a proxy. A client uses [`connect`].
    pub async fn transport(&self, limits: &Limits) -> io::Result<impl Transport + use<>> {
        if !self.is_websocket() {
            return Err(invalid(
                "an http:// or https:// URL needs `connect` of acp-transport-http",
            ));
        }
        self.open_resumable(limits)
            .await
            .map_err(|error| context(error, format_args!("cannot connect to {}", self.address())))
    }

    fn is_websocket(&self) -> bool {
        matches!(self.url.scheme_str(), Some("ws" | "wss"))
    }

    fn address(&self) -> &str {
        self.url.authority().map_or("", |authority| authority.as_str())
    }

    fn proxy(&self) -> io::Result<Option<HttpProxy>> {
        HttpProxy::choose(&self.url, |variable| env::var(variable).ok())
    }

    /// Also returns the headers of the server's answer.
    async fn open(&self, headers: &HeaderMap, limits: &Limits) -> io::Result<(Stream, HeaderMap)> {
        let (agent, deadline) = (Endpoint::of(&self.url), Deadline::after(limits.handshake));
        let stream = match self.proxy()? {
            None => Box::new(deadline.run(agent.dial()).await??),
            Some(proxy) => {
                let tunnel = async {
                    let stream = Box::new(proxy.endpoint().dial().await?);
                    proxy.tunnel(self.secure(stream, proxy.endpoint()).await?, agent).await
                };
                deadline.run(tunnel).await.flatten().map_err(|error| proxy.blame(error))?
            }
        };
        let upgrade =
            async { handshake::open(self.secure(stream, agent).await?, &self.url, headers).await };
        deadline.run(upgrade).await?
    }

    /// Adds TLS to `stream` if `endpoint` calls for it.
    async fn secure(&self, stream: Stream, endpoint: Endpoint<'_>) -> io::Result<Stream> {
        if !endpoint.is_secure {
            return Ok(stream);
        }
        #[cfg(feature = "tls-no-provider")]
        return Ok(tls::encrypt(self.tls.config(false)?, stream, endpoint).await?.0);
        #[cfg(not(feature = "tls-no-provider"))]
        Err(invalid(NO_TLS))
    }
}

/// A port that is no number must not pass for the default one.
fn is_usable(url: &Uri) -> bool {
    let is_known = match url.scheme_str() {
        Some("http" | "https") => cfg!(feature = "extend"),
        scheme => matches!(scheme, Some("ws" | "wss")),
    };
    let Some(authority) = url.authority().filter(|it| !it.host().is_empty()) else { return false };
    is_known && (authority.port().is_some() || authority.as_str().ends_with(authority.host()))
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("address", &self.address()).finish_non_exhaustive()
    }
}
