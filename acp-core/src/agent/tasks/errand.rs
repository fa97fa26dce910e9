//! Requests that need no session to themselves, and so run side by side.

use std::sync::Arc;

use acp_types::*;
use futures_util::future::{AbortRegistration, Abortable};

use crate::agent::connection::Connection;
use crate::agent::machine::Errand;
use crate::agent::server::History;
use crate::agent::{ClientHandle, SessionHandle};
use crate::engine::guarded;
use crate::files::check_absolute;
use crate::store::{ListQuery, SessionStore};
use crate::{Error, Result};

/// LIST-3
const PAGE_SESSIONS: usize = 100;

pub(super) async fn run(
    connection: Arc<Connection>,
    id: RequestId,
    abort: AbortRegistration,
    errand: Errand,
) {
    let Connection { link, server, .. } = &*connection;
    let screen = |error| link.lock().screen(error);
    match errand {
        Errand::Authenticate(request) => {
            link.serve(&id, abort, connection.authenticate(request)).await
        }
        Errand::Logout => link.serve(&id, abort, connection.logout()).await,
        Errand::List(request) => {
            link.serve(&id, abort, async { connection.list(request).await.map_err(screen) }).await
        }
        Errand::Custom(request) => {
            let answer = async {
                server
                    .extensions
                    .answer(ClientHandle::new(&connection)?, request)
                    .await
                    .map_err(screen)
            };
            link.serve(&id, abort, answer).await;
        }
        Errand::Changed(applied) => {
            let session = SessionHandle {
                connection: connection.clone(),
                attachment: applied.attachment.clone(),
            };
            let verdict = guarded(async {
                // The change is stored first, which also shows whether the session is still ours.
                super::flush(&connection, session.id()).await?;
                let heard = Abortable::new(
                    server.agent.configured(&session, &applied.change.option),
                    abort,
                )
                .await;
                heard.unwrap_or_else(|_| Err(Error::cancelled("the request was cancelled")))
            });
            let verdict = verdict.await;
            link.lock().finish_change(&id, applied, verdict);
        }
    }
}

impl Connection {
    /// AUTH-3
    pub(super) async fn require_login(&self) -> Result<()> {
        let Some(login) = &self.server.login else { return Ok(()) };
        let logged_in = self.link.lock().logged_in;
        let logged_in = match (logged_in, &login.is_logged_in) {
            (None, Some(remembered)) => remembered(self.peer.principal.clone(), ()).await?,
            _ => logged_in == Some(true),
        };
        if logged_in { Ok(()) } else { Err(Error::auth_required()) }
    }

    async fn authenticate(&self, request: AuthenticateRequest) -> Result<AuthenticateResponse> {
        if let Some(login) = &self.server.login {
            (login.authenticate)(self.peer.principal.clone(), request).await?;
            self.link.lock().logged_in = Some(true);
        }
        Ok(AuthenticateResponse::new())
    }

    async fn logout(&self) -> Result<LogoutResponse> {
        self.link.lock().logged_in = Some(false);
        if let Some(logout) = self.server.login.as_ref().and_then(|login| login.logout.as_ref()) {
            logout(self.peer.principal.clone(), ()).await?;
        }
        Ok(LogoutResponse::new())
    }

    /// LIST-1
    async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        self.require_login().await?;
        let cwd = request.cwd.clone();
        cwd.iter().try_for_each(|cwd| check_absolute("cwd", cwd))?;
        let mut page = match &self.server.history {
            History::Store(store) => self.list_stored(&**store, request).await?,
            History::Own(own) if let Some(list) = &own.list => {
                list(self.peer.principal.clone(), request).await?
            }
            _ => return Err(Error::method_not_found(ListSessionsRequest::METHOD)),
        };
        page.sessions.retain(|session| cwd.as_ref().is_none_or(|cwd| *cwd == session.cwd));
        if self
            .server
            .offer
            .hello
            .agent_capabilities
            .session_capabilities
            .additional_directories
            .is_none()
        {
            page.sessions.iter_mut().for_each(|session| session.additional_directories.clear());
        }
        Ok(page)
    }

    /// A cursor is the time and the id of the last session on its page.
    async fn list_stored(
        &self,
        store: &dyn SessionStore,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse> {
        let before = request.cursor.map(|cursor| {
            let parts =
                cursor.split_once('/').filter(|(time, _)| humantime::parse_rfc3339(time).is_ok());
            parts
                .map(|(time, id)| (time.to_owned(), id.into()))
                .ok_or_else(|| Error::invalid_params("cursor: not one of this agent's"))
        });
        let query =
            ListQuery { cwd: request.cwd, before: before.transpose()?, limit: PAGE_SESSIONS + 1 };
        let mut page = ListSessionsResponse::new(store.list(&self.peer.principal, &query).await?);
        if page.sessions.len() > PAGE_SESSIONS {
            page.sessions.truncate(PAGE_SESSIONS);
            let last = page.sessions.last();
            page.next_cursor = last.and_then(|last| {
                Some(format!("{}/{}", last.updated_at.as_ref()?, last.session_id))
            });
        }
        Ok(page)
    }
}
