//! The agent's requests: how each is admitted, and those for files, terminals and custom methods.

use std::path::Path;

use acp_types::*;

use super::decode::Call;
use super::encode::Response;
use super::event::{Callback, Event};
use super::ids::{CallbackId, QuestionId, SessionKey};
use super::session::Phase;
use super::state::{ClientMachine, Purpose};
#[cfg(feature = "v2")]
use super::version2::Frame;
use crate::error::{Error, Result};
use crate::paths;
use crate::protocol::capabilities::client_lacks;
use crate::rpc::CustomCall;

impl ClientMachine {
    /// Answers a callback. Nothing is sent if it has an answer already.
    pub fn respond(&mut self, Response { id, frame }: Response) {
        self.mcp_requests.remove(&id);
        if self.rpc.served_mut(&id.request).is_some_and(|number| *number == id.number) {
            self.rpc.answer(&id.request, frame);
        }
    }

    /// The oldest custom notification. Those that wait here count against
    /// [`Limits::request_bytes`](crate::Limits::request_bytes), and past it new ones are dropped.
    pub fn next_notification(&mut self) -> Option<CustomCall> {
        self.rpc.next_notification()
    }

    pub(super) fn receive_request(
        &mut self,
        request: RequestId,
        method: Option<Method>,
        bytes: usize,
        call: Result<Call>,
    ) {
        let number = self.next_number();
        if !self.rpc.admit(&request, bytes, number) {
            return;
        }
        let id = CallbackId { number, request: request.clone() };
        let started = match method.filter(|it| client_lacks(*it, &self.capabilities).is_some()) {
            Some(method) => Err(Error::method_not_found(method.name())),
            None => call.and_then(|call| self.serve(id, bytes, call)),
        };
        if let Err(error) = started {
            let name = method.map_or("a request", Method::name);
            self.report_dropped(format_args!("{name}, which was refused: {}", error.message()));
            self.rpc.fail(&request, &error);
        }
    }

    /// A request that the agent withdraws is still answered (CANCEL-7).
    pub(super) fn receive_withdrawal(&mut self, request: RequestId) {
        let Some(&mut number) = self.rpc.served_mut(&request) else { return };
        if self.is_asking(QuestionId(number)) && self.encoder.is_v2() {
            self.cancel_questions(|_, question| question.request == request);
        } else if self.is_asking(QuestionId(number)) {
            self.settle(QuestionId(number), Err::<(), _>(Error::request_cancelled()));
        } else {
            self.events.push_back(Event::Withdrawn(CallbackId { number, request }));
        }
    }

    fn serve(&mut self, id: CallbackId, bytes: usize, call: Call) -> Result<()> {
        match call {
            Call::Permission(request) => self.receive_permission(id, bytes, request),
            #[cfg(feature = "v2")]
            Call::V2(Frame::Permission(request)) => self.read_permission(id, bytes, *request),
            Call::Elicitation(request) => self.receive_elicitation(id, bytes, request),
            Call::Callback(session, callback) => self.call_back(id, &session, callback),
            Call::Mcp(request, _) if self.has_offered_mcp => self.receive_mcp_request(id, request?),
            Call::Mcp(_, custom) | Call::Custom(custom) => {
                self.events.push_back(Event::CustomRequest(id, custom));
                Ok(())
            }
            _ => Err(Error::invalid_request("a notification takes no id")),
        }
    }

    fn call_back(
        &mut self,
        id: CallbackId,
        session_id: &SessionId,
        mut callback: Box<Callback>,
    ) -> Result<()> {
        let key = self.stream_of(session_id).or_else(|| self.only_creation(session_id));
        let Some((&session, found)) = key
            .and_then(|key| self.sessions.get_key_value(&key))
            .filter(|(_, it)| !matches!(it.phase, Phase::Queued { .. } | Phase::Ended))
        else {
            return Err(Error::unknown_session(session_id));
        };
        let (roots, limits) = (found.roots.clone(), &self.rpc.limits);
        // The agent chooses a subagent's folder, so that only says where paths start. What may be
        // reached stays what the user opened: even a folder within that may be a link to elsewhere.
        let start = self.subagents.cwd(session_id).filter(|_| !self.keys.contains_key(session_id));
        let resolve = |path: &Path| match start {
            Some(start) => paths::join(&roots.resolve(start), path),
            None => roots.resolve(path),
        };
        match &mut *callback {
            Callback::ReadFile(read) => read.path = resolve(&read.path),
            Callback::WriteFile(write) => {
                limits.check_file(&write.content)?;
                write.path = resolve(&write.path);
            }
            Callback::CreateTerminal(create) => {
                create.cwd = Some(resolve(&create.cwd.take().unwrap_or_default()));
                // The agent's wish must not decide how much memory the client spends.
                let wish = create.output_byte_limit.unwrap_or(limits.terminal_output_bytes as u64);
                create.output_byte_limit = Some(wish.min(limits.file_bytes as u64));
            }
            _ => {}
        }
        self.events.push_back(Event::Callback { id, session, roots, callback });
        Ok(())
    }

    /// An agent may read files for a session before it has told us the id. With one `session/new`
    /// unanswered, an id that we do not know can only mean that one. A late request of a session that
    /// has ended must not be carried out in the new one's folder.
    pub(super) fn only_creation(&self, id: &SessionId) -> Option<SessionKey> {
        if self.has_ended(id) {
            return None;
        }
        let mut creations = self.rpc.pending.values().filter_map(|purpose| match purpose {
            Purpose::Create(key) => Some(*key),
            _ => None,
        });
        creations.next().filter(|_| creations.next().is_none())
    }

    /// Whether `id` is known to be that of a session or a subagent that is gone.
    pub(super) fn has_ended(&self, id: &SessionId) -> bool {
        self.ended_ids.contains(id.as_str()) || self.subagents.was_forgotten(id)
    }
}
