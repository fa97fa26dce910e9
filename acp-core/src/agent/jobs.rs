//! Carries out a session's jobs: its turns on one task, and each other job on one of its own. All of the
//! agent's code runs in these.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use acp_types::*;
use futures_util::FutureExt;
use tracing::Instrument;

use super::client_handle::ClientHandle;
use super::current_request::CurrentRequest;
use super::handler::{AnySession, Setup};
use super::history::Replay;
use super::history_jobs::SessionHistory;
use super::list::is_same_folder;
use super::machine::{HistoryKind, Job, Outcome, Ticket};
use super::server::{AgentServer, History};
use super::session::SessionHandle;
use super::shared::{Host, SharedServer, SharedSession, StartedJob};
use super::turn::Turn;
use crate::driver::sleep_fairly;
use crate::error::{Error, Result};
use crate::runtime::BoxFuture;
use crate::sync::{guarded, lock, until};
use crate::telemetry;

impl Host for AgentServer {
    fn shared(&self) -> &SharedServer {
        &self.shared
    }

    fn start(self: Arc<Self>, started: StartedJob) {
        let StartedJob { session, ticket, .. } = &started;
        let runtime = session.runtime.clone();
        let running = RunningJob::new(self, session.clone(), *ticket);
        // Turns have a future of their own, since the other jobs' would make it several times as large.
        runtime.spawn(match started.job {
            Job::Prompt(_) => Box::pin(running.take_turns(started)),
            Job::Sleep(duration) => Box::pin(running.sleep(duration)),
            _ => {
                let span = started.session.span.clone();
                let (job, handle) = started.into_parts();
                Box::pin(running.run(job, handle).instrument(span))
            }
        });
    }

    fn is_stored<'a>(
        &'a self,
        session: &'a SharedSession,
        id: &'a SessionId,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let History::Store(store) = &self.history else { return Ok(false) };
            let found = self.in_time(session.runtime.clone(), store.find(&session.principal, id));
            Ok(found.await?.is_some())
        })
    }
}

impl StartedJob {
    fn into_parts(self) -> (Job, Option<SessionHandle>) {
        let Self { session: shared, job, owner, .. } = self;
        let handle = owner.map(|(connection, attachment, fence)| SessionHandle {
            shared,
            connection,
            attachment,
            fence,
        });
        (job, handle)
    }
}

struct RunningJob {
    server: Arc<AgentServer>,
    session: Arc<SharedSession>,
    ticket: Ticket,
    is_finished: bool,
}

/// A task is dropped unfinished only with its runtime. The session can then never go on, and must not
/// keep another runtime from opening it anew.
impl Drop for RunningJob {
    fn drop(&mut self) {
        if !self.is_finished {
            self.session.retire();
        }
    }
}

impl RunningJob {
    fn new(server: Arc<AgentServer>, session: Arc<SharedSession>, ticket: Ticket) -> Self {
        Self { server, session, ticket, is_finished: false }
    }

    fn finish(&mut self, outcome: Result<Outcome>) {
        self.is_finished = true;
        let now = self.session.time_of_day();
        self.session.with(|machine| machine.finish(self.ticket, outcome, now));
    }

    fn while_wanted<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let stopped = self.session.stopped(self.ticket);
        until(stopped.map(|()| Error::request_cancelled()), work)
    }

    async fn sleep(mut self, duration: Duration) {
        let runtime = self.session.runtime.clone();
        let deadline = runtime.now().saturating_add(duration);
        let slept = self.while_wanted(sleep_fairly(runtime, deadline).map(Ok)).await;
        self.finish(slept.map(|_| Outcome::Done));
    }

    /// The task stays for the session's later turns, since to wake one costs less than to start one.
    async fn take_turns(mut self, first: StartedJob) {
        let mut next = Some(first);
        while let Some(started) = next {
            let ticket = started.ticket;
            self.ticket = ticket;
            match started.into_parts() {
                (Job::Prompt(request), Some(handle)) => {
                    let span = tracing::info_span!(parent: &self.session.span, "turn", ?ticket);
                    self.take_turn(Turn::new(handle, ticket, request, None)).instrument(span).await;
                }
                _ => self.finish(Err(Error::no_longer_open())),
            }
            self.is_finished = false;
            next = self.session.next_turn().await;
        }
        self.is_finished = true;
    }

    async fn take_turn(&mut self, turn: Turn) {
        tracing::debug!("the turn begins");
        let stopwatch = telemetry::stopwatch("acp_turn_seconds", turn.runtime());
        let mut state = self.take_state();
        let handler = async {
            self.server.agent.prompt(state.as_mut().map_err(|it| it.clone())?, &turn).await
        };
        let reason = guarded(async {
            let mut handler = pin!(handler);
            // A turn that ends without waiting saves the listening for its cancel.
            if !turn.is_cancelled()
                && let Poll::Ready(reason) =
                    poll_fn(|cx| Poll::Ready(handler.as_mut().poll(cx))).await
            {
                return reason;
            }
            until(turn.stopped(), handler).await
        });
        let reason = reason.await;
        drop(stopwatch);
        *lock(&self.session.agent_state) = state.ok();

        let cleanups = turn.take_cleanups();
        self.finish(reason.map(|reason| Outcome::Response(PromptResponse::new(reason))));
        if let Some(cleanups) = cleanups {
            Box::pin(cleanups.run()).await;
        }
    }

    fn take_state(&self) -> Result<AnySession> {
        let state = lock(&self.session.agent_state).take();
        state.ok_or_else(|| Error::unknown_session(&self.session.id()))
    }

    async fn run(mut self, job: Job, handle: Option<SessionHandle>) {
        let outcome = {
            let work = pin!(guarded(self.perform(job, handle)));
            match self.session.request_of(self.ticket) {
                Some((connection, info, id)) => {
                    CurrentRequest::serve(ClientHandle { connection, info }, id, work).await
                }
                None => work.await,
            }
        };
        self.finish(outcome);
    }

    async fn perform(&self, job: Job, handle: Option<SessionHandle>) -> Result<Outcome> {
        let Self { server, session, .. } = self;
        let history = SessionHistory { server, session };
        let handle = || handle.clone().ok_or_else(Error::no_longer_open);
        Ok(match job {
            Job::CheckLogin => self
                .while_wanted(server.check_login(session.principal.clone()))
                .await
                .map(|()| Outcome::Done)?,
            Job::Find(id) => {
                Outcome::Found(self.while_wanted(history.find(&id)).await?.map(|info| info.cwd))
            }
            Job::CompareFolders(client, a, b) => {
                let is_same =
                    is_same_folder(&server.shared, client.peer(), &*session.runtime, &a, &b);
                Outcome::Same(self.while_wanted(is_same.map(Ok)).await?)
            }
            Job::Read(id) => {
                Outcome::Read(self.while_wanted(history.read(&id)).await?.map(Box::new))
            }
            Job::Open { kind, state, items, .. } => {
                let setup = Setup { session: handle()?, kind, saved: state, items };
                let state = self.while_wanted(server.agent.open(&setup)).await?;
                Outcome::Saved(self.keep_opened(state).await?)
            }
            Job::Create(record, is_sealed) => history.create(&record, is_sealed).await?,
            Job::Copy { source, record, epoch } => Outcome::Copied(
                self.while_wanted(Box::pin(history.copy(*source, *record, epoch))).await?,
            ),
            Job::Claim(seals) => history.claim(seals).await?,
            Job::ReadKeys(epoch, entries) => {
                Outcome::Keys(self.while_wanted(Box::pin(history.read_keys(epoch, entries))).await?)
            }
            Job::Replay(stored) => {
                let replay = Replay { session: handle()?, ticket: self.ticket };
                self.while_wanted(Box::pin(history.replay(stored, replay)))
                    .await
                    .map(|()| Outcome::Done)?
            }
            Job::Save { was_interrupted } => {
                Outcome::Saved(self.save_after_turn(was_interrupted).await?)
            }
            Job::Configure(option, value) => {
                let session = handle()?;
                self.while_wanted(server.agent.configured(&session, &option, &value)).await?;
                Outcome::Done
            }
            Job::Cancel(cancel) => {
                server.agent.cancelled(&handle()?, &cancel).await;
                Outcome::Done
            }
            Job::Append(epoch, batch) => history.append(epoch, &batch).await?,
            Job::Close => server.agent.close(self.take_state()?).map(|()| Outcome::Done).await,
            Job::Delete => history.delete().await.map(|()| Outcome::Done)?,
            Job::Prompt(_) | Job::Sleep(_) => return Err(Error::no_longer_open()),
        })
    }

    /// A state that cannot be saved is closed again, since the machine takes the opening as failed.
    async fn keep_opened(&self, mut state: AnySession) -> Result<Option<Json>> {
        let saved = self.save(&mut state).await;
        match saved {
            Ok(_) => *lock(&self.session.agent_state) = Some(state),
            Err(_) => self.server.agent.close(state).await,
        }
        saved
    }

    async fn save_after_turn(&self, was_interrupted: bool) -> Result<Option<Json>> {
        let mut state = self.take_state()?;
        if was_interrupted {
            guarded(async { self.server.agent.interrupted(&mut state).map(Ok).await }).await.ok();
        }
        let saved = self.save(&mut state).await;
        *lock(&self.session.agent_state) = Some(state);
        saved
    }

    async fn save(&self, state: &mut AnySession) -> Result<Option<Json>> {
        let is_stored = self.server.shared.config.history == HistoryKind::Store;
        guarded(async move { if is_stored { self.server.agent.save(state) } else { Ok(None) } })
            .await
    }
}
