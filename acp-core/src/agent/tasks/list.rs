//! `session/list`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use acp_types::*;

use crate::agent::connection::Connection;
use crate::agent::server::History;
use crate::engine::lock;
use crate::paths::{Identity, check_absolute};
use crate::store::{ListQuery, SessionStore};
use crate::{Error, Result};

/// The most sessions in one answer (LIST-3).
const PAGE_SESSIONS: usize = 100;
/// The most sessions that are fetched at once while looking for those that belong in the answer.
const MOST_SCANNED: usize = 4096;

/// Marks the stored info of a session until its first prompt.
///
/// Editors open a session whenever their panel is shown, so listing those would bury the real
/// ones. They stay in the store, because the editor may still come back to one by its id.
pub(super) fn unused_mark() -> Option<Meta> {
    Meta::new(&serde_json::json!({ "acp-core/unused": true })).ok()
}

impl Connection {
    pub(super) async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        self.require_login().await?;
        request.cwd.iter().try_for_each(|cwd| check_absolute("cwd", cwd))?;
        let mut filter = FolderFilter::new(self, request.cwd.clone());
        let mut page = match &self.server.history {
            History::Store(store) => self.list_stored(&**store, request.cursor, filter).await?,
            History::Own(own) if let Some(list) = &own.list => {
                let mut page = list(self.peer.principal.clone(), request).await?;
                for session in std::mem::take(&mut page.sessions) {
                    page.sessions.extend(filter.admit(session).await);
                }
                page
            }
            _ => return Err(Error::method_not_found(ListSessionsRequest::METHOD)),
        };
        let capabilities = &self.server.offer.hello.agent_capabilities.session_capabilities;
        if capabilities.additional_directories.is_none() {
            page.sessions.iter_mut().for_each(|session| session.additional_directories.clear());
        }
        Ok(page)
    }

    /// A store cannot know a folder's other names, so the filter is applied here.
    async fn list_stored(
        &self,
        store: &dyn SessionStore,
        cursor: Option<String>,
        mut filter: FolderFilter<'_>,
    ) -> Result<ListSessionsResponse> {
        let (principal, unused) = (&self.peer.principal, unused_mark());
        let before = cursor.as_deref().map(parse_cursor).transpose()?;
        let mut query = ListQuery { cwd: None, before, limit: PAGE_SESSIONS + 1 };
        let mut page = ListSessionsResponse::new([]);
        loop {
            let scanned = store.list(principal, &query).await?;
            let is_last = scanned.len() < query.limit;
            query.before = scanned.last().map(position);
            for mut session in scanned {
                let is_unused = session.meta.take_if(|meta| Some(&*meta) == unused.as_ref());
                let is_closed =
                    || lock(&self.server.registry).find(principal, &session.session_id).is_none();
                if is_unused.is_some() && is_closed() {
                    continue;
                }
                let Some(session) = filter.admit(session).await else { continue };
                if page.sessions.len() == PAGE_SESSIONS {
                    let last = page.sessions.last().map(position);
                    page.next_cursor = last.map(|(time, id)| format!("{time}/{id}"));
                    return Ok(page);
                }
                page.sessions.push(session);
            }
            if is_last {
                return Ok(page);
            }
            query.limit = MOST_SCANNED.min(query.limit * 4);
        }
    }

    /// Whether two paths of the client's name one folder.
    pub(super) async fn is_same_folder(&self, a: &Path, b: &Path) -> bool {
        Identity::of(a) == Identity::of(b) || self.identify(a).await == self.identify(b).await
    }

    /// Links are followed only where the client may see this machine's files.
    async fn identify(&self, folder: &Path) -> Identity {
        if !self.peer.is_remote || self.server.remote_access.root_of(folder).is_some() {
            Identity::on_this_machine(folder, &*self.link.runtime).await
        } else {
            Identity::of(folder)
        }
    }
}

/// Where a session stands in the list. A cursor is this for the last session on its page.
fn position(session: &SessionInfo) -> (String, SessionId) {
    (session.updated_at.clone().unwrap_or_default(), session.session_id.clone())
}

fn parse_cursor(cursor: &str) -> Result<(String, SessionId)> {
    let parts = cursor.split_once('/').filter(|(time, _)| humantime::parse_rfc3339(time).is_ok());
    let (time, id) =
        parts.ok_or_else(|| Error::invalid_params("cursor: not one of this agent's"))?;
    Ok((time.to_owned(), id.into()))
}

/// Passes the sessions of one folder, under whichever name they were created (LIST-1).
struct FolderFilter<'a> {
    connection: &'a Connection,
    folder: Option<PathBuf>,
    /// Most sessions share their folder with others, and each look at the disk takes time.
    verdicts: HashMap<PathBuf, bool>,
}

impl<'a> FolderFilter<'a> {
    fn new(connection: &'a Connection, folder: Option<PathBuf>) -> Self {
        Self { connection, folder, verdicts: HashMap::new() }
    }

    /// The session, under the name that the client asked for, since it may compare the two.
    async fn admit(&mut self, mut session: SessionInfo) -> Option<SessionInfo> {
        let Some(folder) = &self.folder else { return Some(session) };
        let cwd = std::mem::replace(&mut session.cwd, folder.clone());
        let is_within = match self.verdicts.get(&cwd) {
            Some(known) => *known,
            None => self.connection.is_same_folder(folder, &cwd).await,
        };
        self.verdicts.insert(cwd, is_within);
        is_within.then_some(session)
    }
}
