#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod lines;
#[cfg(any(unix, feature = "spawn"))]
mod pipe;
#[cfg(unix)]
mod reprieve;
#[cfg(feature = "spawn")]
mod spawn;
mod stdio;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use acp_core::TokioRuntime;
use acp_core::agent::{AgentServer, Peer};
use tokio::task::JoinSet;
use tracing::Instrument;

pub use self::lines::Lines;
#[cfg(feature = "spawn")]
pub use self::spawn::{Pipes, ProcessTree, Program, StderrTail, child_transport, relay, spawn};
pub use self::stdio::transport;

const HINT: &str = r#"This is an ACP agent. It is waiting on stdin for JSON-RPC from an editor or another client.
To try it, run `acp prompt hello -- THIS_PROGRAM`, or paste this line. Ctrl-D ends it.
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}"#;

/// Serves the client on this process's stdin and stdout, until its input ends or SIGTERM comes.
///
/// Turns are then cancelled and every other request is answered before this returns. See
/// [`transport`] for what becomes of the standard streams and of signals.
pub async fn serve(server: impl Into<Arc<AgentServer>>) -> io::Result<()> {
    if io::stdin().is_terminal() {
        eprintln!("{}", HINT.replace("THIS_PROGRAM", &std::env::args().next().unwrap_or_default()));
    }
    let server = server.into();
    let transport = transport(server.current_limits())?;
    // Each time that a task wakes `main`, tokio first asks the system for events. Among tasks it does
    // not. The set ends the task if this future is dropped.
    let mut task = JoinSet::new();
    task.spawn(server.serve(transport, TokioRuntime::current(), Peer::local()).in_current_span());
    match task.join_all().await.pop().unwrap_or(Ok(())) {
        // A client that has gone is how an agent's life ends.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}
