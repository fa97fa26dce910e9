//! Changes to a session's mode and options. They may come during a turn too (CONF-5).

use std::sync::Arc;
use std::task::{Poll, ready};

use acp_types::*;

use super::job::{Fence, Job, Outcome};
use super::state::{ChangeStage, Owner, OwnerPhase, PendingChange, Requester, Session, Writer};
use crate::agent::machine::message::ToConnection;
use crate::error::{Error, Result};
use crate::protocol::event::News;
use crate::protocol::request::Change;
use crate::protocol::settings::Settings;

impl Session {
    /// The present mode, if the session has modes.
    pub fn mode(&self) -> Option<&SessionModeId> {
        Some(&self.settings.modes.as_ref()?.current_mode_id)
    }

    /// The present value of an option.
    pub fn config(&self, option: &SessionConfigId) -> Option<SessionConfigValue> {
        self.settings.value(option)
    }

    /// Sets an option on the agent's behalf. That goes before a client's change which waits for its
    /// [`Job::Configure`].
    ///
    /// # Errors
    ///
    /// If the fence has ended, or the option does not offer the value.
    pub fn set_config(
        &mut self,
        fence: Fence,
        option: &SessionConfigId,
        value: &SessionConfigValue,
    ) -> Poll<Result<()>> {
        ready!(self.configure(fence, None, |settings| settings.set(option, value)))?;
        // An agent that is asked for one value may answer with another.
        if let Some(pending) = self.change.as_mut().filter(|it| it.change.option == *option) {
            pending.change.value = value.clone();
        }
        Poll::Ready(Ok(()))
    }

    /// Replaces the session's modes on the agent's behalf.
    ///
    /// # Errors
    ///
    /// If the fence has ended, an id is used twice, or the current mode is not among them.
    pub fn set_modes(&mut self, fence: Fence, modes: &SessionModeState) -> Poll<Result<()>> {
        self.configure(fence, None, |settings| settings.replace_modes(modes.clone()))
    }

    /// A change by the agent. While the session opens it only sets defaults, which stored values
    /// override, and the answer to the opening request carries the result.
    pub(super) fn configure(
        &mut self,
        fence: Fence,
        cause: Option<News<'_>>,
        edit: impl FnOnce(&mut Settings) -> Result<()>,
    ) -> Poll<Result<()>> {
        ready!(self.poll_room(fence))?;
        let old = self.edit_settings(edit)?;
        match &self.owner {
            Some(Owner { phase: OwnerPhase::Opening { .. }, .. }) => self.restore_stored_values(),
            Some(owner) => {
                for mut update in owner.attachment.client.codec.reconfigured(&old, &self.settings) {
                    let meta = cause.and_then(|cause| take_over_meta(&mut update, cause));
                    self.deliver(News { meta, ..(&update).into() })?;
                }
                self.note_change(0);
                self.write_if_due();
            }
            None => {}
        }
        Poll::Ready(Ok(()))
    }

    /// A stored value that would no longer be accepted leaves the default.
    pub(super) fn restore_stored_values(&mut self) {
        if let Some(Owner { phase: OwnerPhase::Opening { stored_values, .. }, .. }) = &self.owner {
            for (option, value) in stored_values {
                if let Ok(edited) = self.settings.edited(|settings| settings.set(option, value)) {
                    self.settings = Arc::new(edited);
                }
            }
        }
    }

    /// Returns the settings as they were.
    fn edit_settings(
        &mut self,
        edit: impl FnOnce(&mut Settings) -> Result<()>,
    ) -> Result<Arc<Settings>> {
        let edited = Arc::new(self.settings.edited(edit)?);
        Ok(std::mem::replace(&mut self.settings, edited))
    }

    pub(super) fn begin_change(&mut self, mut requester: Requester, mut change: Change) {
        let value = match self.check_change(&requester, &mut change) {
            Ok(value) => value,
            Err(error) => return self.refuse(&mut requester, error),
        };
        let job = self.start(Job::Configure(change.option.clone(), value));
        self.change =
            Some(Box::new(PendingChange { requester, change, stage: ChangeStage::Asking(job) }));
    }

    /// Returns the value as [`config`](Self::config) would give it, however the client wrote it.
    fn check_change(
        &self,
        requester: &Requester,
        change: &mut Change,
    ) -> Result<SessionConfigValue> {
        if requester.is_cancelled {
            return Err(Error::request_cancelled());
        }
        self.open_for(requester.connection())?;
        change.option = requester.client.codec.option_of(change, &self.settings)?;
        let edited =
            self.settings.edited(|settings| settings.set(&change.option, &change.value))?;
        Ok(edited.value(&change.option).unwrap_or_else(|| change.value.clone()))
    }

    pub(super) fn stop_change(&mut self) {
        if let Some(ChangeStage::Asking(job)) = self.change.as_ref().map(|change| change.stage) {
            self.stop(Some(job));
        }
    }

    /// Once the agent has agreed, the change is made even if the request was cancelled meanwhile.
    pub(super) fn finish_configuring(&mut self, verdict: Result<Outcome>) {
        let Some(mut pending) = self.change.take() else { return };
        let Change { option, value, .. } = &pending.change;
        let verdict = verdict.map_err(Error::into_handler_failure);
        match verdict.and_then(|_| self.edit_settings(|settings| settings.set(option, value))) {
            Ok(_) => {
                pending.stage = ChangeStage::Flushing(self.flush_changes());
                self.change = Some(pending);
            }
            Err(error) => self.refuse(&mut pending.requester, error),
        }
    }

    /// The change is in force whether the store has it or not, and a later write brings it there.
    /// So only the loss of the session makes it fail now.
    pub(super) fn advance_change(&mut self) {
        let Some(ChangeStage::Flushing(mark)) = self.change.as_ref().map(|it| it.stage) else {
            return;
        };
        let Some(mut pending) = self.check_saved(mark).and_then(|_| self.change.take()) else {
            return;
        };
        if let Some(Writer::Lost(error)) = self.saving.as_ref().map(|saving| &saving.writer) {
            return self.refuse(&mut pending.requester, error.clone());
        }
        let Requester { client, request: Some(request), .. } = pending.requester else { return };
        let (update, answer) = client.codec.changed(&request, &pending.change, &self.settings);
        if let Some(update) = update {
            self.deliver((&update).into()).ok();
        }
        self.output(client.connection, ToConnection::Answer(request, answer));
    }
}

/// Gives `update` the `_meta` of the agent's own, if that is of its kind. Returns the notification's.
fn take_over_meta<'a>(update: &mut SessionUpdate, cause: News<'a>) -> Option<&'a Meta> {
    match (update, cause.other()?) {
        (SessionUpdate::CurrentModeUpdate(ours), SessionUpdate::CurrentModeUpdate(own)) => {
            *ours = own.clone()
        }
        (SessionUpdate::ConfigOptionUpdate(ours), SessionUpdate::ConfigOptionUpdate(own)) => {
            (ours.meta, ours.unknown) = (own.meta.clone(), own.unknown.clone());
        }
        _ => return None,
    }
    cause.meta
}
