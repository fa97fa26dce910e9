//! Answers the requests that need no open session.

use acp_types::*;

use super::client_handle::ClientHandle;
use super::list;
use super::machine::ConnectionRequest;
use super::server::{AgentServer, History};
use crate::error::{Error, Result};
use crate::sync::lock;

impl AgentServer {
    pub(super) async fn answer(
        &self,
        client: ClientHandle,
        request: ConnectionRequest,
    ) -> Result<Json> {
        let (login, principal) = (self.login.as_ref(), client.peer().principal().clone());
        if let ConnectionRequest::List { checks_login: true, .. }
        | ConnectionRequest::SetTitle { checks_login: true, .. } = request
        {
            self.check_login(principal.clone()).await?;
        }
        Ok(match request {
            ConnectionRequest::Authenticate(request) => {
                if let Some(login) = login {
                    (login.authenticate)(principal, request).await?;
                }
                Json::new(&AuthenticateResponse::new())?
            }
            ConnectionRequest::AuthStatus { must_log_in } => {
                let mut status = match login.and_then(|login| login.status.as_ref()) {
                    Some(status) => status(principal, ()).await?,
                    None => AuthStatusResponse::new(AuthState::Unknown),
                };
                if must_log_in {
                    status.state = AuthState::Unauthenticated;
                }
                Json::new(&status)?
            }
            ConnectionRequest::Logout => {
                if let Some(logout) = login.and_then(|login| login.logout.as_ref()) {
                    logout(principal, ()).await?;
                }
                Json::new(&LogoutResponse::new())?
            }
            ConnectionRequest::List { request, .. } => {
                Json::new(&list::list(self, &client, request).await?)?
            }
            ConnectionRequest::SetTitle { request, .. } => {
                Json::new(&self.set_title(&client, request).await?)?
            }
            ConnectionRequest::Custom(call) => self.extensions.answer(client, call).await?,
        })
    }

    async fn set_title(
        &self,
        client: &ClientHandle,
        request: SetSessionTitleRequest,
    ) -> Result<SetSessionTitleResponse> {
        let (principal, id) = (client.peer().principal().clone(), request.session_id.clone());
        let open = || lock(&self.shared.sessions).get(&(principal.clone(), id.clone())).cloned();
        let title = match &self.history {
            History::Store(store) => {
                let runtime = client.connection.driver.runtime.clone();
                let stored =
                    self.in_time(runtime, store.set_title(&principal, &id, &request.title));
                stored.await?.then_some(request.title)
            }
            History::Own(own) if let Some(set_title) = &own.set_title => {
                let is_known = open().is_some_and(|it| it.read(|it| it.owner().is_some()))
                    || (own.find)(principal.clone(), id.clone()).await?.is_some();
                if is_known { Some(set_title(principal.clone(), request).await?) } else { None }
            }
            _ => return Err(Error::method_not_found(SetSessionTitleRequest::METHOD)),
        };
        let title = title.ok_or_else(|| Error::unknown_session(&id))?;
        // Looked up only now, since an opening that starts after the write reads the title itself.
        open().iter().for_each(|session| session.with(|machine| machine.handle_title(&title)));
        Ok(SetSessionTitleResponse::new(title))
    }
}
