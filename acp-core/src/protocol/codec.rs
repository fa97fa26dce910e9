//! How an agent speaks to one client: what all versions have in common, and what each must supply.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use acp_types::*;
use serde::Serialize;

use super::event::{Decision, Event, Opened, Question};
use super::request::{AskedAs, Change, ClientCall};
use super::settings::{Settings, not_offered};
use super::{capabilities, models};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::rpc::{self, Reply, RequestIds};

/// One version of the protocol. The machines work with the types at the root of `acp-types`, and this
/// stands between those and the wire.
pub(crate) trait Version: Debug + Sync {
    fn conduct(&self) -> &Conduct;

    /// Finishes the reading of `initialize`, which has been parsed before its version was known.
    fn read_hello(&self, hello: Box<InitializeRequest>) -> Result<Box<InitializeRequest>>;

    /// The same for any later request. Fails unless `agent` serves it in this version.
    fn read_request(
        &self,
        id: &RequestId,
        method: &mut Option<Method>,
        call: Result<ClientCall>,
        agent: &InitializeResponse,
    ) -> Result<ClientCall>;

    /// The answer to `initialize`.
    fn hello(&self, id: &RequestId, hello: InitializeResponse) -> String;

    /// The answer to a request that has opened `session`.
    fn opened(
        &self,
        codec: &Codec,
        id: &RequestId,
        session: &SessionId,
        opened: Opened,
        settings: &Settings,
    ) -> String;

    /// The answer to the change of an option.
    fn option_set(&self, id: &RequestId, options: Vec<SessionConfigOption>) -> String;

    /// The answer to a prompt whose message has taken this place in the conversation, if that ends the
    /// request.
    fn prompt_accepted(&self, id: &RequestId, place: u64) -> Option<String>;

    /// The answer to a prompt that is still open when its turn is over, or has been called off.
    fn prompt_ended(
        &self,
        codec: &Codec,
        id: &RequestId,
        ending: &Result<PromptResponse>,
    ) -> String;

    fn presenter(&self) -> Box<dyn Presenter>;
}

/// What a version allows and expects, as far as the machines must act on it.
#[derive(Debug)]
pub(crate) struct Conduct {
    pub(crate) number: ProtocolVersion,
    /// A prompt that comes during a turn waits for its own, and is not refused.
    pub(crate) holds_prompts: bool,
    /// Commands run on the agent's machine, and the client only shows them.
    pub(crate) has_agent_terminals: bool,
    /// The client can cancel one tool call or terminal.
    pub(crate) cancels_parts: bool,
    /// Its clients may miss the commands that come right behind an opening.
    pub(crate) repeats_commands: bool,
}

/// Renders one session for one client, and remembers what that takes of all it has been shown.
pub(crate) trait Presenter: Debug + Send {
    /// The frames for `event`, which may be none.
    fn render(&mut self, codec: &Codec, session: &SessionId, event: Event<'_>) -> Result<Frames>;

    /// A permission request in the name of `speaker`, and its id.
    fn permission_request(
        &mut self,
        codec: &Codec,
        speaker: Option<&SessionId>,
        request: RequestPermissionRequest,
    ) -> Result<(i64, String)>;
}

/// Nearly every event is one frame, which then needs no list.
#[derive(Debug, Default)]
pub(crate) struct Frames {
    first: Option<String>,
    more: Vec<String>,
    /// About what the event adds to the history, whatever is sent for it.
    pub(crate) event_bytes: usize,
    /// If the presenter has begun to hold content back: how soon it is to be given [`Event::DelayEnded`].
    pub(crate) delay: Option<Duration>,
}

impl Frames {
    pub(crate) fn one(frame: String) -> Self {
        Self { event_bytes: frame.len(), first: Some(frame), more: Vec::new(), delay: None }
    }

    pub(crate) fn push(&mut self, frame: String) {
        self.event_bytes += frame.len();
        match self.first {
            None => self.first = Some(frame),
            Some(_) => self.more.push(frame),
        }
    }

    #[cfg(feature = "v2")]
    pub(crate) fn append(&mut self, more: Self) {
        more.into_iter().for_each(|frame| self.push(frame));
    }

    pub(crate) fn into_iter(self) -> impl Iterator<Item = String> {
        self.first.into_iter().chain(self.more)
    }
}

impl FromIterator<String> for Frames {
    fn from_iter<I: IntoIterator<Item = String>>(all: I) -> Self {
        let mut frames = Self::default();
        all.into_iter().for_each(|frame| frames.push(frame));
        frames
    }
}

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
    pub(crate) version: &'static dyn Version,
    pub(crate) hello: Box<InitializeRequest>,
    pub(crate) ids: RequestIds,
    pub(crate) limits: Arc<Limits>,
    /// Starts at a random number, since an earlier connection may have used any other.
    pub(crate) next_place: AtomicU64,
}

/// The params of `session/update`, with its update borrowed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Notification<'a, U> {
    session_id: &'a SessionId,
    update: &'a U,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<&'a Meta>,
}

impl Codec {
    pub(crate) fn capabilities(&self) -> &ClientCapabilities {
        &self.hello.client_capabilities
    }

    pub(crate) fn conduct(&self) -> &Conduct {
        self.version.conduct()
    }

    /// Stands in for the number of an entry, in a session that has no history.
    pub(crate) fn unique_place(&self) -> u64 {
        self.next_place.fetch_add(1, Ordering::Relaxed)
    }

    /// The frame for an update of any version.
    pub(crate) fn update(
        &self,
        session_id: &SessionId,
        update: &impl Serialize,
        meta: Option<&Meta>,
    ) -> Result<String> {
        let params = Notification { session_id, update, meta };
        self.checked(rpc::notification(Method::SessionUpdate.name(), &params)?)
    }

    pub(crate) fn checked(&self, frame: String) -> Result<String> {
        self.limits.check_frame(&frame).map(|()| frame)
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
                return (update, self.version.option_set(request, options));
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
    pub(crate) fn visible_options(&self, settings: &Settings) -> Vec<SessionConfigOption> {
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
