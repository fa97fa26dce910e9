//! The agent's side of one session machine: jobs and turns that move only when the model says so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use acp_core::agent::Principal;
use acp_core::agent::machine::*;
use acp_core::store::{Batch, Claim, MemoryStore, SessionStore, StoreError};
use acp_core::types::*;
use acp_core::{Error, Result};
use futures_util::FutureExt;

pub(crate) const REFUSED_MODE: &str = "refused";

/// What is known of each turn, by the id of its prompt.
#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) store: MemoryStore,
    /// The handler and the holds that are alive.
    pub(crate) work: BTreeMap<u64, usize>,
    /// The chunks that the session took.
    pub(crate) said: BTreeMap<u64, usize>,
    pub(crate) approved: BTreeSet<String>,
    /// The retry keys of the prompts that have run.
    keys: BTreeSet<String>,
}

pub(crate) struct Engine {
    pub(crate) machine: Session,
    config: Arc<AgentConfig>,
    pub(crate) jobs: Vec<(Ticket, Job)>,
    pub(crate) alarms: BTreeMap<Ticket, Duration>,
    /// All turns so far, so that stale handles are used too.
    turns: Vec<(Ticket, u64)>,
    pub(crate) holds: Vec<(Ticket, u64)>,
    /// The branches in the background that have their first hold.
    pub(crate) background: Vec<Ticket>,
    questions: BTreeMap<CallId, String>,
    pub(crate) has_state: bool,
}

fn needs_state(job: &Job) -> bool {
    matches!(job, Job::Open { .. } | Job::Prompt(_) | Job::Save { .. } | Job::Close)
}

/// A prompt's id, and its retry key or nothing.
fn words_of(request: &PromptRequest) -> (&str, &str) {
    request.prompt[0].as_text().and_then(|text| text.split_once(' ')).expect("an id and a key")
}

fn number_of(request: &PromptRequest) -> u64 {
    words_of(request).0.parse().expect("a number")
}

pub(crate) fn at_once<T>(call: impl Future<Output = T>) -> T {
    call.now_or_never().expect("a store in memory never waits")
}

impl Engine {
    pub(crate) fn new(config: &Arc<AgentConfig>, id: &SessionId) -> Self {
        let (jobs, alarms, turns, holds, background, questions) = Default::default();
        let (machine, config) = (Session::new(config.clone(), id.clone()), config.clone());
        Self {
            machine,
            config,
            jobs,
            alarms,
            turns,
            holds,
            background,
            questions,
            has_state: false,
        }
    }

    pub(crate) fn take_effects(&mut self, facts: &mut Facts, now: Duration) {
        while let Some(effect) = self.machine.poll_effect() {
            match effect {
                Effect::Start(ticket, Job::Sleep(time)) => {
                    self.alarms.insert(ticket, now + time);
                }
                Effect::Start(ticket, job) => self.start(facts, ticket, job),
                Effect::Stop(ticket) => {
                    assert!(!self.machine.is_wanted(ticket), "a job was stopped and is wanted");
                    if self.alarms.remove(&ticket).is_some() {
                        self.finish(ticket, Err(Error::other("stopped")));
                    }
                }
                Effect::Answered(call, answer) => {
                    if let (Some(tool), Ok(Answer::Permission(true))) =
                        (self.questions.remove(&call), answer)
                    {
                        assert!(facts.approved.contains(&tool), "an approval that nobody gave");
                    }
                }
                _ => {}
            }
        }
        assert_ne!(self.machine.mode(), Some(&REFUSED_MODE.into()), "a refused mode is in force");
    }

    fn start(&mut self, facts: &mut Facts, ticket: Ticket, job: Job) {
        if needs_state(&job) {
            assert!(!self.jobs.iter().any(|(_, job)| needs_state(job)), "two jobs have the state");
            assert_eq!(self.has_state, !matches!(job, Job::Open { .. }), "at {job:?}");
            let is_quiet = self.holds.is_empty();
            assert!(is_quiet, "{job:?} while an earlier turn's work is alive");
            let is_close = matches!(job, Job::Close);
            assert!(!is_close || self.background.is_empty(), "a close overtook the background");
        }
        if let Job::Prompt(request) = &job {
            let (_, key) = words_of(request);
            assert!(key.is_empty() || facts.keys.insert(key.into()), "a retry has run again");
            self.turns.push((ticket, number_of(request)));
            facts.work.insert(number_of(request), 1);
        }
        self.jobs.push((ticket, job));
    }

    pub(crate) fn finish(&mut self, ticket: Ticket, outcome: Result<Outcome>) {
        self.machine.finish(ticket, outcome, SystemTime::UNIX_EPOCH);
    }

    /// Ends one job. With a `luck` of 0 or 1, it fails if it can.
    pub(crate) fn end_job(&mut self, facts: &mut Facts, index: usize, luck: usize) {
        let (ticket, job) = self.jobs.remove(index);
        let (store, owner) = (&facts.store, Principal::owner());
        let outcome = match job {
            Job::Append(epoch, batch) => Ok(Outcome::Appended(match luck {
                0 => Err(StoreError::Failed("broken".into())),
                1 => at_once(store.append(epoch, &batch))
                    .and(Err(StoreError::Unavailable("away".into()))),
                _ => at_once(store.append(epoch, &batch)),
            })),
            Job::Close => {
                self.has_state = false;
                Ok(Outcome::Done)
            }
            Job::Prompt(request) => {
                facts.work.entry(number_of(&request)).and_modify(|work| *work -= 1);
                match luck {
                    0 => Err(Error::other("failed")),
                    _ => Ok(Outcome::Response(PromptResponse::new(StopReason::EndTurn))),
                }
            }
            _ if luck == 0 => Err(Error::other("failed")),
            Job::Configure(_, value) if value == REFUSED_MODE.into() => Err(Error::other("no")),
            Job::Open { fence, .. } => {
                if luck % 2 == 1 {
                    self.machine.set_id(fence, &format!("own-{}", self.machine.id()).into()).ok();
                }
                self.has_state = true;
                Ok(Outcome::Saved(None))
            }
            Job::Save { .. } => Ok(Outcome::Saved(None)),
            Job::Find(_) if self.config.history == HistoryKind::Own => {
                Ok(Outcome::Found(Some("/project".into())))
            }
            job => self.ask_store(store, &owner, job).map_err(Error::from),
        };
        self.finish(ticket, outcome);
    }

    fn ask_store(
        &self,
        store: &MemoryStore,
        owner: &Principal,
        job: Job,
    ) -> Result<Outcome, StoreError> {
        Ok(match job {
            Job::Find(id) => Outcome::Found(at_once(store.find(owner, &id))?.map(|info| info.cwd)),
            Job::Read(id) => Outcome::Read(at_once(store.read(owner, &id))?.map(Box::new)),
            Job::Claim(seals) => {
                Outcome::Claimed(at_once(store.claim(owner, self.machine.id(), seals))?)
            }
            Job::Create(record, is_sealed) => {
                let epoch = at_once(store.create(owner, &record, is_sealed))?;
                Outcome::Claimed(Some(Claim::new(epoch, 0, is_sealed)))
            }
            Job::Copy { source, record, epoch } => {
                let id = &source.record.info.session_id;
                let mut batch = Batch::new(1, *record);
                batch.entries =
                    (0..source.length).zip(at_once(store.replay(id, source.epoch, 0))?).collect();
                batch.length = source.length;
                at_once(store.append(epoch, &batch)).map(|()| Outcome::Copied(1))?
            }
            Job::ReadKeys(epoch, entries) => {
                let page = at_once(store.replay(self.machine.id(), epoch, entries.start))?;
                let mut keys = PromptKeys::default();
                entries.zip(page).for_each(|(number, entry)| keys.note_entry(number, &entry));
                Outcome::Keys(keys)
            }
            Job::Delete => {
                at_once(store.delete(owner, self.machine.id())).map(|()| Outcome::Done)?
            }
            _ => Outcome::Done,
        })
    }

    /// Has the latest turn, or now and then an earlier one, do something.
    pub(crate) fn act(&mut self, facts: &mut Facts, what: usize, is_stale: bool) {
        let Some(&(turn, number)) = self.turns.iter().nth_back(is_stale.into()) else { return };
        let session = self.machine.id().clone();
        match what % 11 {
            0 | 1 => self.say(facts, Fence::Turn(turn), number),
            2 if self.machine.hold(turn) => {
                self.holds.push((turn, number));
                *facts.work.entry(number).or_default() += 1;
            }
            2 | 3 => self.release_hold(facts),
            4 => {
                let title = format!("{number}-{}", self.questions.len());
                if let Poll::Ready(Ok(call)) =
                    self.machine.ask(turn, &ToolCall::new("tool", &title), None)
                {
                    self.questions.insert(call, title);
                }
            }
            5 => drop(self.machine.call(turn, "fs/write_text_file", &[session])),
            6 => drop(self.machine.call(turn, "terminal/create", &[session])),
            7 => self.begin_subagent(facts, turn, number),
            8 => self.background.extend(self.machine.begin_background(Fence::Turn(turn))),
            9 => self.act_in_background(what / 11),
            _ => drop(self.machine.flush()),
        }
    }

    /// It counts as the work of its turn, and acts as the latest turn from now on.
    fn begin_subagent(&mut self, facts: &mut Facts, parent: Ticket, number: u64) {
        let announcement = SubagentUpdate::new(format!("child-{}", self.turns.len() % 4));
        if let Poll::Ready(Ok(child)) = self.machine.begin_subagent(parent, &announcement) {
            self.turns.push((child, number));
            self.holds.push((child, number));
            *facts.work.entry(number).or_default() += 1;
        }
    }

    fn act_in_background(&mut self, what: usize) {
        let Some(&branch) = self.background.last() else { return };
        let session = self.machine.id().clone();
        match what % 4 {
            0 => drop(self.machine.send(Fence::Turn(branch), Update::Message("later"))),
            1 => drop(self.machine.call(branch, "fs/write_text_file", &[session])),
            2 => drop(self.machine.call(branch, "terminal/create", &[session])),
            _ => self.machine.stop_branch(branch),
        }
    }

    pub(crate) fn release_hold(&mut self, facts: &mut Facts) {
        if let Some((turn, number)) = self.holds.pop() {
            self.say(facts, Fence::Hold(turn), number);
            facts.work.entry(number).and_modify(|work| *work -= 1);
            self.machine.release_hold(turn);
        } else if let Some(branch) = self.background.pop() {
            self.machine.release_hold(branch);
        }
    }

    /// Each chunk is `<turn.count>`, so that a gap or a repeat in the store shows.
    fn say(&mut self, facts: &mut Facts, fence: Fence, number: u64) {
        let count = facts.said.entry(number).or_default();
        let chunk =
            ContentChunk::new(format!("<{number}.{count}>")).with_message_id(number.to_string());
        let update = SessionUpdate::AgentThoughtChunk(chunk);
        if matches!(self.machine.send(fence, Update::Other(&update)), Poll::Ready(Ok(()))) {
            *count += 1;
        }
    }
}
