//! Which session each frame belongs to, and which sessions need a stream.
//!
//! A client's transport is also given frames as plain text, by a conformance check for instance, so there
//! is no machine to ask. It reads the [head](Head) of each, and the whole only of one that tells of a subagent.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::LazyLock;

use acp_core::Error;
use acp_core::rpc::{self, Head, Message};
use acp_core::types::{
    Method, Patch, RequestId, SessionId, SessionNotification, SessionUpdate, StateUpdate,
};
use bytes::Bytes;
use memchr::memmem::Finder;

use super::early::Early;
use super::queue::{Kind, Post};
use crate::wire::{StreamKey, can_have_stream};

/// Most frames start so, and need no closer look.
const UPDATE: &[u8] = br#"{"jsonrpc":"2.0","method":"session/update","#;
static SUBAGENT_TAG: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""subagent_update""#));

const UNFIT_ID: &str = "sessionId: over HTTP this server needs it in a header, so it must be printable ASCII of at most 1 KiB";
/// So many subagents keep their streams, unless more are running. On HTTP/1.1 each is a socket.
const SUBAGENT_STREAMS: usize = 64;

pub(super) struct Ledger {
    /// Our requests that have not been answered, if they open or name a session.
    calls: HashMap<RequestId, Call>,
    /// The sessions of the server's, since some servers want them named again with the answer.
    callbacks: BTreeMap<RequestId, SessionId>,
    open: HashSet<SessionId>,
    /// Those that have streams. The one that was last heard of is at the back.
    subagents: VecDeque<Subagent>,
    /// The sessions that may have come to need a stream, or ceased to.
    changed: Vec<SessionId>,
    pub(super) early: Early,
    /// Our own server keeps a subagent on its root's stream, and a load's answer behind its replay.
    is_own_server: bool,
    most: usize,
    markers: u64,
}

struct Subagent {
    id: SessionId,
    root: SessionId,
    is_running: bool,
}

pub(super) enum Need {
    Stream,
    /// Its stream stays, if it has one, until its requests are answered.
    Answer,
    Nothing,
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
    /// A resume, whose replay is on the same stream as its answer. That may be the connection's.
    Resume,
    /// Either of those, once its replay has begun on the connection's stream.
    Diverted,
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
    /// It is held back until its session's replay is over.
    Early,
    Drop,
}

impl Ledger {
    /// It keeps track of at most `most` callbacks, and as many subagents.
    pub(super) fn new(is_own_server: bool, most: usize) -> Self {
        let (calls, callbacks, open, subagents, changed, early) = Default::default();
        Self { calls, callbacks, open, subagents, changed, early, is_own_server, most, markers: 0 }
    }

    /// The error is the answer to a request that cannot be sent.
    pub(super) fn address(&mut self, frame: String) -> Result<Post, String> {
        let (mut session, mut follows, mut kind) = (None, None, Kind::Other);
        match Head::of(&frame) {
            Some(head @ Head { method: Some(_), .. }) => {
                session = head.session();
                let unfit = session.take_if(|session| !can_have_stream(session));
                match &head.id {
                    Some(id) if unfit.is_some() && !self.is_own_server => {
                        return Err(rpc::failure(id, &Error::invalid_params(UNFIT_ID)));
                    }
                    Some(id) => {
                        self.note_call(id, &head, &session);
                        kind = Kind::Request(id.clone());
                    }
                    None => follows = self.session_of_withdrawn(&head),
                }
            }
            Some(Head { id: Some(id), .. }) => {
                (session, kind) = (self.callbacks.remove(&id), Kind::Response(id))
            }
            _ => {}
        }
        let post = Post::new(frame.into(), session, kind);
        Ok(Post { lane: follows.or(post.lane), ..post })
    }

    /// A `$/cancel_request` names no session, but must not pass its request.
    fn session_of_withdrawn(&self, head: &Head<'_>) -> Option<SessionId> {
        head.method.as_ref().filter(|method| *method == Method::CancelRequest.name())?;
        self.calls.get(&head.member("requestId")?.parse().ok()?)?.session.clone()
    }

    fn note_call(&mut self, id: &RequestId, head: &Head<'_>, session: &Option<SessionId>) {
        let purpose = match head.method.as_deref().and_then(Method::from_name) {
            Some(Method::SessionNew | Method::SessionFork) => Purpose::Create,
            Some(Method::SessionLoad) if !self.is_own_server => Purpose::Load,
            Some(Method::SessionResume) if !self.is_own_server => Purpose::Resume,
            Some(Method::SessionLoad | Method::SessionResume | Method::SessionPrompt) => {
                Purpose::Use
            }
            Some(Method::SessionClose | Method::SessionDelete) => Purpose::End,
            _ => Purpose::Other,
        };
        if session.is_some() || matches!(purpose, Purpose::Create) {
            self.calls.insert(id.clone(), Call { session: session.clone(), purpose });
        }
    }

    pub(super) fn receive(&mut self, stream: &StreamKey, frame: Bytes) -> Arrival {
        if stream.as_ref().is_some_and(|session| self.early.hold(session, &frame)) {
            return Arrival::Early;
        }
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
        if let (Purpose::Diverted, Some(session)) = (&purpose, &session) {
            self.early.release(session);
        }
        match (purpose, session) {
            (Purpose::Marker(held), _) => return held.map_or(Arrival::Drop, Arrival::Deliver),
            _ if head.is_failure => {}
            (Purpose::Create, _) => head.session().into_iter().for_each(|it| self.note_open(it)),
            (Purpose::Load, Some(session)) if stream.is_none() => {
                self.note_open(session.clone());
                return self.hold_behind_replay(session, frame.clone());
            }
            (Purpose::Load | Purpose::Resume | Purpose::Diverted | Purpose::Use, Some(session)) => {
                self.note_open(session)
            }
            (Purpose::End, Some(session)) => {
                self.open.remove(&session);
                let its_own = self.subagents.iter().filter(|subagent| subagent.root == session);
                self.changed.extend(its_own.map(|subagent| subagent.id.clone()));
                self.subagents.retain(|subagent| subagent.root != session);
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
        Arrival::Await(Post::new(frame.into(), Some(session), Kind::Request(id)))
    }

    /// For a server that does not answer those requests: the answers that wait for them.
    pub(super) fn release_answers(&mut self) -> impl Iterator<Item = Bytes> {
        self.calls.values_mut().filter_map(|call| match &mut call.purpose {
            Purpose::Marker(held) => held.take(),
            _ => None,
        })
    }

    fn note_replay_on_connection(&mut self, session: Option<SessionId>) {
        let is_its_opening = |it: &&mut Call| {
            matches!(it.purpose, Purpose::Load | Purpose::Resume) && it.session == session
        };
        for opening in self.calls.values_mut().filter(is_its_opening) {
            opening.purpose = Purpose::Diverted;
            // The stream of a session that is open already may still have frames from before the replay.
            if let Some(session) = session.clone().filter(|it| !self.open.contains(it)) {
                self.early.start_holding(session);
            }
        }
    }

    /// The official servers give a subagent a stream of its own, and its frames wait there.
    fn note_subagent(&mut self, frame: &[u8]) {
        if let Ok(Message::Notification { params, .. }) = Message::parse(frame)
            && let Ok(SessionNotification { session_id: parent, update, .. }) = params.parse()
            && let SessionUpdate::SubagentUpdate(child) = update
            && can_have_stream(&child.session_id)
        {
            let root = self
                .subagents
                .iter()
                .find(|it| it.id == parent)
                .map_or(parent, |it| it.root.clone());
            let place = self.subagents.iter().position(|it| it.id == child.session_id);
            // Until it is said to be idle, it may be at work.
            let was_running =
                place.and_then(|it| self.subagents.remove(it)).is_none_or(|it| it.is_running);
            let is_running = match child.state {
                Patch::Set(state) => !matches!(state, StateUpdate::Idle(_)),
                _ => was_running,
            };
            self.changed.push(child.session_id.clone());
            self.subagents.push_back(Subagent { id: child.session_id, root, is_running });
            self.forget_a_subagent_if_many();
        }
    }

    /// The protocol never says that a subagent is gone. One that is announced again gets its stream back.
    fn forget_a_subagent_if_many(&mut self) {
        let count = self.subagents.len();
        let mut older = self.subagents.iter().take(count.saturating_sub(SUBAGENT_STREAMS));
        let place = older.position(|it| !it.is_running).or((count > self.most).then_some(0));
        self.changed.extend(place.and_then(|place| self.subagents.remove(place)).map(|it| it.id));
    }

    fn note_open(&mut self, session: SessionId) {
        if can_have_stream(&session) && self.open.insert(session.clone()) {
            self.changed.push(session);
        }
    }

    /// A session whose need may have changed.
    pub(super) fn next_change(&mut self) -> Option<(SessionId, Need)> {
        let session = self.changed.pop()?;
        let need =
            if self.open.contains(&session) || self.subagents.iter().any(|it| it.id == session) {
                Need::Stream
            } else if self.calls.values().any(|call| call.session.as_ref() == Some(&session)) {
                Need::Answer
            } else {
                Need::Nothing
            };
        Some((session, need))
    }
}
