//! Which prompt a turn belongs to, and when that is over.
//!
//! The answer to a prompt says only that its message is in the conversation. Its turn is over when
//! the agent is next idle. A session may have several prompts under way, and one idle state may end
//! more than one. Each still gets one end, in the order in which they were sent.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use acp_types::*;

use super::state::Reading;
use crate::client::machine::event::SessionEvent;
use crate::client::machine::ids::{SessionKey, TurnId};
use crate::client::machine::session::{Phase, TurnState};
use crate::client::machine::state::{ClientMachine, Scope};
use crate::error::{Error, Result};
use crate::limits::at_most;
use crate::protocol::turn_end::TurnEnd;
use crate::recent::RecentIds;
use crate::rpc::Reply;

type Ending = Result<PromptResponse>;

/// Enough of a message to tell its echo from another message of the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::client::machine) struct Fingerprint(u64);

impl Fingerprint {
    pub(in crate::client::machine) fn of(message: &[ContentBlock]) -> Self {
        let text =
            message.first().map(|block| block.as_text().unwrap_or(block.tag())).unwrap_or_default();
        Self(
            BuildHasherDefault::<DefaultHasher>::new()
                .hash_one(&text.as_bytes()[..text.len().min(256)]),
        )
    }
}

#[derive(Debug)]
pub(in crate::client::machine) struct Prompts {
    /// The first is that of the session's [`Phase::Turn`].
    sent: VecDeque<Sent>,
    /// Steering whose echo has yet to come.
    steered: VecDeque<Fingerprint>,
    /// The user's messages, each with whether it is this client's own.
    messages: RecentIds<bool>,
    is_working: bool,
    /// The work was under way when the session was cancelled.
    is_stopping: bool,
    /// How the last turn has ended, as far as it is known.
    last_stop: Option<Ending>,
    most: usize,
}

#[derive(Debug)]
struct Sent {
    request: i64,
    start: Fingerprint,
    has_key: bool,
    /// The agent has nothing else to do, so the next message of the user's can only be this one.
    is_next: bool,
    /// Known once it is in the conversation.
    message: Option<MessageId>,
    cancel: Option<Cancel>,
    ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cancel {
    /// Only this prompt was called off.
    Request,
    Session,
}

impl Sent {
    fn is_called_off(&self) -> bool {
        self.cancel == Some(Cancel::Session)
    }

    fn is_running(&self) -> bool {
        self.message.is_some() && self.ending.is_none()
    }
}

impl Prompts {
    pub(super) fn new(most: usize) -> Self {
        Self {
            sent: VecDeque::new(),
            steered: VecDeque::new(),
            messages: RecentIds::new(most),
            is_working: false,
            is_stopping: false,
            last_stop: None,
            most,
        }
    }

    pub(super) fn is_working(&self) -> bool {
        self.is_working
    }

    /// Fails if there are too many. Those that are answered no longer count as requests.
    pub(in crate::client::machine) fn check_room(&self) -> Result<()> {
        at_most("requests", self.most, self.sent.len() + 1)
    }

    pub(in crate::client::machine) fn note_sent(
        &mut self,
        request: i64,
        start: Fingerprint,
        has_key: bool,
    ) {
        let is_next = !self.is_working && self.sent.is_empty();
        self.sent.push_back(Sent {
            request,
            start,
            has_key,
            is_next,
            message: None,
            cancel: None,
            ending: None,
        });
    }

    pub(in crate::client::machine) fn note_steering(&mut self, message: &[ContentBlock]) {
        self.steered.truncate(self.most);
        self.steered.push_front(Fingerprint::of(message));
    }

    /// `session/cancel` also calls off the prompts that wait.
    pub(in crate::client::machine) fn note_cancel(&mut self) {
        self.is_stopping = self.is_working;
        self.sent.iter_mut().for_each(|sent| sent.cancel = Some(Cancel::Session));
    }

    /// Whether a message of the user's is one that this client has sent, and so shows already. The
    /// echo may come before the answer that gives its id.
    pub(super) fn is_echo(&mut self, id: &MessageId, start: Fingerprint) -> bool {
        if let Some(is_own) = self.messages.get(id) {
            return *is_own;
        }
        let awaited = |sent: &&mut Sent| sent.message.is_none() && sent.ending.is_none();
        let is_own = match self
            .sent
            .iter_mut()
            .filter(awaited)
            .find(|sent| sent.is_next || sent.start == start)
        {
            Some(sent) => sent.message.replace(id.clone()).is_none(),
            None => self
                .steered
                .iter()
                .position(|it| *it == start)
                .and_then(|it| self.steered.remove(it))
                .is_some(),
        };
        self.messages.insert(id, is_own);
        is_own
    }

    /// Returns whether no turn may come of it, as after the retry of a prompt whose turn is over.
    fn note_answer(&mut self, request: i64, answer: Result<MessageId>) -> bool {
        let Some(sent) = self.sent.iter_mut().find(|sent| sent.request == request) else {
            return false;
        };
        let id = match answer {
            Ok(id) if sent.message.as_ref() == Some(&id) => {
                return (sent.has_key || sent.is_called_off()) && !self.is_working;
            }
            Ok(id) => id,
            Err(error) => {
                sent.ending.get_or_insert(Err(error));
                return false;
            }
        };
        let is_known = self.messages.get(&id).is_some();
        if !is_known {
            self.messages.insert(&id, true);
        }
        sent.message = Some(id);
        if is_known && sent.has_key && !self.is_working {
            sent.ending = Some(Ok(PromptResponse::new(StopReason::EndTurn)));
        }
        (is_known || sent.has_key || sent.is_called_off()) && !self.is_working
    }

    /// Returns `ending` if it is that of a turn which no prompt of this client's has started.
    fn end_running(&mut self, ending: Ending) -> Option<Ending> {
        self.steered.clear();
        let was_stopping = std::mem::take(&mut self.is_stopping)
            || self.sent.iter().any(|sent| sent.is_running() && sent.is_called_off());
        let was_cancelled =
            was_stopping && ending.as_ref().is_ok_and(|it| it.stop_reason == StopReason::Cancelled);
        let mut is_own = false;
        for sent in self.sent.iter_mut().filter(|sent| sent.is_running()) {
            if was_cancelled && !sent.is_called_off() {
                // It was sent after the cancel, so this is its end only if no more work follows.
                self.last_stop = Some(ending.clone());
            } else {
                (sent.ending, is_own) = (Some(ending.clone()), true);
            }
        }
        if let Some(next) = self.sent.iter_mut().find(|sent| sent.ending.is_none()) {
            next.is_next = true;
        }
        (!is_own).then_some(ending)
    }
}

impl ClientMachine {
    pub(super) fn note_state(&mut self, key: SessionKey, state: v2::StateUpdate, bytes: usize) {
        let Some(Reading { prompts, .. }) = self.reading(key) else { return };
        match state {
            v2::StateUpdate::Running(_) | v2::StateUpdate::RequiresAction(_) => {
                (prompts.is_working, prompts.last_stop) = (true, None);
                if self.may_await_work(key) {
                    self.timers.clear(&key);
                }
            }
            v2::StateUpdate::Idle(idle) if prompts.is_working => {
                prompts.is_working = false;
                let works_on = idle.background.as_ref().is_some_and(|work| !work.is_empty());
                let unprompted = prompts.end_running(ending_of(idle));
                if works_on {
                    self.detach_questions(key);
                }
                self.flush_waiting(key);
                if let Some(ending) = unprompted {
                    self.push_update(key, TurnEnd::of(&ending).to_update(), None, bytes);
                }
                self.end_finished_turns(key, bytes);
                if self.reading(key).is_some_and(|it| it.prompts.last_stop.is_some()) {
                    self.await_work(key);
                }
            }
            // This may only repeat how an earlier turn has ended, or be from an agent that has not
            // said that it was running. Only time can tell.
            v2::StateUpdate::Idle(idle) if prompts.sent.iter().any(Sent::is_running) => {
                prompts.last_stop = Some(ending_of(idle));
                self.await_work(key);
            }
            _ => {}
        }
    }

    pub(in crate::client::machine) fn prompt_answered(
        &mut self,
        key: SessionKey,
        request: i64,
        result: Result<Reply>,
        bytes: usize,
    ) {
        let answer =
            result.and_then(|reply| reply.parse()).map(|it: v2::PromptResponse| it.message_id);
        if self.reading(key).is_some_and(|it| it.prompts.note_answer(request, answer)) {
            self.await_work(key);
        }
        self.end_finished_turns(key, bytes);
    }

    /// The session's deadline has passed. Returns whether that has only shown that no work follows.
    pub(in crate::client::machine) fn end_without_work(&mut self, key: SessionKey) -> bool {
        let Some(Reading { prompts, .. }) = self.reading(key) else { return false };
        let Some(first) =
            prompts.sent.front().filter(|first| first.is_running() && !prompts.is_working)
        else {
            return self.may_await_work(key);
        };
        let reason =
            if first.cancel.is_some() { StopReason::Cancelled } else { StopReason::EndTurn };
        let ending = prompts.last_stop.take().unwrap_or(Ok(PromptResponse::new(reason)));
        prompts.end_running(ending);
        let has_more = prompts.last_stop.take().is_some();
        self.end_finished_turns(key, 0);
        if has_more {
            self.await_work(key);
        }
        true
    }

    /// Calls off a prompt that waits behind another. Returns false if it is in the conversation
    /// already, so that only cancelling the session's work can stop it.
    pub(in crate::client::machine) fn withdraw_prompt(&mut self, turn: TurnId) -> bool {
        let mut held = self
            .reading(turn.session)
            .into_iter()
            .flat_map(|it| it.prompts.sent.iter_mut().skip(1));
        match held.find(|sent| {
            sent.request == turn.request && sent.cancel.is_none() && sent.ending.is_none()
        }) {
            Some(sent) => {
                // If a cancel is under way already, this one is sent once that is over.
                sent.cancel = Some(Cancel::Request);
                if sent.is_running() {
                    return false;
                }
            }
            None => return true,
        }
        self.rpc.withdraw(turn.request);
        true
    }

    /// Ends the prompts behind the first, which has just been failed with `cause`.
    pub(in crate::client::machine) fn fail_held(&mut self, key: SessionKey, cause: &Error) {
        let Some(Reading { prompts, .. }) = self.reading(key) else { return };
        for held in prompts.sent.split_off(prompts.sent.len().min(1)) {
            self.rpc.pending.remove(&held.request);
            let state =
                if held.cancel.is_some() { TurnState::Cancelled } else { TurnState::Running };
            let ending = state.read_ending(held.ending.unwrap_or_else(|| Err(cause.clone())));
            self.push_event(key, SessionEvent::TurnEnded(ending), 0);
        }
    }

    fn end_finished_turns(&mut self, key: SessionKey, bytes: usize) {
        while let Some(Reading { prompts, .. }) = self.reading(key)
            && let Some(Sent { ending: Some(ending), .. }) =
                prompts.sent.pop_front_if(|first| first.ending.is_some())
        {
            let next =
                prompts.sent.front().map(|next| (next.request, next.cancel, next.ending.is_some()));
            self.end_turn(key, ending, bytes);
            let Some((request, cancel, has_ended)) = next else { return };
            let is_cancelled = cancel == Some(Cancel::Session) || (cancel.is_some() && has_ended);
            let state = if is_cancelled { TurnState::Cancelled } else { TurnState::Running };
            self.enter(key, Phase::Turn { request, state });
            match cancel {
                _ if has_ended => {}
                Some(Cancel::Session) => self.await_end_of_turn(key, self.now),
                // The withdrawal may have come too late.
                Some(Cancel::Request) => self.cancel_turn(key, self.now),
                None => {}
            }
        }
    }

    /// Lets the turn's questions outlive it, since any of them may be from work in the background.
    fn detach_questions(&mut self, key: SessionKey) {
        let of_turn =
            self.questions.values_mut().filter(|it| it.session == key && it.scope == Scope::Turn);
        of_turn.for_each(|question| question.scope = Scope::Session);
    }

    /// Gives the agent a while to say that it is running.
    fn await_work(&mut self, key: SessionKey) {
        if self.may_await_work(key) {
            self.timers.set(key, self.now.saturating_add(self.rpc.limits.settle));
        }
    }

    /// A turn that is being cancelled has a deadline of its own.
    fn may_await_work(&self, key: SessionKey) -> bool {
        self.sessions.get(&key).is_some_and(|it| {
            matches!(it.phase, Phase::Turn { state: TurnState::Running | TurnState::TimedOut, .. })
        })
    }
}

fn ending_of(mut idle: v2::IdleStateUpdate) -> Ending {
    let reason = match idle.stop_reason {
        Some(IdleStopReason::Error) => {
            let unexplained = || Error::other("the turn has failed").to_wire();
            return Err(Error::from_peer(idle.error.map_or_else(unexplained, |error| *error)));
        }
        Some(reason) => Json::from(reason.as_str()).parse()?,
        None => StopReason::EndTurn,
    };
    let mut response = PromptResponse::new(reason);
    response.usage = idle.unknown.remove("usage").and_then(|usage| usage.parse().ok());
    (response.meta, response.unknown) = (idle.meta, idle.unknown);
    Ok(response)
}
