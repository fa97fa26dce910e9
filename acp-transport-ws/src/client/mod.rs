//! Reaching an agent at a `ws://` or `wss://` URL.

mod endpoint;
mod proxy;
#[cfg(feature = "tls-no-provider")]
mod tls;

use std::{env, fmt, io};

use acp_core::client::{Client, Connection};
use acp_core::transport::Transport;
use acp_core::{Limits, TokioRuntime};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_tungstenite::tungstenite::Error as WsError;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::client::Request;
use tokio_tungstenite::tungstenite::http::{HeaderName, HeaderValue};

use self::endpoint::{Endpoint, Stream};
use self::proxy::HttpProxy;
use crate::Key;
use crate::error::{context, invalid};
use crate::socket::{self, Socket};
use crate::watched::Watched;

const NO_TLS: &str = "this program has no TLS: it needs the feature `tls` of acp-transport-ws";

/// Connects to `remote` and initializes the agent there.
///
/// The handshake must end within [`Limits::handshake`]. The agent may then take as long as it needs to
/// start, provided that its server answers pings.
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
        self.open(limits)
            .await
            .map_err(|error| context(error, format_args!("cannot connect to {}", self.address())))
    }

    fn address(&self) -> &str {
        self.request.uri().authority().map_or("", |authority| authority.as_str())
    }

    async fn open(&self, limits: &Limits) -> io::Result<Socket<Stream>> {
        let agent = Endpoint::of(self.request.uri());
        // Unlike a sum, this takes any duration without overflow.
        let deadline = sleep(limits.handshake).deadline();
        let stream = match HttpProxy::choose(agent, |variable| env::var(variable).ok())? {
            None => by(deadline, agent.dial()).await?,
            Some(proxy) => by(deadline, self.tunnel(&proxy, agent)).await.map_err(|error| {
                context(error, format_args!("the proxy in {} failed", proxy.variable))
            })?,
        };
        by(deadline, async { self.upgrade(self.secure(stream, agent).await?, limits).await }).await
    }

    async fn tunnel(&self, proxy: &HttpProxy, agent: Endpoint<'_>) -> io::Result<Stream> {
        let stream = self.secure(proxy.endpoint().dial().await?, proxy.endpoint()).await?;
        proxy.tunnel(stream, agent).await
    }

    async fn upgrade(&self, stream: Stream, limits: &Limits) -> io::Result<Socket<Stream>> {
        // Each handshake needs a nonce of its own.
        let mut request = self.request.clone();
        let nonce = tokio_tungstenite::tungstenite::handshake::client::generate_key();
        request
            .headers_mut()
            .insert("sec-websocket-key", HeaderValue::try_from(nonce).map_err(invalid)?);
        let config = socket::config(limits, 64 << 10);
        match tokio_tungstenite::client_async_with_config(
            request,
            Watched::new(stream),
            Some(config),
        )
        .await
        {
            Ok((socket, _)) => Ok(Socket::new(socket, limits, None)),
            Err(WsError::Http(response)) => {
                let body = String::from_utf8_lossy(response.body().as_deref().unwrap_or_default());
                let reason: String = body.trim().chars().take(200).collect();
                Err(io::Error::other(format!(
                    "the server answered {} {reason:?}",
                    response.status()
                )))
            }
            Err(error) => Err(io::Error::other(error)),
        }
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

async fn by<T>(deadline: Instant, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "the handshake timed out");
    timeout_at(deadline, step).await.map_err(timed_out)?
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("address", &self.address()).finish_non_exhaustive()
    }
}
