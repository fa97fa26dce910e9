//! `session/list`, and the sessions that it leaves out.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use acp_types::*;

use super::client_handle::ClientHandle;
use super::server::{AgentServer, History};
use super::shared::SharedServer;
use crate::error::{Error, Result};
use crate::history::metadata::unused_mark;
use crate::paths::{Identity, check_absolute};
use crate::peer::{Peer, Principal};
use crate::runtime::Runtime;
use crate::store::{ListQuery, SessionStore};
use crate::sync::lock;

/// The most sessions in one answer (LIST-3).
const PAGE_SESSIONS: usize = 100;
/// The most sessions that are fetched at once while looking for those that belong in the answer.
const MOST_SCANNED: usize = 4096;

/// A session that was never prompted goes once it is this old, and so many newer ones are like it. An
/// editor's idle panel may still have it open in another process.
const UNUSED_KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const UNUSED_KEPT: usize = 32;

pub(super) async fn list(
    server: &AgentServer,
    client: &ClientHandle,
    request: ListSessionsRequest,
) -> Result<ListSessionsResponse> {
    request.cwd.iter().try_for_each(|cwd| check_absolute("cwd", cwd))?;
    let mut filter = FolderFilter { client, folder: request.cwd.clone(), verdicts: HashMap::new() };
    let mut page = match &server.history {
        History::Store(store) => list_stored(server, &**store, request.cursor, filter).await?,
        History::Own(own) if let Some(list) = &own.list => {
            let mut page = list(client.peer().principal().clone(), request).await?;
            for session in std::mem::take(&mut page.sessions) {
                page.sessions.extend(filter.admit(session).await);
            }
            page
        }
        // Version 2 promises a list, even of an agent that has none.
        _ => ListSessionsResponse::new([]),
    };
    let capabilities = &server.shared.config.hello.agent_capabilities.session_capabilities;
    if capabilities.additional_directories.is_none() {
        page.sessions.iter_mut().for_each(|session| session.additional_directories.clear());
    }
    Ok(page)
}

/// A store cannot know a folder's other names, so the filter is applied here.
async fn list_stored(
    server: &AgentServer,
    store: &dyn SessionStore,
    cursor: Option<String>,
    mut filter: FolderFilter<'_>,
) -> Result<ListSessionsResponse> {
    let (principal, runtime) =
        (filter.client.peer().principal(), &filter.client.connection.driver.runtime);
    let is_open = |id: &SessionId| {
        lock(&server.shared.sessions).contains_key(&(principal.clone(), id.clone()))
    };
    let (mut query, unused) = (ListQuery::new(PAGE_SESSIONS + 1), unused_mark());
    query.before = cursor.as_deref().map(parse_cursor).transpose()?;
    let mut page = ListSessionsResponse::new([]);
    loop {
        let scanned = server.in_time(runtime.clone(), store.list(principal, &query)).await?;
        let is_last = scanned.len() < query.limit;
        query.before = scanned.last().map(position);
        for mut session in scanned {
            let mark = session.meta.take_if(|meta| Some(&*meta) == unused.as_ref());
            if mark.is_some()
                && !is_open(&session.session_id)
                && !is_named(server, store, principal, runtime, &session).await?
            {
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

/// No client can delete the sessions that no list shows, so they must not pile up.
pub(super) async fn delete_unused(
    server: &AgentServer,
    store: &dyn SessionStore,
    principal: &Principal,
    runtime: &Arc<dyn Runtime>,
) -> Result<()> {
    let newest = ListQuery::new(MOST_SCANNED);
    let mut sessions = server.in_time(runtime.clone(), store.list(principal, &newest)).await?;
    let mark = unused_mark();
    sessions.retain(|session| session.meta == mark);
    for session in sessions.into_iter().skip(UNUSED_KEPT) {
        if is_named(server, store, principal, runtime, &session).await? {
            continue;
        }
        let created = humantime::parse_rfc3339(&session.updated_at.unwrap_or_default()).ok();
        let age = created.and_then(|created| runtime.wall_time().duration_since(created).ok());
        let key = (principal.clone(), session.session_id);
        if age > Some(UNUSED_KEPT_FOR) && !lock(&server.shared.sessions).contains_key(&key) {
            server.in_time(runtime.clone(), store.delete(principal, &key.1)).await?;
        }
    }
    Ok(())
}

/// A session that its user has named counts as used, and one that only its agent has does not.
async fn is_named(
    server: &AgentServer,
    store: &dyn SessionStore,
    principal: &Principal,
    runtime: &Arc<dyn Runtime>,
    session: &SessionInfo,
) -> Result<bool> {
    if session.title.is_none() {
        return Ok(false);
    }
    let stored =
        server.in_time(runtime.clone(), store.read(principal, &session.session_id)).await?;
    Ok(stored.is_some_and(|stored| stored.has_fixed_title))
}

/// Whether two paths of a client's name one folder. Links are followed only where that client may
/// see this machine's files.
pub(super) async fn is_same_folder(
    server: &SharedServer,
    peer: &Peer,
    runtime: &dyn Runtime,
    a: &Path,
    b: &Path,
) -> bool {
    let identify = async |folder: &Path| match !peer.is_remote()
        || (server.remote_access)(peer.principal()).root_of(folder).is_some()
    {
        true => Identity::on_this_machine(folder, runtime).await,
        false => Identity::of(folder),
    };
    Identity::of(a) == Identity::of(b) || identify(a).await == identify(b).await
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
    client: &'a ClientHandle,
    folder: Option<PathBuf>,
    /// Most sessions share their folder with others, and each look at the disk takes time.
    verdicts: HashMap<PathBuf, bool>,
}

impl FolderFilter<'_> {
    /// The session, under the name that the client asked for, since it may compare the two.
    async fn admit(&mut self, mut session: SessionInfo) -> Option<SessionInfo> {
        let Some(folder) = &self.folder else { return Some(session) };
        let cwd = std::mem::replace(&mut session.cwd, folder.clone());
        let (connection, peer) = (&self.client.connection, self.client.peer());
        let (server, runtime) = (connection.host.shared(), &*connection.driver.runtime);
        let is_within = match self.verdicts.get(&cwd) {
            Some(known) => *known,
            None => is_same_folder(server, peer, runtime, folder, &cwd).await,
        };
        self.verdicts.insert(cwd, is_within);
        is_within.then_some(session)
    }
}
