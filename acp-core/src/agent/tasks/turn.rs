//! Runs a turn and settles it.

use acp_types::{ContentChunk, MessageId, PromptRequest, PromptResponse, SessionUpdate};
use tracing::Instrument;

use super::session::SessionTask;
use super::writer::{flush, timestamp};
use crate::agent::Turn;
use crate::agent::connection::Connection;
use crate::agent::machine::Journal;
use crate::agent::work::Cleanup;
use crate::engine::{guarded, lock, until};
use crate::{Error, Result};

impl SessionTask {
    pub(super) async fn take_turn(&mut self, number: u64, request: PromptRequest) {
        let outcome = match &self.open {
            Some((session, _)) => {
                let turn = Turn::new(session.clone(), number, request);
                self.run_and_settle(&turn).instrument(tracing::info_span!("turn", number)).await
            }
            None => Err(Error::unknown_session(&self.id)),
        };
        self.connection.link.lock().finish_turn(&self.id, outcome);
    }

    async fn run_and_settle(&mut self, turn: &Turn) -> Result<PromptResponse> {
        let (Connection { link, server, .. }, id) =
            (&*turn.session().connection, turn.session().id());
        let is_stored = self.writer.is_some();
        let began = if is_stored { Box::pin(record_prompt(turn)).await } else { Ok(()) };
        let (_, state) = self.open.as_mut().ok_or_else(|| Error::unknown_session(id))?;
        let mut has_run = false;
        let handler = async {
            began?;
            has_run = true;
            server.agent.prompt(state, turn).await
        };
        let outcome = guarded(until(turn.stopped(), handler)).await;

        let cleanups = turn.take_cleanups();
        if is_stored || outcome.is_err() || !cleanups.is_empty() || !link.lock().skip_settling(id) {
            Box::pin(self.settle(turn, cleanups, has_run && outcome.is_err())).await?;
        }
        let mut response = PromptResponse::new(outcome?);
        response.meta = lock(&turn.shared.response_meta).take();
        Ok(response)
    }

    async fn settle(
        &mut self,
        turn: &Turn,
        cleanups: Vec<Cleanup>,
        was_interrupted: bool,
    ) -> Result<()> {
        let (Connection { link, server, .. }, id) =
            (&*turn.session().connection, turn.session().id());
        link.lock_at_now().stop_turn(id);
        for cleanup in cleanups.into_iter().rev() {
            turn.clean_up(cleanup).await;
        }
        turn.release_terminals();
        link.wait(|machine, waker| machine.poll_quiet(id, waker)).await;
        if let Some((_, state)) = self.open.as_mut().filter(|_| was_interrupted) {
            let mended = guarded(async {
                server.agent.interrupted(state).await;
                Ok(())
            });
            mended.await.ok();
        }
        let completed = turn.completed_tools();
        link.lock_at_now().wrap_up(id, &completed);
        link.wait(|machine, waker| machine.poll_terminals_released(id, waker)).await;
        if self.writer.is_some() { self.record_ending().await } else { Ok(()) }
    }

    /// Hands the agent's state to the journal.
    pub(super) fn save_state(&mut self) -> Result<()> {
        let Some((_, state)) = &self.open else { return Ok(()) };
        let saved = self.connection.server.agent.save(state)?;
        if let Some(journal) =
            self.connection.link.lock().journal(&self.id).filter(|_| saved.is_some())
        {
            journal.state = saved;
        }
        Ok(())
    }

    async fn record_ending(&mut self) -> Result<()> {
        let saved = guarded(async { self.save_state() }).await;
        mark(&self.connection, &self.id, false, |_| {});
        flush(&self.connection, &self.id).await.and(saved)
    }
}

/// The prompt is stored before the handler runs. That also finds out, before any work is done, if
/// another process has taken the session.
async fn record_prompt(turn: &Turn) -> Result<()> {
    let (connection, id) = (&turn.session().connection, turn.session().id());
    if connection.link.lock().journal(id).is_some_and(|journal| journal.has_failed()) {
        flush(connection, id).await?;
    }
    // The id keeps two prompts apart in a replay when no answer came between them.
    let message = MessageId::from(format!("prompt-{:032x}", connection.link.runtime.random()));
    let chunks = turn
        .prompt()
        .iter()
        .map(|block| ContentChunk::new(block.clone()).with_message_id(&message));
    let entries =
        chunks.map(|chunk| serde_json::to_string(&SessionUpdate::UserMessageChunk(chunk)));
    let entries = entries.collect::<Result<Vec<_>, _>>()?;
    mark(connection, id, true, |journal| {
        // From now on the session is listed.
        journal.info.meta = None;
        journal.record(entries);
    });

    let stored = flush(connection, id).await;
    if stored.is_err() {
        // Or a prompt that is too large for the store would block every later one.
        mark(connection, id, false, |journal| {
            journal.retract(|entry| entry.contains(message.as_str()))
        });
    }
    stored
}

fn mark(
    connection: &Connection,
    id: &acp_types::SessionId,
    in_turn: bool,
    also: impl FnOnce(&mut Journal),
) {
    let now = timestamp(&connection.link);
    if let Some(journal) = connection.link.lock().journal(id) {
        (journal.in_turn, journal.info.updated_at) = (in_turn, Some(now));
        also(journal);
    }
}
