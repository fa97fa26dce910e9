//! An axum app with users of its own that mounts `/acp`: `cargo run --example service -- NAME…`.
//! It prints a key for each name, and each user sees only their own sessions.

use std::sync::Arc;

use acp_core::agent::{AgentServer, Principal, Turn};
use acp_core::store::MemoryStore;
use acp_core::types::StopReason;
use acp_transport_http::{Admission, Applicant, Key, Server, StreamableHttp};
use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;

async fn prompt(turn: Turn) -> acp_core::Result<StopReason> {
    turn.say(format!("Hello, {}", turn.session().principal().as_str())).await?;
    Ok(StopReason::EndTurn)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let users = std::env::args().skip(1).map(|name| Ok((Principal::new(name), Key::generate()?)));
    let users: Arc<[_]> = users.collect::<std::io::Result<_>>()?;
    users.iter().for_each(|(user, key)| println!("{}: {}", user.as_str(), key.expose()));

    let admission = Admission::authenticator(move |applicant: Applicant| {
        let users = users.clone();
        async move {
            users.iter().find(|(_, key)| applicant.key() == Some(key)).map(|(user, _)| user.clone())
        }
    });
    let server = Server::new(
        AgentServer::new("service", "0.1.0", prompt).store(MemoryStore::new()),
        admission,
    )
    .with_transport(StreamableHttp::new());
    let app = Router::new().route("/", get(async || "The rest of the app")).merge(server.router());

    let listener = tokio::net::TcpListener::bind("127.0.0.1:8765").await?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    // Before axum's own shutdown, which waits for every response to end.
    let stopped = async move {
        tokio::signal::ctrl_c().await.ok();
        server.shut_down().await;
    };
    axum::serve(listener, app).with_graceful_shutdown(stopped).await
}
