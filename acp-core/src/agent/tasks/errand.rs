//! Requests that need no session to themselves, and so run side by side.

use std::sync::Arc;

use acp_types::*;
use futures_util::future::{AbortRegistration, Abortable};

use crate::agent::connection::Connection;
use crate::agent::machine::Errand;
use crate::agent::{ClientHandle, SessionHandle};
use crate::engine::guarded;
use crate::{Error, Result};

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
}
