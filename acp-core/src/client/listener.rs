use std::future::poll_fn;

use super::activity::Activity;
use super::machine::SessionKey;
use super::shared::AgentHandle;

/// The stream of what belongs to no open session: frames that were [dropped](Activity::Dropped), changes
/// of the login and of the [link](Activity::Link), and the elicitations that come during a login, the
/// opening of a session or another call. It does not keep the connection open.
///
/// Read it while such a call runs, since the agent waits for the answer. While there is no listener,
/// those elicitations are answered `cancel`.
///
/// ```
/// use acp_core::client::{Activity, Connection};
///
/// async fn log_in(agent: &Connection) -> acp_core::Result<()> {
///     let mut listener = agent.listen()?;
///     let mut login = std::pin::pin!(agent.authenticate("browser"));
///     loop {
///         tokio::select! {
///             result = &mut login => return result,
///             Some(activity) = listener.next_activity() => {
///                 if let Activity::Elicitation(request) = activity {
///                     println!("{:?}", request.params().message);
///                     request.decline();
///                 }
///             }
///         }
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Listener {
    pub(super) agent: AgentHandle,
    pub(super) key: SessionKey,
}

impl Listener {
    /// What comes next, or `None` once the connection has ended. Dropping the future loses nothing.
    pub async fn next_activity(&mut self) -> Option<Activity> {
        let event = poll_fn(|cx| self.agent.0.poll_read(self.key, cx)).await?;
        Some(Activity::new(event, &self.agent))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.agent.0.forget(self.key);
    }
}
