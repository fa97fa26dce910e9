//! What the machine's owner holds, and what it may expect of each event.

use std::collections::{BTreeMap, VecDeque};
use std::task::Poll;

use acp_core::client::machine::*;
use acp_core::types::{SessionId, SessionUpdate};

#[derive(Default)]
pub(crate) struct User {
    pub(crate) sessions: BTreeMap<SessionKey, Session>,
    /// The calls that have no answer yet.
    pub(crate) calls: Vec<CallId>,
    /// These three are kept after their use, so that stale ones are tried too.
    pub(crate) turns: Vec<TurnId>,
    pub(crate) questions: Vec<QuestionId>,
    pub(crate) callbacks: Vec<CallbackId>,
    pub(crate) approvals: usize,
}

#[derive(Default)]
pub(crate) struct Session {
    pub(crate) id: Option<SessionId>,
    pub(crate) is_streamed: bool,
    /// Whether the opening succeeded, once it is over.
    pub(crate) opened: Option<bool>,
    /// Whether the user has asked for this very opening to be closed or deleted.
    pub(crate) may_end: bool,
    pub(crate) has_ended: bool,
    /// The last read was pending, and no event has said otherwise.
    pub(crate) is_waiting: bool,
    /// Turns and streamed loads whose end has not been read.
    pub(crate) unfinished: usize,
    /// The number of the last update that was read, or that came before the opening.
    pub(crate) last_update: usize,
    /// The updates that came while it was open, and have not been read.
    pub(crate) owed: VecDeque<usize>,
    /// The questions that were read from its stream, its subagents' too.
    pub(crate) questions: Vec<QuestionId>,
}

impl Session {
    pub(crate) fn is_open(&self) -> bool {
        self.opened == Some(true) && !self.has_ended
    }
}

impl User {
    pub(crate) fn take_events(&mut self, machine: &mut ClientMachine) {
        while let Some(event) = machine.poll_event() {
            match event {
                Event::Opened(key, result) if let Some(session) = self.sessions.get_mut(&key) => {
                    assert!(session.opened.replace(result.is_ok()).is_none(), "opened twice");
                    session.id = result.ok().or(session.id.take());
                }
                Event::Ended(key) if let Some(session) = self.sessions.get_mut(&key) => {
                    let has_cause =
                        session.may_end || session.opened == Some(false) || machine.is_done();
                    assert!(has_cause, "a session ended that nobody had asked to");
                    assert!(!std::mem::replace(&mut session.has_ended, true), "ended twice");
                    let is_asking = session.questions.iter().any(|it| machine.is_asking(*it));
                    assert!(!is_asking, "a question outlived its session");
                }
                Event::Readable(key) if let Some(session) = self.sessions.get_mut(&key) => {
                    session.is_waiting = false;
                }
                Event::Answered(call, _) => {
                    let index = self.calls.iter().position(|awaited| *awaited == call);
                    self.calls.remove(index.expect("an answer that nobody waits for"));
                }
                Event::Callback { id, session, roots, callback } => {
                    assert!(roots.iter().eq(["/project"]), "the agent has chosen a root");
                    assert!(self.sessions.get(&session).is_some_and(|it| !it.has_ended));
                    assert!(matches!(*callback, Callback::ReadFile(it) if it.path.has_root()));
                    self.callbacks.push(id);
                }
                Event::CustomRequest(id, _) => self.callbacks.push(id),
                Event::Notified => while machine.next_notification().is_some() {},
                _ => {}
            }
        }
    }

    /// Reads at most `most` events of a session.
    pub(crate) fn read(&mut self, machine: &mut ClientMachine, key: SessionKey, most: usize) {
        let Some(session) = self.sessions.get_mut(&key) else { return };
        for _ in 0..most {
            let Poll::Ready(event) = machine.read(key) else {
                session.is_waiting = true;
                return;
            };
            assert!(!session.is_waiting, "a reader was not woken");
            match event {
                None => return assert!(session.has_ended, "the stream of an open session ended"),
                Some(SessionEvent::Update {
                    update: SessionUpdate::AgentMessageChunk(chunk),
                    ..
                }) => {
                    for word in chunk.content.as_text().expect("text").split_ascii_whitespace() {
                        let number = word.parse().expect("a number");
                        assert!(number > session.last_update, "an update is stale or out of order");
                        session.last_update = number;
                        session.owed.pop_front_if(|owed| *owed == number);
                    }
                }
                Some(
                    SessionEvent::Permission(question, _) | SessionEvent::Elicitation(question, _),
                ) => {
                    assert!(machine.is_asking(question), "a settled question was put to the user");
                    self.questions.push(question);
                    session.questions.push(question);
                }
                Some(SessionEvent::TurnEnded(_) | SessionEvent::Loaded(_)) => {
                    session.unfinished = session.unfinished.checked_sub(1).expect("a second end");
                }
                Some(_) => {}
            }
        }
    }
}
