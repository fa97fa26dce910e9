//! Writes what a session has to say to one client, giving it only what it advertised.

use std::sync::Arc;

use acp_types::*;
use serde::Serialize;

use super::plain_text;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::protocol::event::{Decision, News, Opened, Question, Update};
use crate::protocol::marks;
use crate::protocol::request::{AskedAs, Change, OpenKind};
use crate::protocol::settings::{Settings, not_offered};
use crate::protocol::{capabilities, models};
use crate::rpc::{self, Reply, RequestIds};

/// The options of a question: the id, what choosing it decides, and its kind.
const OPTIONS: [(&str, Decision, PermissionOptionKind); 4] = {
    use PermissionOptionKind::{AllowAlways, AllowOnce, RejectAlways, RejectOnce};
    const fn decision(is_allowed: bool, is_for_always: bool) -> Decision {
        Decision { is_allowed, is_for_always }
    }
    [
        ("allow", decision(true, false), AllowOnce),
        ("allow_always", decision(true, true), AllowAlways),
        ("reject", decision(false, false), RejectOnce),
        ("reject_always", decision(false, true), RejectAlways),
    ]
};

#[derive(Debug)]
pub(crate) struct Codec {
    pub(crate) hello: Box<InitializeRequest>,
    pub(crate) ids: RequestIds,
    pub(crate) limits: Arc<Limits>,
}

/// A [`SessionNotification`] that borrows its update.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BorrowedNotification<'a> {
    session_id: &'a SessionId,
    update: &'a SessionUpdate,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<&'a Meta>,
}

impl Codec {
    pub(crate) fn capabilities(&self) -> &ClientCapabilities {
        &self.hello.client_capabilities
    }

    pub(crate) fn update(&self, session: &SessionId, news: News<'_>) -> Result<String> {
        let session_id = news.speaker.unwrap_or(session);
        let frame = match news.update {
            Update::Message(text) => plain_text::MESSAGE.fill(session_id, text),
            Update::Thought(text) => plain_text::THOUGHT.fill(session_id, text),
            Update::Other(update) => {
                let params = BorrowedNotification { session_id, update, meta: news.meta };
                rpc::notification(SessionNotification::METHOD, &params)?
            }
        };
        self.limits.check_frame(&frame).map(|()| frame)
    }

    /// In this version, the end of a turn is the answer to its prompt.
    pub(crate) fn turn_ended(&self, prompt: &RequestId, result: &Result<PromptResponse>) -> String {
        match result {
            // The baseline's reasons are a closed list.
            Ok(response @ PromptResponse { stop_reason: StopReason::Unknown(_), .. })
                if capabilities::is_baseline(self.capabilities()) =>
            {
                let mut response = response.clone();
                response.stop_reason = StopReason::EndTurn;
                rpc::response(prompt, &response)
            }
            Ok(response) => rpc::response(prompt, response),
            Err(error) => rpc::failure(prompt, error),
        }
    }

    pub(crate) fn call<R: Request>(&self, params: &R) -> Result<(i64, String)> {
        self.call_method(R::METHOD, params)
    }

    /// A request to the client, and its id. Fails if the client has not advertised the method.
    pub(crate) fn call_method(
        &self,
        method: &str,
        params: &impl Serialize,
    ) -> Result<(i64, String)> {
        self.check_method(method)?;
        self.ids.encode(method, params, &self.limits)
    }

    pub(crate) fn check_method(&self, method: &str) -> Result<()> {
        let missing = Method::from_name(method)
            .and_then(|method| capabilities::client_lacks(method, self.capabilities()));
        missing.map_or(Ok(()), |capability| Err(Error::unsupported(capability)))
    }

    /// As [`call`](Self::call). Each mode of elicitation is advertised by itself.
    pub(crate) fn elicitation(&self, request: &CreateElicitationRequest) -> Result<(i64, String)> {
        match capabilities::client_lacks_mode(request, self.capabilities()) {
            Some(capability) => Err(Error::unsupported(capability)),
            None => self.call(request),
        }
    }

    pub(crate) fn question(
        &self,
        session: &SessionId,
        question: Question<'_>,
    ) -> RequestPermissionRequest {
        let options = OPTIONS.into_iter().filter_map(|(id, decision, kind)| {
            let name = match (decision.is_for_always, decision.is_allowed) {
                (false, true) => "Allow".to_owned(),
                (false, false) => "Reject".to_owned(),
                (true, true) => format!("Always allow {}", question.scope?),
                (true, false) => format!("Always reject {}", question.scope?),
            };
            Some(PermissionOption::new(id, name, kind))
        });
        RequestPermissionRequest::new(session, question.call.clone(), options)
    }

    /// Anything but the choice of an option that was offered is a denial (GAP-19).
    pub(crate) fn decision(&self, answer: &Reply, had_scope: bool) -> Decision {
        let outcome = answer.parse().map(|answer: RequestPermissionResponse| answer.outcome);
        let Ok(RequestPermissionOutcome::Selected(selected)) = outcome else {
            return Decision::default();
        };
        let chosen = OPTIONS.into_iter().find(|(id, ..)| *id == selected.option_id.as_str());
        let chosen = chosen.map(|(_, decision, _)| decision);
        chosen.filter(|decision| had_scope || !decision.is_for_always).unwrap_or_default()
    }

    /// The answer to a question with the agent's own options. Anything but the choice of one of those
    /// counts as `cancelled`.
    pub(crate) fn choice(
        &self,
        answer: Option<&Reply>,
        offered: &[PermissionOptionId],
    ) -> RequestPermissionResponse {
        let is_valid = |answer: &RequestPermissionResponse| match &answer.outcome {
            RequestPermissionOutcome::Selected(selected) => offered.contains(&selected.option_id),
            outcome => matches!(outcome, RequestPermissionOutcome::Cancelled(_)),
        };
        let answer = answer.and_then(|answer| answer.parse().ok()).filter(is_valid);
        answer.unwrap_or_else(|| RequestPermissionResponse::new(CancelledPermissionOutcome::new()))
    }

    pub(crate) fn opened(
        &self,
        request: &RequestId,
        session: &SessionId,
        Opened { kind, is_incomplete, has_running_turn }: Opened,
        settings: &Settings,
    ) -> String {
        let options = Some(self.visible_options(settings)).filter(|options| !options.is_empty());
        let mut meta = None;
        for (mark, is_so) in
            [(marks::INCOMPLETE, is_incomplete), (marks::TURN_RUNNING, has_running_turn)]
        {
            if is_so {
                marks::add(&mut meta, mark);
            }
        }
        macro_rules! answer {
            ($response:expr) => {{
                let mut response = $response;
                response.models = options.as_deref().and_then(models::of_options);
                (response.modes, response.config_options) = (settings.shown_modes(), options);
                response.meta = meta;
                rpc::response(request, &response)
            }};
        }
        match kind {
            OpenKind::New => answer!(NewSessionResponse::new(session)),
            OpenKind::Load => answer!(LoadSessionResponse::new()),
            OpenKind::Resume => answer!(ResumeSessionResponse::new()),
            OpenKind::Fork => answer!(ForkSessionResponse::new(session)),
        }
    }

    /// The answer to a close or a delete, which are alike.
    pub(crate) fn ended(&self, request: &RequestId) -> String {
        rpc::response(request, &CloseSessionResponse::new())
    }

    /// The option that `change` sets. Fails unless this client can see it.
    pub(crate) fn option_of(
        &self,
        change: &Change,
        settings: &Settings,
    ) -> Result<SessionConfigId> {
        let visible = self.visible_options(settings);
        match change.asked_as {
            AskedAs::Model => models::find_option(&visible)
                .map(|(id, _)| id.clone())
                .ok_or_else(|| Error::method_not_found(SetSessionModelRequest::METHOD)),
            AskedAs::Mode if settings.modes.is_none() => {
                Err(Error::method_not_found(SetSessionModeRequest::METHOD))
            }
            _ if visible.is_empty() => {
                Err(Error::method_not_found(SetSessionConfigOptionRequest::METHOD))
            }
            _ if visible.iter().all(|option| option.id != change.option) => {
                Err(not_offered("config option", change.option.as_str()))
            }
            _ => Ok(change.option.clone()),
        }
    }

    /// The answer to a change. The mode and the model can be set in two ways, so that answer covers the
    /// way that the client chose, and the update that comes with it covers the other (CONF-9).
    pub(crate) fn changed(
        &self,
        request: &RequestId,
        change: &Change,
        settings: &Settings,
    ) -> (Option<SessionUpdate>, String) {
        let options = self.visible_options(settings);
        let answer = match change.asked_as {
            AskedAs::Mode => rpc::response(request, &SetSessionModeResponse::new()),
            AskedAs::Model => rpc::response(request, &SetSessionModelResponse::new()),
            AskedAs::Option => {
                let modes = settings.modes.as_ref().filter(|_| settings.is_mode(&change.option));
                let update =
                    modes.map(|modes| CurrentModeUpdate::new(&modes.current_mode_id).into());
                return (
                    update,
                    rpc::response(request, &SetSessionConfigOptionResponse::new(options)),
                );
            }
        };
        (Some(ConfigOptionUpdate::new(options).into()), answer)
    }

    /// The updates for a change that the agent has made.
    pub(crate) fn reconfigured(&self, old: &Settings, new: &Settings) -> Vec<SessionUpdate> {
        let mode = |settings: &Settings| Some(settings.modes.as_ref()?.current_mode_id.clone());
        let mode = mode(new).filter(|new| Some(new) != mode(old).as_ref());
        let options = ConfigOptionUpdate::new(self.visible_options(new)).into();
        mode.map(|mode| CurrentModeUpdate::new(mode).into()).into_iter().chain([options]).collect()
    }

    /// All options are reported each time, but on/off ones only to a client that can show them
    /// (CONF-2, CONF-3).
    fn visible_options(&self, settings: &Settings) -> Vec<SessionConfigOption> {
        let mut options = settings.shown_options();
        if !capabilities::shows_boolean_options(self.capabilities()) {
            options.retain(|option| !matches!(option.kind, SessionConfigKind::Boolean(_)));
        }
        if capabilities::is_baseline(self.capabilities()) {
            options.retain(|option| !matches!(option.kind, SessionConfigKind::Unknown(_)));
        }
        options
    }
}
