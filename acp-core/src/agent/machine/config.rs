//! Changes to a session's mode and options. They take effect at once, during a turn too (CONF-5).

use std::sync::Arc;

use acp_types::*;

use super::session::{Session, State};
use super::{AgentMachine, Attachment, Change, Errand, Fence};
use crate::settings::{Settings, not_offered};
use crate::{Error, Result, capabilities};

/// A client's change that has been made, and of which the agent is yet to be told.
#[derive(Debug)]
pub(crate) struct Applied {
    pub(crate) attachment: Arc<Attachment>,
    pub(crate) change: Change,
    previous: SessionConfigValue,
    /// The options just after the change, for an answer that comes after the session has closed.
    options: Vec<SessionConfigOption>,
}

impl Session {
    /// CONF-2, CONF-3
    pub(super) fn visible_options(&self, attachment: &Attachment) -> Vec<SessionConfigOption> {
        let mut options = self.settings.with_mode_option();
        if !capabilities::shows_boolean_options(&attachment.client.client_capabilities) {
            options.retain(|option| !matches!(option.kind, SessionConfigKind::Boolean(_)));
        }
        options
    }

    /// A stored value that is no longer offered leaves the default.
    pub(super) fn restore_settings(&mut self) {
        for (option, value) in &self.restored {
            Arc::make_mut(&mut self.settings).set(option, value).ok();
        }
    }

    fn edit_settings(&mut self, edit: impl FnOnce(&mut Settings) -> Result<()>) -> Result<()> {
        let mut settings = Settings::clone(&self.settings);
        edit(&mut settings)?;
        settings.check()?;
        self.settings = Arc::new(settings);
        self.journal.iter_mut().for_each(|journal| journal.touch());
        Ok(())
    }
}

impl AgentMachine {
    pub(super) fn change(
        &mut self,
        id: &SessionId,
        request: &RequestId,
        change: Change,
    ) -> Result<()> {
        let session = self.sessions.get_mut(id).ok_or_else(|| Error::unknown_session(id))?;
        if session.is_in_transit() {
            session.changes.push((request.clone(), change));
            return Ok(());
        }
        let attachment = session.open().ok_or_else(|| Error::unknown_session(id))?.clone();
        let visible = session.visible_options(&attachment);
        if change.by_set_mode && session.settings.modes.is_none() {
            return Err(Error::method_not_found(SetSessionModeRequest::METHOD));
        } else if visible.is_empty() {
            return Err(Error::method_not_found(SetSessionConfigOptionRequest::METHOD));
        }
        let previous = session
            .settings
            .value(&change.option)
            .filter(|_| visible.iter().any(|it| it.id == change.option));
        let previous =
            previous.ok_or_else(|| not_offered("config option", change.option.as_str()))?;
        session.edit_settings(|settings| settings.set(&change.option, &change.value))?;
        let options = session.visible_options(&attachment);
        self.start_errand(
            request,
            Errand::Changed(Applied { attachment, change, previous, options }),
        );
        Ok(())
    }

    pub(super) fn resume_changes(&mut self, id: &SessionId) {
        let changes = self.sessions.get_mut(id).map(|session| std::mem::take(&mut session.changes));
        for (request, change) in changes.unwrap_or_default() {
            if let Err(error) = self.change(id, &request, change) {
                self.rpc.fail(&request, &error);
            }
        }
    }

    /// Answers a change with the agent's verdict. One that it refused is undone, unless a later one
    /// has replaced it.
    pub(crate) fn finish_change(
        &mut self,
        request: &RequestId,
        applied: Applied,
        verdict: Result<()>,
    ) {
        let Applied { attachment, change, previous, mut options } = applied;
        if let Ok(session) = self.fenced(&attachment.id, Fence::Session(attachment.number)) {
            let key =
                |value: &SessionConfigValue| (value.as_bool(), value.as_str().map(String::from));
            if verdict.is_err()
                && session.settings.value(&change.option).as_ref().map(key)
                    == Some(key(&change.value))
            {
                session.edit_settings(|settings| settings.set(&change.option, &previous)).ok();
            }
            options = session.visible_options(&attachment);
            // The answer covers the way that the client chose, and an update the other (CONF-9).
            match &session.settings.modes {
                Some(modes) if verdict.is_ok() && session.settings.is_mode(&change.option) => {
                    let update: SessionUpdate = match change.by_set_mode {
                        true => ConfigOptionUpdate::new(options.clone()).into(),
                        false => CurrentModeUpdate::new(&modes.current_mode_id).into(),
                    };
                    self.announce(&attachment.id, update);
                }
                _ => {}
            }
        }
        match verdict.map_err(|error| self.screen(error)) {
            Err(error) => self.rpc.fail(request, &error),
            Ok(()) if change.by_set_mode => {
                self.rpc.respond(request, Ok(SetSessionModeResponse::new()))
            }
            Ok(()) => self.rpc.respond(request, Ok(SetSessionConfigOptionResponse::new(options))),
        }
    }

    /// A change by the agent. While the session opens it only sets defaults, which stored values
    /// override, and the answer to the opening request carries the result.
    pub(crate) fn configure(
        &mut self,
        id: &SessionId,
        fence: Fence,
        edit: impl FnOnce(&mut Settings) -> Result<()>,
    ) -> Result<()> {
        let session = self.fenced(id, fence)?;
        let mode = |session: &Session| {
            session.settings.modes.as_ref().map(|modes| modes.current_mode_id.clone())
        };
        let mode_before = mode(session);
        session.edit_settings(edit)?;
        let State::Open(attachment) = &session.state else {
            session.restore_settings();
            return Ok(());
        };
        let (options, mode) = (session.visible_options(attachment), mode(session));
        if let Some(mode) = mode.filter(|mode| Some(mode) != mode_before.as_ref()) {
            self.announce(id, CurrentModeUpdate::new(mode));
        }
        self.announce(id, ConfigOptionUpdate::new(options));
        Ok(())
    }

    pub(crate) fn settings(&mut self, id: &SessionId) -> Option<Arc<Settings>> {
        Some(self.sessions.get(id)?.settings.clone())
    }

    fn announce(&mut self, id: &SessionId, update: impl Into<SessionUpdate>) {
        self.rpc.notify(&SessionNotification::new(id, update));
    }
}
