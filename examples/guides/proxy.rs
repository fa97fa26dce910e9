//! Stands between an editor and an agent, logs each request and lets no command run:
//! `cargo run --example proxy -- PROGRAM ARGS…`. Methods that it does not know pass through.

use acp_core::agent::Peer;
use acp_core::proxy::{Proxy, Side};
use acp_core::rpc::Message;
use acp_core::{Error, Limits, Result, TokioRuntime};
use acp_transport_stdio::{Program, child_transport};

fn inspect(from: Side, message: &Message<'_>) -> Result<()> {
    if let Message::Request { method, .. } = message {
        eprintln!("{from:?}: {method:?}");
        if method == "terminal/create" {
            return Err(Error::other("commands are not allowed here"));
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (mut words, limits) = (std::env::args_os().skip(1), Limits::default());
    let program =
        Program::new(words.next().ok_or_else(|| Error::other("usage: PROGRAM ARGS…"))?).args(words);
    let (editor, agent) =
        (acp_transport_stdio::transport(&limits)?, child_transport(&program, &limits)?);
    Proxy::new().inspect(inspect).relay(editor, agent, TokioRuntime::current(), Peer::local()).await
}
