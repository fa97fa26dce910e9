use std::sync::Arc;

use acp_types::*;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;
use crate::protocol::additions::merge_meta;
use crate::protocol::codec::Version;
use crate::protocol::settings::Settings;
use crate::protocol::v1::V1;

/// What an agent offers on every connection. Its machines share one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AgentConfig {
    /// The answer to `initialize`. What it does not advertise is refused, apart from `session/close`.
    pub hello: InitializeResponse,
    /// The bounds on memory and time.
    pub limits: Arc<Limits>,
    /// Where closed sessions are found.
    pub history: HistoryKind,
    /// Whether users must log in.
    pub login: LoginKind,
    /// Whether tools need approval in every session, and not only in sealed ones.
    pub is_attended: bool,
    /// Whether `_session/steering` goes to the running turn, and is no custom request.
    pub(super) takes_steering: bool,
    /// What is announced whenever a session is opened.
    pub(super) commands: Option<SessionUpdate>,
    pub(super) settings: Arc<Settings>,
    /// The newest version that is served. Version 1 always is.
    newest: &'static dyn Version,
}

/// Where an agent finds closed sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HistoryKind {
    /// Nowhere.
    None,
    /// In a [store](crate::store::SessionStore), which the session machine writes to.
    Store,
    /// In the agent's own backend.
    Own,
}

/// Whether users must log in before they get sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoginKind {
    /// They need not.
    None,
    /// On each connection.
    Required,
    /// Unless a check finds credentials from earlier.
    Remembered,
}

impl AgentConfig {
    /// An agent of this name and version, with no optional capability.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            hello: InitializeResponse::new(ProtocolVersion::V1)
                .with_agent_info(Implementation::new(name, version)),
            limits: Arc::default(),
            history: HistoryKind::None,
            login: LoginKind::None,
            is_attended: true,
            takes_steering: false,
            commands: None,
            settings: Arc::default(),
            newest: &V1,
        }
    }

    /// Sets the slash commands to announce whenever a session is opened.
    pub fn set_commands(&mut self, commands: impl IntoIterator<Item = AvailableCommand>) {
        let update = AvailableCommandsUpdate::new(commands);
        self.commands = (!update.available_commands.is_empty()).then(|| update.into());
    }

    /// Sets the modes that each session starts with.
    ///
    /// # Errors
    ///
    /// If an id is used twice, or the current mode is not among them.
    pub fn set_modes(&mut self, modes: SessionModeState) -> Result<()> {
        self.settings = Arc::new(self.settings.edited(|settings| settings.replace_modes(modes))?);
        Ok(())
    }

    /// Adds an option that each session starts with.
    ///
    /// # Errors
    ///
    /// If an id is used twice, or the current value is not among those offered.
    pub fn add_option(&mut self, option: SessionConfigOption) -> Result<()> {
        self.settings = Arc::new(self.settings.edited(|settings| {
            settings.options.push(option);
            Ok(())
        })?);
        Ok(())
    }

    /// Lets the mode and each `select` option take values that they do not list.
    pub fn accept_unlisted_values(&mut self) {
        Arc::make_mut(&mut self.settings).accepts_unlisted = true;
    }

    /// Advertises steering, and has its messages [wait](super::Session::poll_steering) for the turn.
    pub fn accept_steering(&mut self) {
        let mark = Meta::new(&serde_json::json!({ "steering": { "supported": true } })).ok();
        (self.hello.meta, self.takes_steering) = (merge_meta(self.hello.meta.take(), mark), true);
    }

    /// Also serves [version 2](acp_types::v2) of the protocol, to a client that asks for it. That version
    /// promises a list and a resume, so the agent should have a [history](Self::history).
    #[cfg(feature = "v2")]
    pub fn serve_v2(&mut self) {
        self.newest = &crate::protocol::v2::V2;
    }

    /// The newest version that is no newer than `wanted`, or else the oldest (INIT-2).
    pub(super) fn version_for(&self, wanted: ProtocolVersion) -> &'static dyn Version {
        if wanted >= self.newest.conduct().number { self.newest } else { &V1 }
    }

    pub(super) fn has_terminal_login(&self) -> bool {
        self.hello.auth_methods.iter().any(|method| matches!(method, AuthMethod::Terminal(_)))
    }

    /// An error as it may be sent: an agent with no way to log in must not ask for one (AUTH-2).
    pub(super) fn sendable(&self, error: Error) -> Error {
        if error.meaning() == ErrorKind::AuthRequired && self.hello.auth_methods.is_empty() {
            return error.into_plain();
        }
        error
    }
}
