use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use acp_types::*;
use serde::Serialize;

use super::client_handle::ClientHandle;
use super::display::{self, Reduction};
use super::machine::{Attachment, Fence, Session, Update};
use super::shared::{SharedConnection, SharedServer, SharedSession};
use crate::error::{Error, ErrorKind, Result};
use crate::files::Roots;
use crate::history::diff;
use crate::history::updates::tool_content;
use crate::peer::Principal;
use crate::protocol::event::{News, Place};
use crate::sync::lock;

/// An open session, during turns and between them.
///
/// Once the session is closed or has changed hands, whatever would send something fails. What is
/// sent while the session is being opened reaches the client with or after the answer to that.
#[derive(Clone)]
pub struct SessionHandle {
    pub(super) shared: Arc<SharedSession>,
    pub(super) connection: Arc<SharedConnection>,
    pub(super) attachment: Arc<Attachment>,
    pub(super) fence: Fence,
}

/// What goes with an update, as in [`News`].
#[derive(Clone, Copy, Default)]
pub(super) struct Context<'a> {
    pub(super) speaker: Option<&'a SessionId>,
    pub(super) meta: Option<&'a Meta>,
    pub(super) place: Place,
}

impl ClientHandle {
    /// The session `id`. Use it to check an id in custom params.
    ///
    /// # Errors
    ///
    /// Unless this connection has it open.
    pub fn session(&self, id: &SessionId) -> Result<SessionHandle> {
        let connection = self.connection.clone();
        let attachment = lock(&connection.state).machine.attachment(id)?.clone();
        let key = (self.peer().principal().clone(), id.clone());
        let shared = lock(&connection.host.shared().sessions).get(&key).cloned();
        let owned = shared.and_then(|shared| {
            let is_ours = |(owner, _): &(&Arc<_>, _)| Arc::ptr_eq(owner, &attachment);
            let fence =
                shared.read(|machine| machine.owner().filter(is_ours).map(|(_, fence)| fence))?;
            Some((shared, fence))
        });
        let (shared, fence) = owned.ok_or_else(|| Error::unknown_session(id))?;
        Ok(SessionHandle { shared, connection, attachment, fence })
    }
}

impl SessionHandle {
    /// The session's id.
    pub fn id(&self) -> &SessionId {
        self.attachment.session()
    }

    /// The session's folders.
    pub fn roots(&self) -> &Roots {
        &self.attachment.opening().roots
    }

    /// The user whose session it is.
    pub fn principal(&self) -> &Principal {
        &self.shared.principal
    }

    /// The client that has the session open.
    pub fn client(&self) -> ClientHandle {
        ClientHandle { connection: self.connection.clone(), info: self.attachment.client().clone() }
    }

    /// The present mode, if the session has modes. The client may change it during a turn.
    pub fn mode(&self) -> Option<SessionModeId> {
        self.shared.read(|machine| machine.mode().cloned())
    }

    /// The present value of an option. The client may change it during a turn.
    pub fn config(&self, option: &str) -> Option<SessionConfigValue> {
        self.shared.read(|machine| machine.config(&option.into()))
    }

    /// Gives this session modes of its own, in place of the [server's](super::AgentServer::modes).
    ///
    /// Do so in [`Agent::open`](super::Agent::open). Later, only a client that reads config options
    /// learns of other modes.
    pub async fn set_modes(&self, modes: SessionModeState) -> Result<()> {
        self.send(|machine| machine.set_modes(self.fence, &modes)).await
    }

    /// Switches to one of the session's modes.
    pub async fn set_mode(&self, mode: impl Into<SessionModeId>) -> Result<()> {
        self.update(CurrentModeUpdate::new(mode)).await
    }

    /// Sets an option to one of the values that it offers.
    pub async fn set_config(
        &self,
        option: &str,
        value: impl Into<SessionConfigValue>,
    ) -> Result<()> {
        let (option, value) = (option.into(), value.into());
        self.send(|machine| machine.set_config(self.fence, &option, &value)).await
    }

    /// Names the session in lists, unless its user has named it.
    pub async fn set_title(&self, title: impl Into<String>) -> Result<()> {
        self.update(SessionInfoUpdate::new().with_title(title)).await
    }

    /// Says something that belongs to no turn, as [`Turn::say`](super::Turn::say) does in one.
    ///
    /// The protocol allows this at any time, but a client may show it only with the next turn.
    pub async fn say(&self, text: impl AsRef<str>) -> Result<()> {
        let update = Update::Message(text.as_ref());
        self.send(|machine| machine.send(self.fence, update)).await
    }

    /// Sends any update that belongs to no turn: the session's commands, options or usage, or text and
    /// tool calls that come between turns. A tool call that is still open fails with the session.
    ///
    /// A [`ConfigOptionUpdate`] replaces the session's options. The one for its modes stays, unless the
    /// update has a `select` called `mode`, which then takes its place.
    pub async fn update(&self, update: impl Into<SessionUpdate>) -> Result<()> {
        self.send_update(self.fence, update.into(), Context::default()).await
    }

    /// Adds `item` to what the store keeps for the agent, which
    /// [`Setup::remembered`](super::Setup::remembered) gives back. Without a store it does nothing.
    ///
    /// This is for state that grows, such as a model's conversation. An item is written once, together
    /// with all that was sent before it, and always before the next tool runs. So after a crash the
    /// model knows what the user has seen. Leave out secrets.
    ///
    /// If the future is dropped, nothing has been added. So await it first, and then add the item to
    /// the state in memory: the two agree whenever the turn is cancelled.
    ///
    /// # Errors
    ///
    /// If the session is no longer open here, or the store has failed.
    pub fn remember<T: Serialize + ?Sized>(
        &self,
        item: &T,
    ) -> impl Future<Output = Result<()>> + Send + use<'_, T> {
        self.store_items(Json::new(item).map(|item| vec![item]), false)
    }

    /// Puts `items` in place of all that was [remembered](Self::remember), in one write. This is for
    /// a conversation that has been summarized.
    pub fn remember_only<T: Serialize>(
        &self,
        items: &[T],
    ) -> impl Future<Output = Result<()>> + Send + use<'_, T> {
        self.store_items(items.iter().map(Json::new).collect(), true)
    }

    async fn store_items(
        &self,
        items: serde_json::Result<Vec<Json>>,
        replaces: bool,
    ) -> Result<()> {
        let items = self.yielding(items.map_err(Error::from)).await?;
        // Unlike a send, this yields first, so that no cancel can come between the effect and the return.
        self.connection.driver.pace().await;
        let remember = |machine: &mut Session| machine.remember(self.fence, &items, replaces);
        self.yielding(self.shared.when_ready(remember).await).await
    }

    pub(super) fn server(&self) -> &SharedServer {
        self.shared.host.shared()
    }

    /// A diff reports a change that has been made, so its size must not fail the tool.
    pub(super) async fn send_update(
        &self,
        fence: Fence,
        mut update: SessionUpdate,
        Context { speaker, meta, place }: Context<'_>,
    ) -> Result<()> {
        let send = |machine: &mut Session, update: &SessionUpdate| {
            machine.send_news(fence, News { speaker, meta, place, ..update.into() }, true)
        };
        self.send_reducing(&mut update, &[diff::trim_all, display::omit_diffs], send).await
    }

    /// If `update` passes a limit, each of `reductions` in turn is applied to the content of its tool
    /// call, until it fits.
    pub(super) async fn send_reducing(
        &self,
        update: &mut SessionUpdate,
        reductions: &[Reduction],
        send: impl Fn(&mut Session, &SessionUpdate) -> Poll<Result<()>>,
    ) -> Result<()> {
        let mut reductions = reductions.iter();
        loop {
            let sent = self.send(|machine| send(machine, update)).await;
            let is_too_large = sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::Limit);
            match (reductions.next(), tool_content(update)) {
                (Some(reduce), Some(content)) if is_too_large => reduce(content),
                _ => return sent,
            }
        }
    }

    pub(super) async fn send(
        &self,
        send: impl FnMut(&mut Session) -> Poll<Result<()>>,
    ) -> Result<()> {
        let sent = self.shared.when_ready(send).await;
        if sent.is_ok() {
            self.connection.driver.pace().await;
        }
        self.yielding(sent).await
    }

    /// Yields before it reports an error. That is where a cancelled handler is dropped, so a loop that
    /// ignores errors cannot spin.
    pub(super) async fn yielding<T>(&self, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.shared.runtime.yield_now().await;
        }
        result
    }
}

impl fmt::Debug for SessionHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SessionHandle").field(self.id()).finish()
    }
}
