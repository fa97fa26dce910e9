use std::sync::Arc;

use crate::streams::Router;

/// Whom a connection acts for. Sessions belong to a principal, and to any other they do not exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Principal(Arc<str>);

impl Principal {
    /// The principal called `name`, such as a user's id.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(name.as_ref().into())
    }

    /// The one user of an agent that has no others: whoever started it, or holds its key.
    pub fn owner() -> Self {
        Self::new("acp:owner")
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What the transport knows of the client at the other end.
#[derive(Clone, Debug)]
pub struct Peer {
    pub(crate) principal: Principal,
    pub(crate) is_remote: bool,
    pub(crate) router: Option<Arc<dyn Router>>,
}

impl Peer {
    /// The program that started this one, which may use all that its user may.
    pub fn local() -> Self {
        Self { principal: Principal::owner(), is_remote: false, router: None }
    }

    /// A client on a network. It must initialize in time, and it reaches this machine's files and
    /// programs only as far as [`RemoteAccess`](crate::agent::RemoteAccess) says.
    pub fn remote(principal: Principal) -> Self {
        Self { principal, is_remote: true, router: None }
    }

    /// For a transport with a [stream for each session](crate::streams).
    ///
    /// The router is called between the frames that the transport is given. So a program that queues
    /// those on their way must pass on a peer without one, and all then go on the connection's stream.
    #[must_use]
    pub fn with_router(self, router: Arc<dyn Router>) -> Self {
        Self { router: Some(router), ..self }
    }

    /// Whom the client acts for.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Whether the client is on a network.
    pub fn is_remote(&self) -> bool {
        self.is_remote
    }
}

/// The way that its frames take is no part of who a client is.
impl PartialEq for Peer {
    fn eq(&self, other: &Self) -> bool {
        (&self.principal, self.is_remote) == (&other.principal, other.is_remote)
    }
}

impl Eq for Peer {}
