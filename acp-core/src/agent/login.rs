use std::fmt;

use acp_types::{
    AuthMethod, AuthMethodAgent, AuthMethodTerminal, AuthStatusResponse, AuthenticateRequest,
};

use crate::error::Result;
use crate::peer::Principal;
use crate::runtime::BoxFuture;

pub(super) type Callback<A, T> =
    Box<dyn Fn(Principal, A) -> BoxFuture<'static, Result<T>> + Send + Sync>;

/// How users log in to the agent, for instance to its model's provider.
///
/// Until they have, requests for sessions are answered -32000, which tells a client to offer the
/// methods. This is not how a server admits connections: its transport does that.
pub struct Login {
    pub(super) methods: Vec<AuthMethod>,
    pub(super) authenticate: Callback<AuthenticateRequest, ()>,
    pub(super) is_logged_in: Option<Callback<(), bool>>,
    pub(super) status: Option<Callback<(), AuthStatusResponse>>,
    pub(super) logout: Option<Callback<(), ()>>,
}

impl Login {
    /// Offers `methods`. `authenticate` is called only with the id of one of them.
    pub fn new<F>(
        methods: impl IntoIterator<Item = AuthMethodAgent>,
        authenticate: impl Fn(Principal, AuthenticateRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let authenticate: Callback<_, _> =
            Box::new(move |who, request| Box::pin(authenticate(who, request)));
        Self {
            methods: methods.into_iter().map(Into::into).collect(),
            authenticate,
            is_logged_in: None,
            status: None,
            logout: None,
        }
    }

    /// Lets in a user for whom `check` finds credentials from earlier, such as a saved token.
    #[must_use]
    pub fn remembered<F>(mut self, check: impl Fn(Principal) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        self.is_logged_in = Some(Box::new(move |who, ()| Box::pin(check(who))));
        self
    }

    /// Also offers to log in by running this program again, in a terminal and with the method's further
    /// arguments. Only a client that can do so is told of it.
    ///
    /// Nothing tells this process of such a login, so it needs [`remembered`](Self::remembered).
    #[must_use]
    pub fn terminal(mut self, method: AuthMethodTerminal) -> Self {
        self.methods.push(method.into());
        self
    }

    /// Serves `auth/status`. A connection that has yet to log in is told so, whatever state `status`
    /// gives. Announce a change with [`report_login`](super::ClientHandle::report_login).
    #[must_use]
    pub fn status<F>(mut self, status: impl Fn(Principal) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<AuthStatusResponse>> + Send + 'static,
    {
        self.status = Some(Box::new(move |who, ()| Box::pin(status(who))));
        self
    }

    /// Serves `logout`, after which the connection must log in again.
    #[must_use]
    pub fn logout<F>(mut self, logout: impl Fn(Principal) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.logout = Some(Box::new(move |who, ()| Box::pin(logout(who))));
        self
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("methods", &self.methods).finish_non_exhaustive()
    }
}
