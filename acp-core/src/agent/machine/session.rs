//! A session's place on this connection, and the requests that wait for it.
//!
//! Opening, prompting, closing and deleting each need the session to themselves. They are queued
//! here while their frame is handled, and one task takes them in order. So a cancel always finds its
//! prompt, even before any task exists.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use acp_types::*;
use serde::Serialize;

use super::turn::TurnState;
use super::{AgentMachine, Change, Journal, Notes, OpenKind, Opening, Task, Timer};
use crate::engine::outbox::Class;
use crate::engine::{OnCancel, Wakers};
use crate::limits::at_most;
use crate::settings::Settings;
use crate::{Error, Result, Roots};

/// Zed drops updates that arrive together with the answer to new or load, and then refuses every
/// slash command. So the commands are announced again this long after.
const REPEAT_COMMANDS_AFTER: Duration = Duration::from_millis(500);

/// What stays the same while a session is open.
#[derive(Debug)]
pub(crate) struct Attachment {
    pub(crate) id: SessionId,
    /// Changes when the session is closed or changes hands.
    pub(crate) number: u64,
    pub(crate) roots: Roots,
    pub(crate) client: Arc<InitializeRequest>,
    /// Whether tools need approval.
    pub(crate) asks: bool,
}

/// ```text
///             attach          begin_open          finish_open
/// Detached ──────────▶ Held ─────────────▶ Opening ───────────▶ Open
///     ▲                │  ▲                   │                  │
///     └─── detach ─────┘  └───────────────────┴───── attach ─────┘
/// ```
#[derive(Debug)]
pub(super) enum State {
    /// This connection does not hold the session. Only requests wait here.
    Detached,
    /// It is ours, but the agent has no state for it.
    Held,
    /// The number tells this opening's replay from an earlier one's.
    Opening(Arc<Attachment>, u64),
    Open(Arc<Attachment>),
}

#[derive(Debug)]
pub(super) enum Work {
    Open(Box<Opening>),
    Prompt(PromptRequest),
    Close,
    Delete,
}

#[derive(Debug)]
pub(super) struct Job {
    request: RequestId,
    is_prompt: bool,
    pub(super) cancelled: bool,
}

/// What a session's task does next.
#[derive(Debug)]
pub(crate) enum Step {
    Open(Box<Opening>),
    Turn(u64, PromptRequest),
    Detach,
    Delete,
}

#[derive(Debug)]
pub(super) struct Session {
    pub(super) state: State,
    attachment: u64,
    queue: VecDeque<(Job, Work)>,
    /// The request that the task works on, until it is answered.
    pub(super) current: Option<Job>,
    /// Someone else has claimed the session.
    pub(super) evicted: bool,
    /// The present step has outlasted its deadline.
    stuck: bool,
    pub(super) task: Wakers,
    pub(super) turn: Option<TurnState>,
    pub(super) settings: Arc<Settings>,
    /// Values from the store, applied to whichever options the agent offers while it opens.
    pub(super) restored: Vec<(SessionConfigId, SessionConfigValue)>,
    /// Changes that came while the session was being opened or closed.
    pub(super) changes: Vec<(RequestId, Change)>,
    /// Updates that must follow the answer to the opening request (GAP-11).
    pub(super) held: Vec<String>,
    /// The latest announcement of commands, until it has been repeated.
    pub(super) commands: Option<String>,
    /// Known once the session is open.
    pub(super) repeat_commands_at: Option<Duration>,
    /// `always` answers, by scope.
    pub(super) grants: BTreeMap<String, bool>,
    /// The tool call ids that the agent chose itself (TOOL-2).
    pub(super) tool_ids: BTreeSet<ToolCallId>,
    pub(super) journal: Option<Box<Journal>>,
}

impl Session {
    fn new(settings: Arc<Settings>) -> Self {
        Self {
            state: State::Detached,
            attachment: 0,
            queue: VecDeque::with_capacity(1),
            current: None,
            evicted: false,
            stuck: false,
            task: Wakers::default(),
            turn: None,
            settings,
            restored: Vec::new(),
            changes: Vec::new(),
            held: Vec::new(),
            commands: None,
            repeat_commands_at: None,
            grants: BTreeMap::new(),
            tool_ids: BTreeSet::new(),
            journal: None,
        }
    }

    fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.current.iter().chain(self.queue.iter().map(|(job, _)| job))
    }

    fn jobs_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        self.current.iter_mut().chain(self.queue.iter_mut().map(|(job, _)| job))
    }

    /// Whether the session is being opened, closed or deleted, or soon will be.
    pub(super) fn is_in_transit(&self) -> bool {
        self.jobs().any(|job| !job.is_prompt)
    }

    pub(super) fn open(&self) -> Option<&Arc<Attachment>> {
        match &self.state {
            State::Open(attachment) if !self.evicted => Some(attachment),
            _ => None,
        }
    }

    pub(super) fn evict(&mut self) {
        self.evicted = !matches!(self.state, State::Detached);
        self.task.wake();
        if let Some(turn) = &mut self.turn {
            turn.waiters.wake();
        }
    }
}

fn still_busy() -> Error {
    Error::other("the session's work has not stopped in time; the session is busy until it does")
}

impl AgentMachine {
    pub(super) fn enqueue(&mut self, id: SessionId, request: &RequestId, work: Work) -> Result<()> {
        if self.sessions.get(&id).is_none() {
            match work {
                Work::Prompt(_) => return Err(Error::unknown_session(&id)),
                Work::Close => {
                    // GAP-5
                    self.rpc.respond(request, Ok(CloseSessionResponse::new()));
                    return Ok(());
                }
                Work::Open(_) | Work::Delete => self.start(Task::Session(id.clone())),
            }
        }
        if matches!(work, Work::Close | Work::Delete) {
            // SESS-8, GAP-14
            self.cancel_prompts(&id);
        }
        let session = self
            .sessions
            .get_or_insert_with(&id, || Box::new(Session::new(self.default_settings.clone())));
        if session.stuck {
            return Err(still_busy());
        }
        // GAP-1, GAP-13
        if session.jobs().any(|job| job.is_prompt && !job.cancelled) {
            return Err(Error::invalid_request(
                "a turn is running in this session; cancel it first",
            ));
        }
        let job = Job {
            request: request.clone(),
            is_prompt: matches!(work, Work::Prompt(_)),
            cancelled: false,
        };
        session.queue.push_back((job, work));
        session.task.wake();
        self.rpc.on_cancel(request, OnCancel::Session(id));
        Ok(())
    }

    /// With no prompt it does nothing, and nothing is kept for the next one (GAP-9).
    pub(super) fn cancel_prompts(&mut self, id: &SessionId) {
        self.cancel_where(id, |job| job.is_prompt);
    }

    /// GAP-15
    pub(super) fn cancel_job(&mut self, id: &SessionId, request: &RequestId) {
        self.cancel_where(id, |job| job.request == *request);
    }

    fn cancel_where(&mut self, id: &SessionId, is_meant: impl Fn(&Job) -> bool) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.jobs_mut().filter(|job| is_meant(job)).for_each(|job| job.cancelled = true);
        session.task.wake();
        if session.current.as_ref().is_some_and(|job| job.cancelled) {
            self.stop_turn(id);
        }
    }

    /// Gives up attachment `number`, which someone else has claimed.
    pub(crate) fn evict(&mut self, id: &SessionId, number: u64) {
        if let Some(session) =
            self.sessions.get_mut(id).filter(|session| session.attachment == number)
        {
            session.evict();
            self.cancel_prompts(id);
        }
    }

    /// The task's next step. After `None` the session is gone from this connection.
    pub(crate) fn poll_step(&mut self, id: &SessionId, waker: &Waker) -> Poll<Option<Step>> {
        loop {
            let Some(session) = self.sessions.get_mut(id) else { return Poll::Ready(None) };
            let is_detached = matches!(session.state, State::Detached);
            let has_no_future = self.rpc.ended.is_some() && session.queue.is_empty();
            if !is_detached && (session.evicted || has_no_future) {
                return Poll::Ready(Some(Step::Detach));
            }
            let Some((job, work)) = session.queue.pop_front() else {
                if !is_detached {
                    return session.task.poll(None, waker);
                }
                self.sessions.remove(id);
                self.rpc.outbox.wake_driver();
                continue;
            };
            let (is_open, is_stored, cancelled) =
                (session.open().is_some(), session.journal.is_some(), job.cancelled);
            session.current = Some(job);
            let step = match work {
                // The transcript has the prompt all the same, as the client does.
                Work::Prompt(request) if cancelled && is_open && is_stored => {
                    let number = self.begin_turn(id);
                    self.stop_turn(id);
                    Step::Turn(number, request)
                }
                Work::Prompt(_) if cancelled => {
                    self.finish(id, Ok(PromptResponse::new(StopReason::Cancelled)));
                    continue;
                }
                Work::Prompt(_) if !is_open => {
                    self.finish::<()>(id, Err(Error::unknown_session(id)));
                    continue;
                }
                Work::Prompt(request) => Step::Turn(self.begin_turn(id), request),
                Work::Open(opening) => Step::Open(opening),
                Work::Close => Step::Detach,
                Work::Delete => Step::Delete,
            };
            return Poll::Ready(Some(step));
        }
    }

    /// Ready once an opening has become pointless.
    pub(crate) fn poll_unwanted(&mut self, id: &SessionId, waker: &Waker) -> Poll<Error> {
        let Some(session) = self.sessions.get_mut(id) else {
            return Poll::Ready(Error::unknown_session(id));
        };
        let reason = match &session.current {
            _ if session.evicted => Some("the session was opened elsewhere"),
            Some(Job { cancelled: false, .. }) if !self.gave_up => None,
            _ => Some("the request was cancelled"),
        };
        session.task.poll(reason.map(Error::cancelled), waker)
    }

    /// Holds the session for this connection, with no agent state, and returns the attachment's
    /// number. Deleting needs no room among the open sessions.
    pub(crate) fn attach(&mut self, id: &SessionId, needs_room: bool) -> Result<u64> {
        let number = self.next_number();
        let session = self.sessions.get_mut(id).ok_or_else(|| Error::unknown_session(id))?;
        if matches!(session.state, State::Detached) {
            if needs_room {
                at_most("sessions", self.rpc.limits.sessions, self.attached + 1)?;
            }
            self.attached += 1;
            session.attachment = number;
        }
        session.state = State::Held;
        Ok(session.attachment)
    }

    /// Returns the number under which this opening may replay.
    pub(crate) fn begin_open(
        &mut self,
        attachment: Arc<Attachment>,
        journal: Option<Journal>,
        notes: Notes,
    ) -> u64 {
        let (number, id) = (self.next_number(), attachment.id.clone());
        if let Some(session) = self.sessions.get_mut(&id) {
            session.state = State::Opening(attachment, number);
            (session.commands, session.repeat_commands_at) = (None, None);
            session.journal = journal.map(Box::new);
            session
                .journal
                .iter_mut()
                .for_each(|journal| journal.is_incomplete = notes.is_incomplete);
            // Without a store, a session that is opened again keeps the values that it has.
            if session.journal.is_some() {
                session.settings = self.default_settings.clone();
            }
            session.restored = notes.values;
            session.restore_settings();
            // A crash left these open.
            for tool in notes.open_tools {
                session.end_tool(&id, tool, ToolCallStatus::Failed);
            }
        }
        number
    }

    pub(crate) fn finish_open(&mut self, id: &SessionId, kind: OpenKind) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let State::Opening(attachment, _) = &session.state else { return };
        let modes = session.settings.modes.clone();
        let options =
            Some(session.visible_options(attachment)).filter(|options| !options.is_empty());
        session.state = State::Open(attachment.clone());
        session.restored = Vec::new();
        session.repeat_commands_at = Some(self.rpc.after(REPEAT_COMMANDS_AFTER));
        let held = std::mem::take(&mut session.held);
        let is_incomplete = session.journal.as_ref().is_some_and(|journal| journal.is_incomplete);
        let meta = is_incomplete
            .then(|| Meta::new(&serde_json::json!({ "acp-core/incomplete": true })).ok())
            .flatten();
        macro_rules! answer {
            ($response:expr) => {{
                let mut response = $response;
                (response.modes, response.config_options, response.meta) = (modes, options, meta);
                self.finish(id, Ok(response));
            }};
        }
        match kind {
            OpenKind::New => answer!(NewSessionResponse::new(id)),
            OpenKind::Load => answer!(LoadSessionResponse::new()),
            OpenKind::Resume => answer!(ResumeSessionResponse::new()),
        }
        held.into_iter().for_each(|frame| self.rpc.outbox.push(frame, Class::Call));
        self.schedule_commands(id);
    }

    /// Forgets all that belonged to the attachment. Only the waiting requests remain.
    pub(crate) fn detach(&mut self, id: &SessionId) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        self.attached -= usize::from(!matches!(session.state, State::Detached));
        let old = std::mem::replace(&mut **session, Session::new(self.default_settings.clone()));
        (session.queue, session.current, session.changes) = (old.queue, old.current, old.changes);
    }

    /// Ends the present step, and answers its request unless a deadline has.
    pub(crate) fn finish<T: Serialize>(&mut self, id: &SessionId, result: Result<T>) {
        self.watch(id, None);
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.stuck = false;
        if let Some(job) = session.current.take() {
            self.rpc.respond(&job.request, result);
        }
        if !session.changes.is_empty() {
            self.resume_changes(id);
        }
    }

    /// Sets or lifts the deadline for the present step.
    pub(crate) fn watch(&mut self, id: &SessionId, patience: Option<Duration>) {
        match patience {
            Some(patience) => self.set_timer(Timer::Step(id.clone()), patience),
            None => self.timers.clear(&Timer::Step(id.clone())),
        }
    }

    /// Work cannot be forced to stop, and `cancelled` would be a lie. So everyone who waits gets an
    /// error, and the session takes no more requests until the step ends.
    pub(super) fn give_up(&mut self, id: &SessionId) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        tracing::warn!(session = ?id, "work has outlasted its deadline");
        session.stuck = true;
        let jobs =
            session.current.take().into_iter().chain(session.queue.drain(..).map(|(job, _)| job));
        let requests = jobs
            .map(|job| job.request)
            .chain(session.changes.drain(..).map(|(request, _)| request));
        requests.for_each(|request| self.rpc.fail(&request, &still_busy()));
        session.task.wake();
        if let Some(turn) = &mut session.turn {
            turn.waiters.wake();
        }
    }

    /// The session as this connection has it open.
    pub(crate) fn attachment(&self, id: &SessionId) -> Result<Arc<Attachment>> {
        self.sessions
            .get(id)
            .and_then(|session| session.open())
            .cloned()
            .ok_or_else(|| Error::unknown_session(id))
    }
}
