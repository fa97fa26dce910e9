//! One of our sessions, joined to one of the backend's.

use std::sync::{Arc, Mutex};

use acp_core::agent::{CurrentRequest, Hold, SessionHandle, Turn};
use acp_core::client::{self, Activity, Connection, Elicitation, Event, Origin, PermissionRequest};
use acp_core::types::*;
use acp_core::{Error, Result};
use tokio::sync::oneshot;

use crate::front::{add_to_answer, lock, request_meta};

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) session: SessionHandle,
    pub(crate) backend: client::SessionHandle,
    agent: Connection,
    /// Where the end of the running turn goes.
    ended: Arc<Mutex<Option<oneshot::Sender<Result<PromptResponse>>>>>,
}

impl Link {
    pub(crate) fn new(
        session: SessionHandle,
        backend: client::SessionHandle,
        agent: Connection,
    ) -> Self {
        Self { session, backend, agent, ended: Arc::default() }
    }

    /// Only starts and stops the backend's turn. What that says comes through [`relay`](Self::relay).
    pub(crate) async fn run_turn(self, turn: Hold) -> Result<StopReason> {
        let mut request = PromptRequest::new(self.backend.id(), turn.prompt().to_vec());
        request.meta = turn.meta().cloned();
        let (ended, mut ending) = oneshot::channel();
        *lock(&self.ended) = Some(ended);
        self.backend.send(request).await?;
        let response = tokio::select! {
            response = &mut ending => response,
            () = turn.cancelled() => {
                let mut cancel = CancelNotification::new(self.session.id());
                cancel.meta = turn.cancel_meta();
                self.cancel(cancel);
                ending.await
            }
        };
        let response = response.map_err(Error::from_source)?.map_err(Error::into_own)?;
        turn.set_response(response.clone());
        Ok(response.stop_reason)
    }

    /// For the session, or for one of its subagents.
    pub(crate) fn cancel(&self, mut cancel: CancelNotification) {
        if cancel.session_id == *self.session.id() {
            cancel.session_id = self.backend.id().clone();
        }
        self.agent.cancel(&cancel).ok();
    }

    /// Passes on all that the backend says, during turns and between them, until its session ends.
    pub(crate) async fn relay(self, mut backend: client::Session) {
        while let Some(activity) = backend.next_activity().await {
            if let Err(error) = self.relay_one(activity).await {
                tracing::warn!(%error, "cannot relay what the backend has sent");
            }
        }
    }

    async fn relay_one(&self, activity: Activity) -> Result<()> {
        match activity {
            Activity::Event(Event::Update { update, origin, meta }) => {
                self.relay_update(self.session.id(), update, origin, meta).await
            }
            Activity::Subagent { id, update, origin, meta } => {
                self.relay_update(&id, update, origin, meta).await
            }
            Activity::Event(Event::TurnEnded(response)) => {
                if let Some(ended) = lock(&self.ended).take() {
                    ended.send(response).ok();
                }
                Ok(())
            }
            // A question must not hold up the updates behind it, and a subagent's may outlast the turn.
            Activity::Event(Event::Permission(request)) => {
                self.session.background(|work| ask(work, request))
            }
            Activity::Elicitation(form) => self.session.background(|work| elicit(work, form)),
            Activity::ElicitationCompleted(done) => {
                self.session.client().complete_elicitation(done).await
            }
            Activity::Notification(call) if call.method.starts_with('_') => {
                let params = readdress(&call.params, self.backend.id(), self.session.id())?;
                self.session.client().notify_raw(&call.method, &params).await
            }
            _ => Ok(()),
        }
    }

    async fn relay_update(
        &self,
        speaker: &SessionId,
        update: SessionUpdate,
        origin: Origin,
        meta: Option<Meta>,
    ) -> Result<()> {
        // The store has the history already, but it keeps no commands.
        if origin == Origin::Replay && !matches!(update, SessionUpdate::AvailableCommandsUpdate(_))
        {
            return Ok(());
        }
        let mut notification = SessionNotification::new(speaker, update);
        notification.meta = meta;
        self.session.relay(notification).await
    }

    /// Gives the session the backend's modes and options, and the backend the values that were stored.
    pub(crate) async fn share_settings(&self) -> Result<()> {
        if let Some(modes) = self.backend.modes() {
            self.session.set_modes(modes).await?;
        }
        self.share_options().await?;
        if let Err(error) = self.restore_settings().await {
            // While the session opens, a stored value stands. So the truth follows the answer.
            let link = self.clone();
            self.session.background(async move |work: Turn| {
                let notice =
                    Notice::new(NoticeSeverity::Warning, "A setting could not be restored");
                work.update(notice.with_description(error.to_string())).await?;
                if let Some(modes) = link.backend.modes() {
                    link.session.set_modes(modes).await?;
                }
                link.share_options().await
            })?;
        }
        Ok(())
    }

    async fn share_options(&self) -> Result<()> {
        let update = ConfigOptionUpdate::new(self.backend.config_options());
        self.session.relay(SessionNotification::new(self.session.id(), update)).await
    }

    async fn restore_settings(&self) -> Result<()> {
        let theirs = self.backend.modes().map(|modes| modes.current_mode_id);
        if let Some(mode) = self.session.mode().filter(|ours| Some(ours) != theirs.as_ref()) {
            self.backend.set_mode(mode).await?;
        }
        for option in self.backend.config_options() {
            let stored = self.session.config(option.id.as_str());
            if let Some(value) = stored.filter(|ours| Some(ours) != option.value().as_ref()) {
                self.backend.set_config(option.id.as_str(), value).await?;
            }
        }
        Ok(())
    }

    /// Asks the backend by the method that the client has used, if the backend has that.
    pub(crate) async fn configure(
        &self,
        option: &SessionConfigId,
        value: &SessionConfigValue,
    ) -> Result<()> {
        let (id, choice) = (self.backend.id(), value.as_str().unwrap_or_default());
        let method = CurrentRequest::get().map(|request| request.method());
        let is_option = self.backend.config_options().iter().any(|it| it.id == *option);
        let has_models = self.backend.opening_answer().is_some_and(|it| it.models.is_some());
        if method == Some(Method::SessionSetMode) || !is_option {
            let mut request = SetSessionModeRequest::new(id, choice);
            request.meta = request_meta();
            let answer = self.agent.call(request).await?;
            add_to_answer(answer.meta, &answer.unknown);
        } else if method == Some(Method::SessionSetModel) && has_models {
            let mut request = SetSessionModelRequest::new(id, choice);
            request.meta = request_meta();
            let answer = self.agent.call(request).await?;
            add_to_answer(answer.meta, &answer.unknown);
        } else {
            let mut request = SetSessionConfigOptionRequest::new(id, option, value.clone());
            request.meta = request_meta();
            let answer = self.agent.call(request).await?;
            add_to_answer(answer.meta, &answer.unknown);
            // One option may change others, and the backend may have settled on another value.
            self.share_options().await?;
            let reported = answer.config_options.iter().find(|it| it.id == *option);
            if let Some(value) =
                reported.and_then(SessionConfigOption::value).filter(|it| it != value)
            {
                self.session.set_config(option.as_str(), value).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn close(&self) {
        let mut request = CloseSessionRequest::new(self.backend.id());
        request.meta = request_meta();
        if let Ok(answer) = self.agent.call(request).await {
            add_to_answer(answer.meta, &answer.unknown);
        }
    }
}

/// It fails if the user cancels, so no approval that comes after that reaches the backend.
async fn ask(work: Turn, request: PermissionRequest) -> Result<()> {
    let cancelled = |_| RequestPermissionResponse::new(CancelledPermissionOutcome::new());
    tokio::select! {
        answer = work.request_permission(request.params()) => request.respond(&answer.unwrap_or_else(cancelled)),
        () = request.settled() => Ok(()),
    }
}

/// A form that is dropped is cancelled, as for a client that has no forms.
async fn elicit(work: Turn, form: Elicitation) -> Result<()> {
    tokio::select! {
        answer = work.elicit(form.params()) => form.respond(&answer?),
        () = form.settled() => Ok(()),
    }
}

/// Custom params with `to` as their session, if that is `from`. The two are mostly the same.
pub(crate) fn readdress(params: &Json, from: &SessionId, to: &SessionId) -> Result<Json> {
    let mut members: std::collections::BTreeMap<String, Json> = params.parse()?;
    match members.get_mut("sessionId") {
        Some(id) if from != to && *id == from.as_str().into() => *id = to.as_str().into(),
        _ => return Ok(params.clone()),
    }
    Ok(Json::new(&members)?)
}
