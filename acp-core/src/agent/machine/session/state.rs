use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use acp_types::*;

use super::delays::Delay;
use super::job::{Effect, Fence, Job, SaveMark, Ticket};
use crate::agent::machine::config::AgentConfig;
use crate::agent::machine::message::{
    Attachment, CallId, CallKind, ClientInfo, ConnectionId, Operation, SessionOutput, ToConnection,
};
use crate::budget::Reservation;
use crate::error::{Error, Result};
use crate::history::journal::Journal;
use crate::history::keys::PromptKeys;
use crate::protocol::codec::Presenter;
use crate::protocol::event::{Activity, ToolKey};
use crate::protocol::messages::OpenMessages;
use crate::protocol::ongoing::OngoingKey;
use crate::protocol::request::{Change, Part};
use crate::protocol::settings::Settings;
use crate::store::{Batch, Epoch, Snapshot};
use crate::{rpc, telemetry};

/// One session of an agent, whichever connection has it open.
///
/// It has one queue for the requests of all connections, and decides each step of opening, running a
/// turn, settling it, changing hands and closing. After any call that takes `&mut self`:
///
/// 1. Take [`poll_output`](Self::poll_output) until it is empty, and give each output to its
///    connection, in order.
/// 2. Take [`poll_effect`](Self::poll_effect) until it is empty, and carry each out.
/// 3. Drop the session if it [`is_finished`](Self::is_finished).
///
/// A call that returns a [`Poll`](std::task::Poll) has done nothing if it is pending. Make it again
/// after [`Effect::Unblocked`]. The [module](crate::agent::machine) has an example.
#[derive(Debug)]
pub struct Session {
    pub(super) config: Arc<AgentConfig>,
    pub(super) id: SessionId,
    /// When it was last told anything.
    pub(super) now: SystemTime,
    pub(super) queue: VecDeque<(Requester, Operation)>,
    pub(super) owner: Option<Owner>,
    pub(super) transition: Option<Box<Transition>>,
    pub(super) turn: Option<Turn>,
    pub(super) branches: BTreeMap<Ticket, Branch>,
    pub(super) outstanding: Option<Box<Outstanding>>,
    pub(super) change: Option<Box<PendingChange>>,
    /// Runs while a request that frees the session waits for a change or an opening.
    pub(super) blocker_deadline: Option<Ticket>,
    /// Runs while the owner's presenter holds tool content back.
    pub(super) delay: Option<Delay>,
    /// The cancels that the agent is being told of, with the id that each names.
    pub(super) cancels: Vec<(Ticket, SessionId)>,
    pub(super) saving: Option<Box<Saving>>,
    pub(super) settings: Arc<Settings>,
    /// The title that a client has set, which none of the agent's replaces.
    pub(super) fixed_title: Option<Box<str>>,
    /// The tool call ids that the agent chose itself, which must not repeat (TOOL-2).
    pub(super) tool_ids: HashSet<ToolKey>,
    pub(super) keys: PromptKeys,
    /// Whether some caller was told to wait.
    pub(super) has_blocked: bool,
    last_ticket: u64,
    pub(super) effects: VecDeque<Effect>,
    outputs: VecDeque<SessionOutput>,
}

/// Who waits for something that the session does.
#[derive(Debug)]
pub(super) struct Requester {
    pub(super) client: Arc<ClientInfo>,
    /// `None` if nobody asked, or the answer has been given.
    pub(super) request: Option<RequestId>,
    pub(super) is_cancelled: bool,
    pub(super) presence: Presence,
}

/// The connection that has the session.
#[derive(Debug)]
pub(super) struct Owner {
    pub(super) attachment: Arc<Attachment>,
    /// What its [`Fence::Session`] holds. It stays the same if the connection opens the session again.
    pub(super) ticket: Ticket,
    pub(super) phase: OwnerPhase,
    pub(super) presence: Presence,
    /// The bytes that may still be sent. The last frame may overdraw it.
    pub(super) credit: isize,
    /// Its client has been away for so long that its work was stopped.
    pub(super) is_unwatched: bool,
    pub(super) agent_state: AgentState,
    pub(super) is_sealed: bool,
    /// The user's answers for always, by scope.
    pub(super) grants: BTreeMap<String, bool>,
    /// The subagents that it has been told of.
    pub(super) subagents: BTreeMap<SessionId, KnownSubagent>,
    /// Of the live updates. They stay open for a client that joins.
    pub(super) messages: OpenMessages,
    pub(super) presenter: Box<dyn Presenter>,
}

/// How the state that the agent has built for a session suits its owner.
#[derive(Debug, PartialEq)]
pub(super) enum AgentState {
    Current,
    /// It was built for the client before this one, or the work that it has started was stopped.
    Outdated,
    /// It was closed, and could not be opened again. The next attempt needs these.
    Missing {
        epoch: Option<Epoch>,
        values: Vec<(SessionConfigId, SessionConfigValue)>,
    },
}

#[derive(Debug)]
pub(super) struct KnownSubagent {
    pub(super) parent: Option<SessionId>,
    /// Later for one that there was later news of.
    pub(super) last_news: Ticket,
    pub(super) is_working: bool,
}

#[derive(Debug)]
pub(super) enum OwnerPhase {
    Opening {
        /// Output that must follow the answer to the opening request (GAP-11).
        deferred: Vec<ToConnection>,
        /// Values from the store, for whichever options the agent offers while it opens.
        stored_values: Vec<(SessionConfigId, SessionConfigValue)>,
    },
    /// The turn waits, while its new client is given what came before.
    Joining {
        deferred: Vec<ToConnection>,
    },
    Open,
    /// Another connection, or another process, is taking the session. Nothing waits for this client
    /// any more, because its socket may be dead.
    Evicted,
    Closing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Presence {
    Connected,
    /// Its input has ended. It may still read.
    Ended,
    Gone,
    /// Its turn goes on without it. Nothing reaches it, and nothing from it counts.
    Detached,
}

/// An opening, a close or a delete. There is one at a time.
///
/// ```text
///             Check                       Release                         Open
/// CheckingLogin ▶ Finding ▶ Comparing ▶ Settling ▶ Flushing ▶ Closing ▶ Reading ▶ Opening ▶ Claiming
///                                                               │          ▲                  │  │
///                                                           Deleting       └─ ClosingStale ◀──┘  ▼
///                                                                Replaying ◀── Recalling ◀── FirstSave
/// ```
///
/// A fork reads its source in place of itself, and is `Copying` between its claim and its first save.
/// A refusal during the checks disturbs nobody. One after that leads through `Undoing`, and then the
/// session is opened again for its previous owner. A client that joins a running turn goes from the
/// checks straight to `FirstSave`.
#[derive(Debug)]
pub(super) struct Transition {
    pub(super) requester: Requester,
    pub(super) goal: Goal,
    pub(super) stage: TransitionStage,
    /// The job that the stage waits for.
    pub(super) job: Option<Ticket>,
    pub(super) deadline: Option<Ticket>,
    /// The deadline has passed, and the session takes no requests until the stage ends.
    pub(super) is_overdue: bool,
    /// Once it has, it cannot be called off: only a new opening would start that work again.
    pub(super) has_stopped_background: bool,
    /// False for a session that the agent's own backend has not heard of yet.
    pub(super) has_history: bool,
    /// Whether the agent has built a state that must be freed if the opening fails.
    pub(super) has_state: bool,
    /// What a fork has read, until that is copied.
    pub(super) source: Option<Box<Snapshot>>,
    pub(super) replayed_messages: OpenMessages,
    pub(super) previous: Option<Owner>,
    /// What the session goes back to that owner with: the latest claim of this process, and the
    /// owner's mode and options.
    pub(super) epoch: Option<Epoch>,
    pub(super) previous_values: Vec<(SessionConfigId, SessionConfigValue)>,
    /// Why the request will fail, or what the previous owner left unsaved.
    pub(super) error: Option<Error>,
}

#[derive(Debug)]
pub(super) enum Goal {
    Open(Arc<Attachment>),
    /// An opening that has found a turn to join.
    Join {
        joiner: Arc<Attachment>,
        /// If its client had the session already, what it keeps should this fail.
        earlier: Option<Arc<Attachment>>,
        /// What the turn was doing then. Later changes follow the answer.
        activity: Activity,
    },
    /// Opens the session anew, unasked: for the owner that it had before a takeover that failed, or for
    /// one whose [`AgentState`] is not current.
    Reopen(Arc<Attachment>),
    Close,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TransitionStage {
    CheckingLogin,
    Finding,
    Comparing,
    /// Waits for the owner's turn and change to end.
    Settling,
    Flushing(SaveMark),
    Closing,
    Deleting,
    Reading,
    Opening,
    Claiming,
    Copying,
    /// Another process wrote between the read and the claim, so the agent's state is out of date.
    ClosingStale,
    FirstSave(SaveMark),
    /// Reads the retry keys, if the history has any.
    Recalling,
    Replaying,
    Undoing,
}

#[derive(Debug)]
pub(super) struct Turn {
    pub(super) ticket: Ticket,
    pub(super) requester: Requester,
    pub(super) stage: TurnStage,
    /// What the handler returned, if it has.
    pub(super) outcome: Option<Result<PromptResponse>>,
    /// All but the stop reason of its answer, if the agent has set any of that.
    pub(super) details: Option<Box<PromptResponse>>,
    /// The `session/cancel` that has stopped it.
    pub(super) cancel: Option<Box<CancelNotification>>,
    /// Why the store could not keep the turn.
    pub(super) store_failure: Option<Error>,
    pub(super) deadline: Option<Ticket>,
    /// Its work has outlasted that deadline. It has been answered, and sends nothing more.
    pub(super) is_overdue: bool,
    /// Runs while it has no client.
    pub(super) keep_deadline: Option<Ticket>,
    /// Its client waits for no answer, and so must be told in an update how it has ended: it has joined
    /// the turn, or its prompt was answered when the turn began.
    pub(super) is_followed: bool,
    pub(super) activity: Activity,
    pub(super) holds: usize,
    pub(super) _reservation: Reservation,
}

/// Work that runs beside the turn: in the background, as a subagent, or to show a command. Its ticket is used as a turn's.
#[derive(Debug)]
pub(super) struct Branch {
    /// The turn or branch that a subagent or a command works for. That stops it, and waits for it.
    pub(super) parent: Option<Ticket>,
    /// Whether it is the subagent `speaker` itself, and not just something that this has started.
    pub(super) is_subagent: bool,
    /// The subagent in whose name it speaks.
    pub(super) speaker: Option<SessionId>,
    /// Whether it began during a turn. Otherwise the agent may count on it for as long as its state lives.
    pub(super) is_from_turn: bool,
    pub(super) is_running: bool,
    /// How a subagent has ended, unless it was cancelled.
    pub(super) ending: Option<Box<IdleStateUpdate>>,
    pub(super) holds: usize,
}

/// What has been started at the client, each with the ticket of the turn, branch or owner that it ends
/// with. Most turns start nothing.
#[derive(Debug, Default)]
pub(super) struct Outstanding {
    pub(super) calls: BTreeMap<CallId, Call>,
    /// With the session that each was created for.
    pub(super) terminals: BTreeMap<TerminalId, (Ticket, SessionId)>,
    /// With whether each has had its effect, in case it is cut off. Only a tool call can have.
    pub(super) ongoing: BTreeMap<OngoingKey, (Ticket, bool)>,
    /// What the client may cancel by itself, by speaker, each with the ticket that this stops.
    pub(super) parts: BTreeMap<(Option<SessionId>, Part), Ticket>,
    /// The user's messages that the turn has not taken. Each is a request in flight, which bounds them.
    pub(super) steering: VecDeque<(Requester, Vec<ContentBlock>)>,
}

/// A return, an error, a panic, a cancel, a close, a takeover and a disconnect all take the same way.
///
/// ```text
/// Recording ▶ Running ▶ Settling ▶ Saving ▶ ReleasingTerminals ▶ Flushing ▶ (answered)
/// ```
///
/// A stage with nothing to wait for is passed at once, which for most turns is all but `Running`.
#[derive(Debug)]
pub(super) enum TurnStage {
    /// The prompt is stored first. That also finds out if another process has taken the session.
    Recording {
        request: Box<PromptRequest>,
        key: Option<Box<str>>,
        mark: SaveMark,
        entries: Range<u64>,
    },
    Running,
    /// Approvals are void and calls refused. It waits for the handler, the holds and the writes, and
    /// those may still send updates.
    Settling,
    Saving(Ticket),
    ReleasingTerminals,
    Flushing(SaveMark),
}

/// A request to the client that has not been answered.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) work: Ticket,
    pub(super) speaker: Option<SessionId>,
    pub(super) kind: CallKind,
    pub(super) purpose: Purpose,
    /// Its id on the owner's connection. A question has none while there is nobody to ask.
    pub(super) sent_as: Option<i64>,
    /// What it asks of the user, if that may have to be asked of another client.
    pub(super) question: Option<Box<Asking>>,
}

/// A question, before it is put into the form that one client knows.
#[derive(Clone, Debug)]
pub(super) enum Asking {
    Permission(Box<RequestPermissionRequest>),
    Elicitation(Box<CreateElicitationRequest>),
}

#[derive(Debug, PartialEq)]
pub(super) enum Purpose {
    Reply,
    /// With the scope that an answer for always would cover.
    Question(Option<String>),
    /// With the options that the agent has offered.
    Choice(Vec<PermissionOptionId>),
    /// With the request, which the answer must fit.
    Elicitation(Box<CreateElicitationRequest>),
    /// A terminal's output just before its release, which a cancel must not withdraw.
    LastOutput,
    /// Nobody waits for the answer any more.
    Unwanted,
}

/// A client's change to an option. It is checked, shown to the agent, and only then made.
#[derive(Debug)]
pub(super) struct PendingChange {
    pub(super) requester: Requester,
    pub(super) change: Change,
    pub(super) stage: ChangeStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChangeStage {
    Asking(Ticket),
    Flushing(SaveMark),
}

/// A session's standing with the store.
#[derive(Debug)]
pub(super) struct Saving {
    pub(super) journal: Journal,
    pub(super) info: SessionInfo,
    pub(super) in_turn: bool,
    pub(super) is_incomplete: bool,
    pub(super) first_key: Option<u64>,
    /// What the last batch said of that.
    pub(super) had_background_work: bool,
    /// The agent's state as it was read, until the opening has shown whether that changed it.
    pub(super) stored_state: Option<Json>,
    /// How many entries the history had when it was read.
    pub(super) stored_length: u64,
    /// `None` until the session is claimed.
    pub(super) epoch: Option<Epoch>,
    pub(super) revision: u64,
    /// Counts changes, and how many of them the store has.
    pub(super) changes: SaveMark,
    pub(super) saved: SaveMark,
    pub(super) unsaved_bytes: usize,
    pub(super) writer: Writer,
}

#[derive(Debug)]
pub(super) enum Writer {
    Idle,
    Writing {
        job: Ticket,
        batch: Arc<Batch>,
        changes: SaveMark,
        bytes: usize,
        attempt: u32,
    },
    /// Waits to try again.
    Pausing {
        job: Ticket,
        attempt: u32,
    },
    /// Nothing is written until the next flush.
    Failed(Error),
    /// Someone else has claimed the session.
    Lost(Error),
}

pub(super) fn still_busy() -> Error {
    let message = "the session's work has not stopped in time; the session is busy until it does";
    Error::busy(ErrorCode::INTERNAL_ERROR, message)
}

impl Requester {
    pub(super) fn new(client: Arc<ClientInfo>, request: Option<RequestId>) -> Self {
        Self { client, request, is_cancelled: false, presence: Presence::Connected }
    }

    pub(super) fn connection(&self) -> ConnectionId {
        self.client.connection
    }
}

impl Purpose {
    /// Whether a person is asked.
    pub(super) fn is_question(&self) -> bool {
        matches!(self, Self::Question(_) | Self::Choice(_) | Self::Elicitation(_))
    }
}

impl Branch {
    pub(super) fn is_subagent(&self, id: &SessionId) -> bool {
        self.is_subagent && self.speaker.as_ref() == Some(id)
    }
}

impl Owner {
    pub(super) fn connection(&self) -> ConnectionId {
        self.attachment.client.connection
    }

    /// Whether what comes from `connection` is this owner's word.
    pub(super) fn is(&self, connection: ConnectionId) -> bool {
        self.connection() == connection && self.presence != Presence::Detached
    }

    /// Whether this client may read what it is sent, now or when it is back.
    pub(super) fn may_read_on(&self) -> bool {
        !matches!(self.phase, OwnerPhase::Evicted) && self.presence < Presence::Gone
    }

    /// Whether it is worth it for work that has stopped to wait for this client to read or to answer.
    pub(super) fn is_reachable(&self) -> bool {
        self.may_read_on() && !self.is_unwatched
    }
}

impl Session {
    /// A session that nobody has open. It finds out by itself whether the history has it.
    pub fn new(config: Arc<AgentConfig>, id: SessionId) -> Self {
        Self {
            settings: config.settings.clone(),
            config,
            id,
            now: SystemTime::UNIX_EPOCH,
            // An idle session keeps these, and one slot is what a turn needs.
            queue: VecDeque::with_capacity(1),
            effects: VecDeque::with_capacity(1),
            outputs: VecDeque::new(),
            owner: None,
            transition: None,
            turn: None,
            branches: BTreeMap::new(),
            outstanding: None,
            change: None,
            blocker_deadline: None,
            delay: None,
            cancels: Vec::new(),
            saving: None,
            fixed_title: None,
            tool_ids: HashSet::new(),
            keys: PromptKeys::default(),
            has_blocked: false,
            last_ticket: 0,
        }
    }

    /// The session's id. That of a new one can still [change](Self::set_id).
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The request that `job` serves, if it is a step in opening, changing, closing or deleting the
    /// session.
    pub fn request_of(&self, job: Ticket) -> Option<(&Arc<ClientInfo>, &RequestId)> {
        // To free a state on the way to an opening serves no request.
        let is_served = |it: &&Transition| match it.stage {
            TransitionStage::Closing => matches!(it.goal, Goal::Close),
            stage => !matches!(stage, TransitionStage::ClosingStale | TransitionStage::Undoing),
        };
        let transition =
            self.transition.as_deref().filter(|it| it.job == Some(job)).filter(is_served);
        let change = self.change.as_ref().filter(|it| it.stage == ChangeStage::Asking(job));
        let requester = transition.map(|it| &it.requester).or(change.map(|it| &it.requester))?;
        Some((&requester.client, requester.request.as_ref()?))
    }

    /// The next thing for a connection.
    pub fn poll_output(&mut self) -> Option<SessionOutput> {
        self.outputs.pop_front()
    }

    /// The next thing to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Whether nobody has the session open or waits for it.
    pub fn is_finished(&self) -> bool {
        self.owner.is_none() && self.transition.is_none() && self.queue.is_empty()
    }

    /// Who has the session, and the fence behind which its state may be sent.
    pub fn owner(&self) -> Option<(&Arc<Attachment>, Fence)> {
        self.owner.as_ref().map(|owner| (&owner.attachment, Fence::Session(owner.ticket)))
    }

    /// Whether the session may still have output for `connection`.
    pub fn involves(&self, connection: ConnectionId) -> bool {
        let transition = self.transition.as_deref();
        let owners = self.owner.iter().chain(transition.and_then(|it| it.previous.as_ref()));
        let waiting = self.queue.iter().map(|(it, _)| it).chain(transition.map(|it| &it.requester));
        owners
            .map(Owner::connection)
            .chain(waiting.map(Requester::connection))
            .any(|it| it == connection)
    }

    pub(super) fn new_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        Ticket(self.last_ticket)
    }

    pub(super) fn start(&mut self, job: Job) -> Ticket {
        let ticket = self.new_ticket();
        self.effects.push_back(Effect::Start(ticket, job));
        ticket
    }

    pub(super) fn start_timer(&mut self, duration: Duration) -> Option<Ticket> {
        Some(self.start(Job::Sleep(duration)))
    }

    pub(super) fn stop(&mut self, job: Option<Ticket>) {
        self.effects.extend(job.map(Effect::Stop));
    }

    pub(super) fn output(&mut self, connection: ConnectionId, message: ToConnection) {
        self.outputs.push_back(SessionOutput { connection, message });
    }

    /// Answers with the frame that `render` makes, unless the answer has been given.
    pub(super) fn answer(
        &mut self,
        requester: &mut Requester,
        render: impl FnOnce(&ClientInfo, &RequestId) -> String,
    ) {
        if let Some(request) = requester.request.take() {
            self.end_delay();
            let frame = render(&requester.client, &request);
            self.output(requester.connection(), ToConnection::Answer(request, frame));
        }
    }

    pub(super) fn refuse(&mut self, requester: &mut Requester, error: Error) {
        let error = self.config.sendable(error);
        self.answer(requester, |_, request| {
            telemetry::refused(&error);
            rpc::failure(request, &error)
        });
    }

    /// The owner, if that is `connection` and it has the session open.
    pub(super) fn open_for(&self, connection: ConnectionId) -> Result<&Owner> {
        let is_it = |it: &&Owner| it.is(connection) && matches!(it.phase, OwnerPhase::Open);
        self.owner.as_ref().filter(is_it).ok_or_else(|| Error::unknown_session(&self.id))
    }
}
