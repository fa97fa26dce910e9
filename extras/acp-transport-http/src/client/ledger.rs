//! Which session each frame belongs to, and which sessions need a stream.
//!
//! A client's transport is also given frames as plain text, by a conformance check for instance, so there
//! is no machine to ask. It reads the [head](Head) of each, and never the whole.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use acp_core::rpc::{self, Head, Message};
use acp_core::types::{Method, RequestId, SessionId, SessionNotification, SessionUpdate};
use bytes::Bytes;
use memchr::memmem::Finder;

use super::queue::{Kind, Post};
use crate::wire::{StreamKey, can_have_stream};

/// Most frames start so, and need no closer look.
const UPDATE: &[u8] = br#"{"jsonrpc":"2.0","method":"session/update","#;
static SUBAGENT_TAG: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""subagent_update""#));

pub(super) struct Ledger {
    /// Our requests that have not been answered, if they open or name a session.
    calls: HashMap<RequestId, Call>,
    /// The sessions of the server's, since some servers want them named again with the answer.
    callbacks: BTreeMap<RequestId, SessionId>,
    /// Each with its root, if it is a subagent.
    open: HashMap<SessionId, Option<SessionId>>,
    /// The sessions that may have come to need a stream, or ceased to.
    changed: Vec<SessionId>,
    /// Our own server keeps a subagent on its root's stream, and a load's answer behind its replay.
    is_own_server: bool,
    most: usize,
    markers: u64,
}

struct Call {
    session: Option<SessionId>,
    purpose: Purpose,
}

enum Purpose {
    /// Its result names a new session.
    Create,
    /// A load whose replay may be on another stream than its answer.
    Load,
    /// Its session is open if it succeeds.
    Use,
    End,
    Other,
    /// Our own request. Its answer marks the end of a replay, and this answer to a load waits for it.
    Marker(Option<Bytes>),
}

/// What to do with a frame that has arrived.
pub(super) enum Arrival {
    Deliver(Bytes),
    /// It is held back until this request has been answered.
    Await(Post),
    Drop,
}

impl Ledger {
    /// It keeps track of at most `most` callbacks, and as many subagents.
    pub(super) fn new(is_own_server: bool, most: usize) -> Self {
        let (calls, callbacks, open, changed) = Default::default();
        Self { calls, callbacks, open, changed, is_own_server, most, markers: 0 }
    }

    pub(super) fn address(&mut self, frame: String) -> Post {
        let (session, kind) = match Head::of(&frame) {
            Some(head @ Head { method: Some(_), .. }) => self.note_call(head),
            Some(Head { id: Some(id), .. }) => (self.callbacks.remove(&id), Kind::Response(id)),
            _ => (None, Kind::Other),
        };
        Post { frame: frame.into(), session, kind }
    }

    fn note_call(&mut self, head: Head<'_>) -> (Option<SessionId>, Kind) {
        let session = head.session().filter(can_have_stream);
        let Some(id) = head.id else { return (session, Kind::Other) };
        let purpose = match head.method.as_deref().and_then(Method::from_name) {
            Some(Method::SessionNew | Method::SessionFork) => Purpose::Create,
            Some(Method::SessionLoad) if !self.is_own_server => Purpose::Load,
            Some(Method::SessionLoad | Method::SessionResume | Method::SessionPrompt) => {
                Purpose::Use
            }
            Some(Method::SessionClose | Method::SessionDelete) => Purpose::End,
            _ => Purpose::Other,
        };
        if session.is_some() || matches!(purpose, Purpose::Create) {
            self.changed.extend(session.clone());
            self.calls.insert(id.clone(), Call { session: session.clone(), purpose });
        }
        (session, Kind::Request(id))
    }

    pub(super) fn receive(&mut self, stream: &StreamKey, frame: Bytes) -> Arrival {
        if !self.is_own_server && SUBAGENT_TAG.find(&frame).is_some() {
            self.note_subagent(&frame);
        }
        if stream.is_some() && frame.starts_with(UPDATE) {
            return Arrival::Deliver(frame);
        }
        let Some(head) = Head::of_bytes(&frame) else { return Arrival::Deliver(frame) };
        match (head.id.clone(), &head.method) {
            (Some(id), None) => return self.receive_answer(stream, &id, &head, &frame),
            (Some(id), Some(_)) => {
                self.callbacks.extend(head.session().filter(can_have_stream).map(|it| (id, it)));
                if self.callbacks.len() > self.most {
                    self.callbacks.pop_first();
                }
            }
            (None, _) if stream.is_none() => self.note_replay_on_connection(head.session()),
            (None, _) => {}
        }
        Arrival::Deliver(frame)
    }

    fn receive_answer(
        &mut self,
        stream: &StreamKey,
        id: &RequestId,
        head: &Head<'_>,
        frame: &Bytes,
    ) -> Arrival {
        let Some(Call { session, purpose }) = self.calls.remove(id) else {
            return Arrival::Deliver(frame.clone());
        };
        self.changed.extend(session.clone());
        match (purpose, session) {
            (Purpose::Marker(held), _) => return held.map_or(Arrival::Drop, Arrival::Deliver),
            _ if head.is_failure => {}
            (Purpose::Create, _) => {
                head.session().into_iter().for_each(|it| self.note_open(it, None))
            }
            (Purpose::Load, Some(session)) if stream.is_none() => {
                self.note_open(session.clone(), None);
                return self.hold_behind_replay(session, frame.clone());
            }
            (Purpose::Load | Purpose::Use, Some(session)) => self.note_open(session, None),
            (Purpose::End, Some(session)) => {
                let has_ended = |id: &SessionId, root: &mut Option<SessionId>| {
                    *root.as_ref().unwrap_or(id) == session
                };
                self.changed.extend(self.open.extract_if(has_ended).map(|(id, _)| id));
            }
            _ => {}
        }
        Arrival::Deliver(frame.clone())
    }

    /// The official TypeScript server replays on the session's stream and answers on the connection's, so
    /// the answer can overtake the replay. The answer to a further request cannot.
    fn hold_behind_replay(&mut self, session: SessionId, answer: Bytes) -> Arrival {
        self.markers += 1;
        let id = RequestId::String(format!("end-of-replay-{}", self.markers).into());
        let params = BTreeMap::from([("sessionId", &session)]);
        let Ok(frame) = rpc::request(&id, "_ping", &params) else {
            return Arrival::Deliver(answer);
        };
        let call = Call { session: Some(session.clone()), purpose: Purpose::Marker(Some(answer)) };
        self.calls.insert(id.clone(), call);
        Arrival::Await(Post {
            frame: frame.into(),
            session: Some(session),
            kind: Kind::Request(id),
        })
    }

    /// For a server that does not answer those requests: the answers that wait for them.
    pub(super) fn release_answers(&mut self) -> impl Iterator<Item = Bytes> {
        self.calls.values_mut().filter_map(|call| match &mut call.purpose {
            Purpose::Marker(held) => held.take(),
            _ => None,
        })
    }

    fn note_replay_on_connection(&mut self, session: Option<SessionId>) {
        let is_its_load =
            |it: &&mut Call| matches!(it.purpose, Purpose::Load) && it.session == session;
        self.calls.values_mut().filter(is_its_load).for_each(|load| load.purpose = Purpose::Use);
    }

    /// The official servers give a subagent a stream of its own, and its frames wait there.
    fn note_subagent(&mut self, frame: &[u8]) {
        if let Ok(Message::Notification { params, .. }) = Message::parse(frame)
            && let Ok(SessionNotification { session_id: parent, update, .. }) = params.parse()
            && let SessionUpdate::SubagentUpdate(child) = update
            && self.open.len() < self.most
        {
            let root = self.open.get(&parent).cloned().flatten().unwrap_or(parent);
            self.note_open(child.session_id, Some(root));
        }
    }

    fn note_open(&mut self, session: SessionId, root: Option<SessionId>) {
        if can_have_stream(&session) && !self.open.contains_key(&session) {
            self.changed.push(session.clone());
            self.open.insert(session, root);
        }
    }

    /// A session whose need may have changed, and whether it now needs a stream.
    pub(super) fn next_change(&mut self) -> Option<(SessionId, bool)> {
        let session = self.changed.pop()?;
        let is_needed = self.open.contains_key(&session)
            || self.calls.values().any(|call| call.session.as_ref() == Some(&session));
        Some((session, is_needed))
    }
}
