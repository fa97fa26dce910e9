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

use super::handler::{AnySession, Setup};
use super::history::Replay;
use super::list::{delete_unused, is_same_folder};
use super::machine::{HistoryKind, Job, Outcome, Ticket};
use super::server::{AgentServer, History};
use super::session::SessionHandle;
use super::shared::{Host, SharedServer, SharedSession, StartedJob};
use super::turn::Turn;
use crate::driver::sleep_fairly;
use crate::error::{Error, Result};
use crate::history::replay::Replayer;
use crate::runtime::BoxFuture;
use crate::store::{Claim, Epoch, SessionStore, StoreError};
use crate::sync::{guarded, lock, until};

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
    }

    async fn take_turn(&mut self, turn: Turn) {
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
        *lock(&self.session.agent_state) = state.ok();

        let cleanups = turn.take_cleanups();
        self.finish(reason.map(|reason| Outcome::Response(PromptResponse::new(reason))));
        if let Some(cleanups) = cleanups {
            Box::pin(cleanups.run()).await;
        }
    }

    fn take_state(&self) -> Result<AnySession> {
        lock(&self.session.agent_state)
            .take()
            .ok_or_else(|| Error::unknown_session(&self.session.id))
    }

    async fn run(mut self, job: Job, handle: Option<SessionHandle>) {
        let outcome = guarded(self.perform(job, handle)).await;
        self.finish(outcome);
    }

    async fn perform(&self, job: Job, handle: Option<SessionHandle>) -> Result<Outcome> {
        let Self { server, session, .. } = self;
        let (principal, id) = (&session.principal, &session.id);
        let handle = || handle.clone().ok_or_else(|| Error::unknown_session(id));
        Ok(match job {
            Job::CheckLogin => self
                .while_wanted(server.check_login(principal.clone()))
                .await
                .map(|()| Outcome::Done)?,
            Job::Find => Outcome::Found(self.while_wanted(self.find()).await?.map(|info| info.cwd)),
            Job::CompareFolders(client, a, b) => {
                let is_same =
                    is_same_folder(&server.shared, client.peer(), &*session.runtime, &a, &b);
                Outcome::Same(self.while_wanted(is_same.map(Ok)).await?)
            }
            Job::Read => {
                let read = self.in_time(self.store()?.read(principal, id));
                Outcome::Read(self.while_wanted(async { Ok(read.await?) }).await?.map(Box::new))
            }
            Job::Open { kind, state, items, .. } => {
                let setup = Setup { session: handle()?, kind, saved: state, items };
                let state = self.while_wanted(server.agent.open(&setup)).await?;
                Outcome::Saved(self.keep_opened(state).await?)
            }
            Job::Create(record, is_sealed) => {
                let epoch =
                    self.in_time(self.store()?.create(principal, &record, is_sealed)).await?;
                self.tidy_store_now_and_then();
                self.watch(Some(Claim::new(epoch, 0, is_sealed)))?
            }
            Job::Claim(seals) => {
                self.watch(self.in_time(self.store()?.claim(principal, id, seals)).await?)?
            }
            Job::Replay(epoch) => {
                let replay = Replay { session: handle()?, ticket: self.ticket };
                self.while_wanted(Box::pin(self.replay(epoch, replay)))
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
            Job::CancelSubagent(subagent) => {
                server.agent.cancel_subagent(&handle()?, &subagent).await;
                Outcome::Done
            }
            Job::Append(epoch, batch) => {
                Outcome::Appended(self.in_time(self.store()?.append(epoch, &batch)).await)
            }
            Job::Close => server.agent.close(self.take_state()?).map(|()| Outcome::Done).await,
            Job::Delete => self.delete().await.map(|()| Outcome::Done)?,
            Job::Prompt(_) | Job::Sleep(_) => return Err(Error::unknown_session(id)),
        })
    }

    fn store(&self) -> Result<&dyn SessionStore> {
        match &self.server.history {
            History::Store(store) => Ok(&**store),
            _ => Err(Error::other("the agent has no store")),
        }
    }

    fn in_time<T>(
        &self,
        call: BoxFuture<'_, Result<T, StoreError>>,
    ) -> impl Future<Output = Result<T, StoreError>> {
        self.server.in_time(self.session.runtime.clone(), call)
    }

    async fn find(&self) -> Result<Option<SessionInfo>> {
        let (principal, id) = (&self.session.principal, &self.session.id);
        match &self.server.history {
            History::Store(store) => Ok(self.in_time(store.find(principal, id)).await?),
            History::Own(own) => (own.find)(principal.clone(), id.clone()).await,
            History::None => Ok(None),
        }
    }

    async fn delete(&self) -> Result<()> {
        let (principal, id) = (&self.session.principal, &self.session.id);
        match &self.server.history {
            History::Store(store) => Ok(self.in_time(store.delete(principal, id)).await?),
            History::Own(own) if let Some(delete) = &own.delete => {
                delete(principal.clone(), id.clone()).await
            }
            _ => Ok(()),
        }
    }

    /// By chance, so that it needs no count for each principal, and also works for processes that
    /// create one session each.
    fn tidy_store_now_and_then(&self) {
        const ONE_IN: u128 = 64;
        let (server, principal) = (self.server.clone(), self.session.principal.clone());
        let runtime = self.session.runtime.clone();
        if runtime.random().is_multiple_of(ONE_IN) {
            self.session.runtime.spawn(Box::pin(async move {
                if let History::Store(store) = &server.history
                    && let Err(error) = delete_unused(&server, &**store, &principal, &runtime).await
                {
                    tracing::warn!(%error, "cannot delete unused sessions");
                }
            }));
        }
    }

    fn watch(&self, claim: Option<Claim>) -> Result<Outcome> {
        if let Some(Claim { epoch, .. }) = claim {
            let session = Arc::downgrade(&self.session);
            let notify = move || {
                if let Some(session) = session.upgrade() {
                    session.with(|machine| machine.handle_lost(epoch));
                }
            };
            self.store()?.watch(&self.session.id, epoch, Box::new(notify));
        }
        Ok(Outcome::Claimed(claim))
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

    async fn replay(&self, epoch: Option<Epoch>, replay: Replay) -> Result<()> {
        let epoch = match (&self.server.history, epoch) {
            (History::Own(own), _) if let Some(send) = &own.replay => {
                return send(self.session.principal.clone(), replay).await;
            }
            (_, Some(epoch)) => epoch,
            (_, None) => return Ok(()),
        };
        let (mut replayer, mut next) = (Replayer::new(self.server.current_limits().frame_bytes), 0);
        loop {
            let _permit = replay.session.connection.history_pages.acquire().await;
            let page = self.in_time(self.store()?.replay(&self.session.id, epoch, next)).await?;
            if page.is_empty() {
                break;
            }
            for entry in page {
                let damaged =
                    || Error::other(format_args!("entry {next} of the stored history is damaged"));
                for update in replayer.push(&entry).ok_or_else(damaged)? {
                    replay.send_stored(update).await?;
                }
                next += 1;
            }
        }
        for update in replayer.finish() {
            replay.send_stored(update).await?;
        }
        Ok(())
    }
}
