//! Stands between an editor and an agent, logs each request and lets no command run:
//! `cargo run --example proxy -- PROGRAM ARGS…`. Methods that it does not know pass through.

use acp_core::proxy::{Proxy, Side};
use acp_core::rpc::Message;
use acp_core::{Error, Result};
use acp_transport_stdio::{Program, relay};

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
    let mut words = std::env::args_os().skip(1);
    let name = words.next().ok_or_else(|| Error::other("usage: PROGRAM ARGS…"))?;
    relay(&Proxy::new().inspect(inspect), Program::new(name).args(words)).await
}
