//! Reaching an agent at a `ws://` or `wss://` URL.

mod endpoint;
mod handshake;
mod proxy;
mod resumption;
#[cfg(feature = "tls-no-provider")]
mod tls;

use std::{env, fmt, io};

use acp_core::client::{Client, Connection};
use acp_core::transport::Transport;
use acp_core::{Limits, TokioRuntime};
use tungstenite::client::IntoClientRequest;
use tungstenite::handshake::client::Request;
use tungstenite::http::{HeaderMap, HeaderName, HeaderValue};

use self::endpoint::{Endpoint, Stream};
use self::proxy::HttpProxy;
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
    let transport = remote.transport(client.current_limits()).await?;
    client.connect(transport, TokioRuntime::current()).await
}

/// Where an agent is, and how to be admitted there.
///
/// It is reached through the HTTP proxy in `HTTPS_PROXY` or else `ALL_PROXY`, unless it is on this
/// machine or in `NO_PROXY`. For `ws://`, `HTTP_PROXY` comes first. The names may be in lower case.
#[derive(Clone)]
pub struct Remote {
    request: Request,
    #[cfg(feature = "tls-no-provider")]
    tls: tls::Tls,
}

impl Remote {
    /// The agent at `url`, which starts with `ws://` or `wss://` and usually ends with `/acp`.
    pub fn new(url: &str) -> io::Result<Self> {
        let request = url.trim().into_client_request().ok();
        let request =
            request.filter(|request| matches!(request.uri().scheme_str(), Some("ws" | "wss")));
        let request = request.ok_or_else(|| {
            invalid("the URL must look like wss://HOST/acp or ws://HOST:PORT/acp")
        })?;
        if request.uri().authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(invalid("the URL must not hold credentials"));
        }
        if Endpoint::of(request.uri()).is_secure && cfg!(not(feature = "tls-no-provider")) {
            return Err(invalid(NO_TLS));
        }
        Ok(Self {
            request,
            #[cfg(feature = "tls-no-provider")]
            tls: tls::Tls::default(),
        })
    }

    /// Presents `key` as a bearer token. Over `ws://` it travels unencrypted.
    pub fn key(self, key: &Key) -> io::Result<Self> {
        self.header("authorization", &format!("Bearer {}", key.expose()))
    }

    /// Adds a header to the handshake. Its value must be printable ASCII.
    pub fn header(mut self, name: &str, value: &str) -> io::Result<Self> {
        let value = HeaderValue::from_str(value).ok().filter(|_| value.is_ascii());
        let mut value = value.ok_or_else(|| {
            invalid(format!("the value of the header {name:?} must be printable ASCII"))
        })?;
        value.set_sensitive(true);
        self.request.headers_mut().append(HeaderName::try_from(name).map_err(invalid)?, value);
        Ok(self)
    }

    /// Opens the WebSocket and returns it as a transport, for a proxy. A client uses [`connect`].
    pub async fn transport(&self, limits: &Limits) -> io::Result<impl Transport + use<>> {
        self.open_resumable(limits)
            .await
            .map_err(|error| context(error, format_args!("cannot connect to {}", self.address())))
    }

    fn address(&self) -> &str {
        self.request.uri().authority().map_or("", |authority| authority.as_str())
    }

    /// Also returns the headers of the server's answer.
    async fn open(&self, limits: &Limits) -> io::Result<(Stream, HeaderMap)> {
        let agent = Endpoint::of(self.request.uri());
        let deadline = Deadline::after(limits.handshake);
        let stream = match HttpProxy::choose(agent, |variable| env::var(variable).ok())? {
            None => deadline.run(agent.dial()).await??,
            Some(proxy) => {
                deadline.run(self.tunnel(&proxy, agent)).await.flatten().map_err(|error| {
                    context(error, format_args!("the proxy in {} failed", proxy.variable))
                })?
            }
        };
        let upgrade =
            async { handshake::open(self.secure(stream, agent).await?, &self.request).await };
        deadline.run(upgrade).await?
    }

    async fn tunnel(&self, proxy: &HttpProxy, agent: Endpoint<'_>) -> io::Result<Stream> {
        let stream = self.secure(proxy.endpoint().dial().await?, proxy.endpoint()).await?;
        proxy.tunnel(stream, agent).await
    }

    /// Adds TLS to `stream` if `endpoint` calls for it.
    async fn secure(&self, stream: Stream, endpoint: Endpoint<'_>) -> io::Result<Stream> {
        if !endpoint.is_secure {
            return Ok(stream);
        }
        #[cfg(feature = "tls-no-provider")]
        return self.encrypt(stream, endpoint.bare_host()).await;
        #[cfg(not(feature = "tls-no-provider"))]
        Err(invalid(NO_TLS))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("address", &self.address()).finish_non_exhaustive()
    }
}
