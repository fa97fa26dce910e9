//! The lines of `--json`. They are typed, since a `Value` would round the agent's long numbers.

use acp_core::client::{Activity, Event, Origin, Session};
use acp_core::types::*;
use serde::Serialize;
use serde_json::{Result, to_string};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Line<'a> {
    Session {
        session_id: &'a SessionId,
        agent: &'a InitializeResponse,
        answer: Option<&'a NewSessionResponse>,
    },
    Update {
        in_turn: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        subagent: Option<&'a SessionId>,
        update: &'a SessionUpdate,
        #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
        meta: &'a Option<Meta>,
    },
    Permission {
        request: &'a RequestPermissionRequest,
    },
    Elicitation {
        request: &'a CreateElicitationRequest,
    },
    Notification {
        method: &'a str,
        params: &'a Json,
    },
    End {
        stop_reason: &'a StopReason,
        answer: &'a PromptResponse,
    },
    #[serde(rename = "end")]
    Failure {
        error: Error,
    },
}

pub(crate) fn session(agent: &InitializeResponse, session: &Session) -> Result<String> {
    to_string(&Line::Session {
        session_id: session.id(),
        agent,
        answer: session.opening_answer().as_deref(),
    })
}

pub(super) fn activity(activity: &Activity) -> Result<Option<String>> {
    let line = match activity {
        Activity::Event(Event::Update { update, origin, meta }) => {
            Line::Update { in_turn: *origin == Origin::Turn, subagent: None, update, meta }
        }
        Activity::Subagent { id, update, origin, meta } => {
            Line::Update { in_turn: *origin == Origin::Turn, subagent: Some(id), update, meta }
        }
        Activity::Event(Event::Permission(request)) => {
            Line::Permission { request: request.params() }
        }
        Activity::Elicitation(request) => Line::Elicitation { request: request.params() },
        Activity::Notification(call) => {
            Line::Notification { method: &call.method, params: &call.params }
        }
        _ => return Ok(None),
    };
    to_string(&line).map(Some)
}

pub(crate) fn end(end: &acp_core::Result<PromptResponse>) -> Result<String> {
    to_string(&match end {
        Ok(answer) => Line::End { stop_reason: &answer.stop_reason, answer },
        Err(failure) => {
            let mut error = Error::new(failure.code(), failure.message());
            error.data = failure.data().cloned();
            Line::Failure { error }
        }
    })
}
