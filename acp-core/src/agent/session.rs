use std::fmt;
use std::sync::Arc;

use acp_types::*;

use super::connection::Connection;
use super::machine::{AgentMachine, Attachment, Fence, Update};
use super::{ClientHandle, Principal, display};
use crate::settings::Settings;
use crate::{Result, Roots};

/// An open session, during turns and between them.
///
/// Once the session is closed or has changed hands, whatever would send something fails. What is
/// sent while the session is being opened reaches the client with or after the answer to that.
#[derive(Clone)]
pub struct SessionHandle {
    pub(super) connection: Arc<Connection>,
    pub(super) attachment: Arc<Attachment>,
}

impl SessionHandle {
    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.attachment.id
    }

    /// The session's folders.
    pub fn roots(&self) -> &Roots {
        &self.attachment.roots
    }

    /// The user whose session it is.
    pub fn principal(&self) -> &Principal {
        self.connection.peer.principal()
    }

    /// The client that has the session open.
    pub fn client(&self) -> ClientHandle {
        ClientHandle { connection: self.connection.clone(), hello: self.attachment.client.clone() }
    }

    /// The present mode, if the session has modes. The client may change it during a turn.
    pub fn mode(&self) -> Option<SessionModeId> {
        Some(self.settings()?.modes.as_ref()?.current_mode_id.clone())
    }

    /// The present value of an option. The client may change it during a turn.
    pub fn config(&self, option: &str) -> Option<SessionConfigValue> {
        self.settings()?.value(&option.into())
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
        self.configure(self.fence(), |settings| settings.set(&option, &value)).await
    }

    /// Names the session in lists.
    pub async fn set_title(&self, title: impl Into<String>) -> Result<()> {
        self.update(SessionInfoUpdate::new().with_title(title)).await
    }

    /// Sends session state: commands, the mode, config options, session info or usage. Anything else
    /// belongs to a turn, and is an error here.
    ///
    /// A [`ConfigOptionUpdate`] replaces the session's options, apart from the one for its modes.
    pub async fn update(&self, update: impl Into<SessionUpdate>) -> Result<()> {
        self.update_under(self.fence(), update.into()).await
    }

    fn fence(&self) -> Fence {
        Fence::Session(self.attachment.number)
    }

    fn settings(&self) -> Option<Arc<Settings>> {
        self.connection.link.lock().settings(self.id())
    }

    /// Serializes an update. If that passes the frame limit, each of `reductions` in turn is applied
    /// to the content of its tool call, until it fits.
    pub(super) fn prepare(
        &self,
        notification: &mut SessionNotification,
        reductions: &[fn(&mut [ToolCallContent])],
    ) -> Result<Update> {
        let mut prepared = Update::new(notification, self.is_stored())?;
        for reduce in reductions {
            if self.connection.link.limits.check_frame(prepared.frame()).is_ok() {
                break;
            }
            reduce(display::tool_content(&mut notification.update));
            prepared = Update::new(notification, self.is_stored())?;
        }
        Ok(prepared)
    }

    pub(super) fn is_stored(&self) -> bool {
        self.connection.server.session_store().is_some()
    }

    pub(super) async fn update_under(&self, fence: Fence, update: SessionUpdate) -> Result<()> {
        match update {
            SessionUpdate::CurrentModeUpdate(CurrentModeUpdate { current_mode_id, .. }) => {
                self.configure(fence, |settings| settings.set_mode(&current_mode_id)).await
            }
            SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate { config_options, .. }) => {
                let replace = |settings: &mut Settings| {
                    settings.options = config_options;
                    Ok(())
                };
                self.configure(fence, replace).await
            }
            update => {
                // A diff reports a change that has been made, so its size must not fail the tool.
                let reductions = [display::trim_diffs, display::omit_diffs];
                let update =
                    self.prepare(&mut SessionNotification::new(self.id(), update), &reductions);
                self.send(fence, update).await
            }
        }
    }

    async fn configure(
        &self,
        fence: Fence,
        edit: impl FnOnce(&mut Settings) -> Result<()>,
    ) -> Result<()> {
        let sent = self.with_credit(fence, 0, |machine| machine.configure(self.id(), fence, edit));
        self.yielding(sent.await).await
    }

    pub(super) async fn send(&self, fence: Fence, update: Result<Update>) -> Result<()> {
        let sent = match update
            .and_then(|it| self.connection.link.limits.check_frame(it.frame()).map(|()| it))
        {
            Ok(update) => {
                let bytes = update.frame().len();
                self.with_credit(fence, bytes, |machine| {
                    machine.send_update(self.id(), fence, update)
                })
                .await
            }
            Err(error) => Err(error),
        };
        self.yielding(sent).await
    }

    fn with_credit(
        &self,
        fence: Fence,
        bytes: usize,
        send: impl FnOnce(&mut AgentMachine) -> Result<()>,
    ) -> impl Future<Output = Result<()>> {
        let may_send = move |machine: &mut AgentMachine, waker: &_, is_in_line| {
            machine.poll_may_send(self.id(), fence, bytes, waker, is_in_line)
        };
        self.connection.link.send_paced(bytes, may_send, send)
    }

    /// Yields before it reports an error. That is where a cancelled handler is dropped, so a loop that
    /// ignores errors cannot spin.
    pub(super) async fn yielding<T>(&self, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.connection.link.runtime.yield_now().await;
        }
        result
    }
}

impl fmt::Debug for SessionHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SessionHandle").field(self.id()).finish()
    }
}
