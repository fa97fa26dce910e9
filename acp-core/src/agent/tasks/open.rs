//! `session/new`, `session/load` and `session/resume`.

use std::sync::Arc;

use acp_types::{AvailableCommandsUpdate, Json, SessionInfo, SessionUpdate};

use super::list::unused_mark;
use super::session::SessionTask;
use super::writer::{Writer, flush, timestamp};
use crate::agent::connection::Connection;
use crate::agent::machine::{Attachment, Journal, Notes, Opening};
use crate::agent::server::History;
use crate::agent::{OpenKind, Replay, SessionHandle, Setup};
use crate::engine::guarded;
use crate::store::{Claim, Epoch, Record, SessionStore};
use crate::{Error, Result};

impl SessionTask {
    pub(super) async fn open(&mut self, opening: Box<Opening>) {
        let kind = opening.kind;
        // A request that is refused here leaves a session that is open as it was.
        let opened = match guarded(self.check(&opening)).await {
            Ok(has_history) => {
                let opened = guarded(self.attach(opening, has_history)).await;
                if opened.is_err() {
                    self.detach().await.ok();
                }
                opened
            }
            Err(error) => Err(error),
        };
        let mut machine = self.connection.link.lock_at_now();
        match opened.map_err(|error| machine.screen(error)) {
            Ok(()) => machine.finish_open(&self.id, kind),
            Err(error) => machine.finish::<()>(&self.id, Err(error)),
        }
    }

    /// Returns whether the session has a history.
    async fn check(&mut self, opening: &Opening) -> Result<bool> {
        let connection = self.connection.clone();
        self.while_wanted(connection.require_login()).await?;
        if opening.kind == OpenKind::New {
            return Ok(false);
        }
        let found = self.find().await?.ok_or_else(|| Error::unknown_session(&self.id))?;
        if !connection.is_same_folder(&found.cwd, &opening.roots.cwd).await {
            // SESS-5
            return Err(Error::invalid_params(
                "cwd: not the folder that the session was created with",
            )
            .with_data(&serde_json::json!({ "cwd": found.cwd.to_string_lossy() })));
        }
        Ok(found.has_history)
    }

    async fn attach(&mut self, opening: Box<Opening>, has_history: bool) -> Result<()> {
        let (connection, id) = (self.connection.clone(), self.id.clone());
        let Connection { link, server, peer } = &*connection;
        let (kind, roots) = (opening.kind, opening.roots.clone());
        let number = self.hold(&roots.cwd, true).await?;

        let claim = match server.session_store().filter(|_| kind != OpenKind::New) {
            Some(store) => {
                let claim = store.claim(&peer.principal, &id, server.is_attended).await?;
                Some(claim.ok_or_else(|| Error::unknown_session(&id))?)
            }
            None => None,
        };
        let is_sealed = claim.as_ref().map_or(kind != OpenKind::New, |claim| claim.sealed);
        let (epoch, mut info, notes, saved) = match claim {
            Some(Claim { epoch, record, state, .. }) => {
                let notes = Notes::read(&record)?;
                (Some(epoch), record.info, notes, state)
            }
            None => {
                let mut info = SessionInfo::new(&id, &roots.cwd).with_updated_at(timestamp(link));
                info.meta = server.session_store().and_then(|_| unused_mark());
                (None, info, Notes::default(), None)
            }
        };
        info.additional_directories.clone_from(&roots.additional);

        let client = link.lock().client()?;
        let attachment = Arc::new(Attachment {
            id,
            number,
            roots,
            client,
            asks: server.is_attended || is_sealed,
        });
        let journal = server.session_store().map(|_| Journal::new(info.clone()));
        let replay_number = link.lock().begin_open(attachment.clone(), journal, notes);
        let session = SessionHandle { connection: connection.clone(), attachment };
        if !server.commands.is_empty() {
            session.update(AvailableCommandsUpdate::new(server.commands.clone())).await?;
        }
        let setup = Setup { session: session.clone(), opening, saved };
        let state = self.while_wanted(server.agent.open(&setup)).await?;
        self.open = Some((session.clone(), state));

        let replay =
            Some(Replay { session, number: replay_number }).filter(|_| kind == OpenKind::Load);
        match (&server.history, replay) {
            (History::Store(store), replay) => {
                let epoch = self.start_saving(store, epoch, info).await?;
                let Some(replay) = replay else { return Ok(()) };
                self.while_wanted(replay_stored(&**store, epoch, &replay)).await
            }
            (History::Own(own), Some(replay))
                if let Some(send) = &own.replay
                    && has_history =>
            {
                self.while_wanted(send(peer.principal.clone(), replay)).await
            }
            _ => Ok(()),
        }
    }

    /// A new session is stored only now that the agent has opened it, so a failure leaves nothing.
    async fn start_saving(
        &mut self,
        store: &Arc<dyn SessionStore>,
        claimed: Option<Epoch>,
        info: SessionInfo,
    ) -> Result<Epoch> {
        let connection = self.connection.clone();
        let Connection { server, peer, .. } = &*connection;
        self.save_state()?;
        let record = Record { info, in_turn: false, notes: Json::default() };
        let epoch = match claimed {
            Some(epoch) => epoch,
            None => store.create(&peer.principal, &record, server.is_attended).await?,
        };
        self.writer = Some(Writer::start(&connection, store.clone(), self.id.clone(), epoch));
        let saved = flush(&connection, &self.id).await;
        if saved.is_err() && claimed.is_none() {
            store.delete(&peer.principal, &self.id).await.ok();
        }
        saved.map(|()| epoch)
    }
}

/// SESS-6
async fn replay_stored(store: &dyn SessionStore, epoch: Epoch, replay: &Replay) -> Result<()> {
    let mut next = 0;
    loop {
        let page = store.replay(replay.session.id(), epoch, next).await?;
        if page.is_empty() {
            return Ok(());
        }
        for entry in page {
            let update = serde_json::from_str::<SessionUpdate>(&entry);
            replay
                .send(update.map_err(|_| {
                    Error::other(format_args!("entry {next} of the stored history is damaged"))
                })?)
                .await?;
            next += 1;
        }
    }
}
