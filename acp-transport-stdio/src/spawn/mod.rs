//! Starting an agent as a child process.

mod child;
mod program;
mod tree;

use acp_core::client::{Client, Connection};
use acp_core::{Result, TokioRuntime};

pub use self::child::child_transport;
pub use self::program::Program;
pub use self::tree::{Pipes, ProcessTree};

/// Starts `program` as an agent and initializes it.
///
/// The agent's stderr is always drained, and if the agent dies, its last lines are in the error.
/// When the connection is closed, the agent gets the end of its input and two seconds, and then its
/// whole process group is ended. If the runtime shuts down first, the group is killed at once.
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
    let transport = child_transport(&program, client.current_limits())?;
    client.connect(transport, TokioRuntime::current()).await
}
