//! A listener for programs that have no HTTP server of their own.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::future::select;
use futures_util::{Stream, StreamExt, stream};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::Server;
use super::host::Host;
use super::sockets::Sockets;
use crate::error::context;

/// Sockets that have not been admitted yet. More wait in the kernel's queue.
const HANDSHAKES: usize = 4096;
/// How long the last responses get to leave, before a program that has stopped serving may exit.
const LAST_WRITES: Duration = Duration::from_secs(1);

/// Where and how to listen. An address such as `"127.0.0.1:8765"` converts to one.
#[derive(Clone)]
pub struct Listen {
    address: String,
    #[cfg(feature = "tls-no-provider")]
    tls: Option<Arc<rustls::ServerConfig>>,
    tls_ends_at_proxy: bool,
}

impl Listen {
    /// Without TLS at `HOST:PORT`, which must be loopback. Port 0 picks a free one.
    pub fn new(address: impl Into<String>) -> Self {
        Self {
            address: address.into(),
            #[cfg(feature = "tls-no-provider")]
            tls: None,
            tls_ends_at_proxy: false,
        }
    }

    /// Serves with TLS, at any address, with a certificate chain and its private key in PEM form.
    #[cfg(feature = "tls")]
    pub fn tls(self, chain: &[u8], private_key: &[u8]) -> io::Result<Self> {
        Ok(self.tls_config(crate::tls::server_config(chain, private_key)?))
    }

    /// Serves with TLS, at any address, with a rustls configuration of your own.
    ///
    /// It may be one that is shared with an HTTP server: with WebSocket alone, HTTP/2 is never offered.
    #[cfg(feature = "tls-no-provider")]
    #[must_use]
    pub fn tls_config(mut self, config: impl Into<Arc<rustls::ServerConfig>>) -> Self {
        self.tls = Some(config.into());
        self
    }

    /// Allows plain text at any address, because a proxy in front provides TLS.
    #[must_use]
    pub fn tls_ends_at_proxy(mut self) -> Self {
        self.tls_ends_at_proxy = true;
        self
    }

    fn has_tls(&self) -> bool {
        #[cfg(feature = "tls-no-provider")]
        return self.tls.is_some();
        #[cfg(not(feature = "tls-no-provider"))]
        false
    }
}

impl<T: Into<String>> From<T> for Listen {
    fn from(address: T) -> Self {
        Self::new(address)
    }
}

impl fmt::Debug for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listen").field("address", &self.address).finish_non_exhaustive()
    }
}

/// A bound socket that serves `/acp`, and `GET /health` without a key. That fails once the server
/// is draining.
#[derive(Debug)]
#[must_use = "nothing is served until it runs"]
pub struct Listener {
    server: Server,
    socket: TcpListener,
    address: SocketAddr,
    listen: Listen,
}

impl Server {
    /// Binds the address. Fails with [`io::ErrorKind::PermissionDenied`] rather than send keys and
    /// prompts unencrypted over a network.
    pub async fn listen(&self, listen: impl Into<Listen>) -> io::Result<Listener> {
        let listen = listen.into();
        let socket = bind(&listen).await;
        let socket = socket
            .map_err(|error| context(error, format_args!("cannot listen on {}", listen.address)))?;
        Ok(Listener { server: self.clone(), address: socket.local_addr()?, socket, listen })
    }
}

async fn bind(listen: &Listen) -> io::Result<TcpListener> {
    let address = tokio::net::lookup_host(&listen.address)
        .await?
        .min()
        .ok_or(io::ErrorKind::AddrNotAvailable)?;
    if !address.ip().to_canonical().is_loopback() && !listen.has_tls() && !listen.tls_ends_at_proxy
    {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "off loopback, use TLS or say that it ends at a proxy",
        ));
    }
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(HANDSHAKES as u32)
}

impl Listener {
    /// The URL for WebSocket clients. That for Streamable HTTP has `http` in place of `ws`.
    pub fn url(&self) -> String {
        format!("{}://{}/acp", if self.listen.has_tls() { "wss" } else { "ws" }, self.address)
    }

    /// Serves until Ctrl-C or SIGTERM, then [shuts down](Server::shut_down).
    pub async fn run(self) {
        self.run_draining(Duration::ZERO).await;
    }

    /// As [`run`](Self::run), but turns that are running first get `time` to [finish](Server::drain). A
    /// second signal cuts that short.
    pub async fn run_draining(self, time: Duration) {
        self.run_draining_on(time, stream::repeat(()).then(|()| termination())).await;
    }

    /// As [`run_draining`](Self::run_draining), for a program that listens for signals itself. Each item of
    /// `signals` counts as one, and so does their end.
    pub async fn run_draining_on(self, time: Duration, signals: impl Stream) {
        let (server, mut signals) = (self.server.clone(), pin!(signals.map(drop).fuse()));
        let drained = async {
            signals.next().await;
            select(signals.next(), pin!(server.drain(time))).await;
        };
        self.run_until(drained).await;
    }

    /// Serves until `stop` completes, then [shuts down](Server::shut_down).
    pub async fn run_until(self, stop: impl Future<Output = ()>) {
        let (sockets, tasks) = (Arc::new(self.sockets()), TaskTracker::new());
        let closing = sockets.closing.clone().drop_guard();
        select(pin!(stop), pin!(self.accept_all(&sockets, &tasks))).await;
        drop(self.socket);
        self.server.shut_down().await;
        drop(closing);
        tasks.close();
        timeout(LAST_WRITES, tasks.wait()).await.ok();
    }

    fn sockets(&self) -> Sockets {
        let sockets = Sockets::new(Host(Arc::new(self.server.clone())));
        #[cfg(feature = "tls-no-provider")]
        if let Some(config) = self.listen.tls.clone() {
            return sockets.with_tls(config);
        }
        sockets
    }

    async fn accept_all(&self, sockets: &Arc<Sockets>, tasks: &TaskTracker) {
        let handshakes = Arc::new(Semaphore::new(HANDSHAKES));
        while let Ok(place) = handshakes.clone().acquire_owned().await {
            match self.socket.accept().await {
                Ok((stream, peer)) => drop(tasks.spawn(sockets.clone().serve(stream, peer, place))),
                Err(error) => {
                    // Usually no descriptor is free, and trying again at once would spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

async fn termination() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        select(pin!(terminate.recv()), pin!(tokio::signal::ctrl_c())).await;
        return;
    }
    tokio::signal::ctrl_c().await.ok();
}
