//! Starting an agent as a child process.

mod child;
mod program;
#[cfg(unix)]
mod session;
mod tail;
mod tree;

use std::io::{self, Write};

use acp_core::agent::Peer;
use acp_core::client::{Client, Connection};
use acp_core::proxy::Proxy;
use acp_core::{Result, TokioRuntime};

pub use self::child::child_transport;
pub use self::program::Program;
pub use self::tail::StderrTail;
pub use self::tree::{Pipes, ProcessTree};

/// Starts `program` as an agent and initializes it.
///
/// The agent's stderr is always drained, and if the agent dies, its last lines are in the error.
/// When the connection is closed, the agent gets the end of its input, and [`Limits::settle`] plus a
/// second to exit. Then it gets SIGTERM and one more second, and is killed with
/// [all that it started](ProcessTree). If the runtime shuts down first, they are killed at once.
///
/// [`Limits::settle`]: acp_core::Limits::settle
///
/// ```no_run
/// # async fn example() -> acp_core::Result<()> {
/// use acp_core::client::Client;
/// use acp_transport_stdio::{Program, spawn};
///
/// let agent = spawn(Client::new("my-editor", "1.0"), Program::new("some-agent").arg("--acp")).await?;
/// let session = agent.new_session(std::env::current_dir()?).await?;
/// # Ok(()) }
/// ```
pub async fn spawn(client: Client, program: Program) -> Result<Connection> {
    let limits = client.current_limits().clone();
    client
        .connect_with(|| async { Ok(child_transport(&program, &limits)?) }, TokioRuntime::current())
        .await
}

/// Stands in for `program`: starts it, and relays between it and the client on this process's stdin
/// and stdout until either ends. Its stderr is passed on, unless [`Program::on_stderr`] takes it.
/// A [signal](crate::transport#signals) counts as the end of the client.
///
/// ```no_run
/// # async fn example() -> acp_core::Result<()> {
/// use acp_core::proxy::Proxy;
/// use acp_transport_stdio::{Program, relay};
///
/// relay(&Proxy::new(), Program::new("some-agent")).await
/// # }
/// ```
pub async fn relay(proxy: &Proxy, mut program: Program) -> Result<()> {
    if program.on_stderr.is_none() {
        program = program.on_stderr(|bytes| drop(io::stderr().write_all(bytes)));
    }
    let client = crate::transport(proxy.current_limits())?;
    let agent = child_transport(&program, proxy.current_limits())?;
    proxy.relay(client, agent, TokioRuntime::current(), Peer::local()).await
}
