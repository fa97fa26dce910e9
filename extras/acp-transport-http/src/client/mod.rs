//! The client's side: one task that posts frames, and reads a stream for the connection and each session.

mod channels;
mod decoder;
#[cfg(test)]
mod decoder_tests;
mod early;
mod follow;
mod hello;
mod ledger;
mod pool;
mod post;
mod queue;
mod receipts;
mod retries;
mod run;
mod shared;

use std::io;

use acp_core::client::{Client, Connection};
use acp_core::transport::Transport;
use acp_core::{Limits, TokioRuntime};
use acp_transport_ws::Remote;
use acp_transport_ws::extend::Dialer;

/// Connects to `remote` and initializes the agent there: over Streamable HTTP for `http://` and
/// `https://`, and over a WebSocket for `ws://` and `wss://` (WS-5).
///
/// With TLS it speaks HTTP/2 if the server does. If the server agrees, the connection is
/// [resumed](acp_core::resumable) whenever its link has been down, for up to [`Limits::away`].
///
/// ```no_run
/// # async fn example() -> acp_core::Result<()> {
/// use acp_core::client::Client;
/// use acp_transport_http::{Key, Remote, connect};
///
/// let remote = Remote::new("https://agent.example/acp")?.key(&Key::require_env()?)?;
/// let agent = connect(Client::new("my-editor", "1.0"), &remote).await?;
/// # Ok(()) }
/// ```
pub async fn connect(client: Client, remote: &Remote) -> acp_core::Result<Connection> {
    let limits = client.current_limits().clone();
    client
        .connect_with(|| async { Ok(transport(remote, &limits).await?) }, TokioRuntime::current())
        .await
}

/// The connection to `remote` as a transport, for a proxy. A client uses [`connect`].
///
/// Streamable HTTP reaches the server only with the first frame. If that fails, the transport's stream ends
/// with the cause, as an error of the kind [`NotConnected`](io::ErrorKind::NotConnected).
pub async fn transport(remote: &Remote, limits: &Limits) -> io::Result<Box<dyn Transport>> {
    let Some(dialer) = Dialer::new(remote)? else {
        return Ok(Box::new(remote.transport(limits).await?));
    };
    let (transport, user) = channels::pair();
    tokio::spawn(run::run(shared::Shared::new(dialer, limits)?, user));
    Ok(Box::new(transport))
}
