//! What happens to one frame.

use std::task::Context;

use acp_types::*;

use super::Side;
use super::leg::Asked;
use super::relay::Relay;
use crate::limits::at_most;
use crate::rpc::{self, Malformed, Message, Payload, Subject, tolerance};
use crate::transport::Inbound;
use crate::{Error, Result, capabilities};

/// The `sessionId` of params or of a result, read without copying the rest.
fn session_of(payload: Payload<'_>) -> Option<SessionId> {
    #[derive(serde::Deserialize)]
    struct Addressed {
        #[serde(rename = "sessionId")]
        session: SessionId,
    }
    payload.parse().ok().map(|Addressed { session }| session)
}

fn takes_over(method: Option<Method>) -> bool {
    matches!(method, Some(Method::SessionLoad | Method::SessionResume | Method::SessionDelete))
}

/// The answer to a callback whose client has left or has lost the session (CANCEL-4).
fn cut_off(id: &RequestId, method: Option<Method>) -> String {
    match method {
        Some(Method::SessionRequestPermission) => {
            rpc::response(id, &RequestPermissionResponse::new(CancelledPermissionOutcome::new()))
        }
        _ => rpc::failure(id, &Error::cancelled("the client no longer has the session")),
    }
}

impl Relay<'_> {
    pub(super) fn route(&mut self, from: Side, inbound: Inbound) {
        let frame = inbound.into_frame(&self.proxy.limits);
        let line = match &frame {
            Ok(line) if from == Side::Agent => self.agent_output.frame_in(line),
            Ok(line) => tolerance::trim(line),
            Err(discarded) => return self.reject(from, discarded),
        };
        // Never forwarded: once made one line, it might be a message that we have not seen.
        let message = match Message::parse(line) {
            Ok(Message::Response { .. })
                if from == Side::Agent && !self.agent_output.is_answer(line) =>
            {
                return;
            }
            Ok(message) => message,
            Err(malformed) => {
                let fault = if from == Side::Agent {
                    self.agent_output.fault(line, malformed)
                } else {
                    Some(malformed)
                };
                return fault.iter().for_each(|fault| self.reject(from, fault));
            }
        };
        let verdict = self.proxy.inspect.as_ref().map_or(Ok(()), |inspect| inspect(from, &message));
        let frame = tolerance::one_line(str::from_utf8(line).unwrap_or_default().to_owned());
        match message {
            Message::Request { id, .. } if self.leg(from).asked.contains_key(&id) => {
                let duplicate = Error::invalid_request("a request with this id is in flight");
                self.leg(from).refuse(rpc::failure(&RequestId::Null, &duplicate));
            }
            Message::Request { id, method, params } => {
                let asked = Asked {
                    method: Method::from_name(&method),
                    session: session_of(params),
                    is_withdrawn: false,
                };
                let forwarded = verdict.and_then(|()| match from {
                    Side::Client => self.client_request(&id, asked, frame),
                    Side::Agent => self.agent_request(&id, asked, frame),
                });
                if let Err(error) = forwarded {
                    self.leg(from).refuse(rpc::failure(&id, &error));
                }
            }
            Message::Notification { method, params } if verdict.is_ok() => {
                if method == CancelRequestNotification::METHOD
                    && let Ok(CancelRequestNotification { request_id, .. }) = params.parse()
                    && let Some(asked) = self.leg(from).asked.get_mut(&request_id)
                {
                    asked.is_withdrawn = from == Side::Agent;
                }
                self.leg(from.other()).send(frame);
            }
            Message::Notification { .. } => {}
            Message::Response { id, result } => match verdict {
                Ok(()) => self.answer(from.other(), &id, result.ok(), frame),
                Err(error) => self.answer(from.other(), &id, None, rpc::failure(&id, &error)),
            },
        }
    }

    fn reject(&mut self, from: Side, malformed: &Malformed) {
        match &malformed.subject {
            Subject::Either(id) if self.leg(from.other()).asked.contains_key(id) => {}
            _ => malformed.refusal().into_iter().for_each(|frame| self.leg(from).refuse(frame)),
        }
        match &malformed.subject {
            Subject::Response(id) | Subject::Either(id)
                if self.leg(from.other()).asked.contains_key(id) =>
            {
                self.answer(from.other(), id, None, rpc::failure(id, &malformed.error));
            }
            Subject::Unknown => {
                if from == Side::Agent {
                    // The turns may be running still, and nobody would know of them any more.
                    self.cancel_turns(None);
                }
                self.fail_requests_of(from.other(), &malformed.error);
            }
            _ => {}
        }
    }

    fn client_request(&mut self, id: &RequestId, asked: Asked, frame: String) -> Result<()> {
        let (method, session, limits) = (asked.method, asked.session.clone(), &self.proxy.limits);
        match (method, &session) {
            (Some(Method::Initialize), _) => self.handshake = None,
            (Some(Method::SessionNew | Method::SessionLoad | Method::SessionResume), _) => {
                at_most(
                    "sessions",
                    limits.sessions,
                    self.holdings.count_without(session.as_ref()) + 1,
                )?;
            }
            (Some(Method::SessionClose | Method::SessionDelete), _) => {}
            (_, Some(session)) if self.holdings.is_lost(session) => {
                return Err(Error::unknown_session(session));
            }
            _ => {}
        }
        if let Some(session) = session
            .as_ref()
            .filter(|it| takes_over(method) && self.holdings.unsettled().any(|id| id == *it))
        {
            // Taking it back now would tell the claimant that our turn had settled.
            return Err(Error::invalid_request("the session is being taken over")
                .with_data(&serde_json::json!({ "sessionId": session })));
        }
        self.client.remember(id, asked, limits.requests)?;
        match session.filter(|_| self.is_claim(method)) {
            Some(session) => {
                self.claims.insert(id.clone(), self.holdings.claim(&session));
                self.parked = Some((id.clone(), session, frame));
            }
            None => self.agent.send(frame),
        }
        Ok(())
    }

    /// Whether a request would take its session from others. One that is bound to be refused does not.
    fn is_claim(&self, method: Option<Method>) -> bool {
        let is_served = |method| match &self.offer {
            Some(offer) => capabilities::agent_lacks(method, offer).is_none(),
            None => {
                self.client.asked.values().any(|asked| asked.method == Some(Method::Initialize))
            }
        };
        takes_over(method) && method.is_some_and(is_served)
    }

    fn agent_request(&mut self, id: &RequestId, asked: Asked, frame: String) -> Result<()> {
        let is_lost = asked.session.as_ref().is_some_and(|session| self.holdings.is_lost(session));
        let ends_a_command =
            matches!(asked.method, Some(Method::TerminalKill | Method::TerminalRelease));
        if !self.client.can_read || (is_lost && !ends_a_command) {
            self.agent.refuse(cut_off(id, asked.method));
            return Ok(());
        }
        self.agent.remember(id, asked, self.proxy.limits.requests)?;
        self.client.send(frame);
        Ok(())
    }

    /// Forwards the answer to a request of `asker`, unless it has had one.
    fn answer(&mut self, asker: Side, id: &RequestId, result: Option<Payload<'_>>, frame: String) {
        let asked = self.leg(asker).asked.remove(id);
        if asked.is_some() || *id == RequestId::Null {
            self.leg(asker).send(frame);
        }
        let Some(Asked { method, session, .. }) = asked.filter(|_| asker == Side::Client) else {
            return;
        };
        match (method, session, result, self.claims.remove(id)) {
            (Some(Method::Initialize), _, Some(result), _) => {
                self.offer =
                    result.parse().ok().map(|hello: InitializeResponse| hello.agent_capabilities);
            }
            (Some(Method::SessionNew), _, Some(result), _) => {
                session_of(result).iter().for_each(|id| self.holdings.hold(id))
            }
            (Some(Method::SessionClose | Method::SessionDelete), Some(session), Some(_), _) => {
                self.holdings.release(&session)
            }
            (_, Some(session), None, Some(claim)) if !self.holdings.is_lost(&session) => {
                if !claim.was_held {
                    self.holdings.release(&session);
                }
                claim.give_back();
            }
            _ => {}
        }
    }

    /// Forwards the parked request once its session's other holders have settled.
    pub(super) fn unpark(&mut self, cx: &mut Context<'_>) -> bool {
        let claims = &mut self.claims;
        let ready = self.parked.take_if(|(id, ..)| {
            claims.get_mut(id).is_none_or(|claim| claim.poll_settled(cx).is_ready())
        });
        let Some((id, session, frame)) = ready else { return false };
        if self.holdings.is_lost(&session) {
            self.answer(
                Side::Client,
                &id,
                None,
                rpc::failure(&id, &Error::cancelled("the session was opened elsewhere")),
            );
        } else if self.client.asked.contains_key(&id) {
            self.agent.send(frame);
        }
        true
    }

    pub(super) fn is_working_in(&self, session: &SessionId) -> bool {
        let mut requests =
            self.client.asked.values().filter(|asked| asked.session.as_ref() == Some(session));
        requests
            .any(|asked| asked.method == Some(Method::SessionPrompt) || takes_over(asked.method))
    }

    /// Cancels the turns of one session or of all, and answers what they wait for in the client's place.
    pub(super) fn cancel_turns(&mut self, session: Option<&SessionId>) {
        let is_meant = |asked: &Asked| session.is_none_or(|id| asked.session.as_ref() == Some(id));
        let turns = self
            .client
            .asked
            .values()
            .filter(|asked| asked.method == Some(Method::SessionPrompt) && is_meant(asked));
        for session in turns.filter_map(|asked| asked.session.as_ref()) {
            rpc::notification(CancelNotification::METHOD, &CancelNotification::new(session))
                .into_iter()
                .for_each(|frame| self.agent.send(frame));
        }
        // The agent must still learn of a terminal that was made, so that it can release it.
        let is_cut_off = |asked: &Asked| {
            is_meant(asked)
                && !(self.client.can_read && asked.method == Some(Method::TerminalCreate))
        };
        for (id, asked) in
            self.agent.asked.extract_if(.., |_, asked| is_cut_off(asked)).collect::<Vec<_>>()
        {
            self.agent.send(cut_off(&id, asked.method));
        }
    }

    pub(super) fn fail_requests_of(&mut self, asker: Side, error: &Error) {
        for id in self.leg(asker).asked.keys().cloned().collect::<Vec<_>>() {
            self.answer(asker, &id, None, rpc::failure(&id, error));
        }
    }
}
