use std::sync::Arc;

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub(crate) principal: Principal,
    pub(crate) is_remote: bool,
}

impl Peer {
    /// The program that started this one, which may use all that its user may.
    pub fn local() -> Self {
        Self { principal: Principal::owner(), is_remote: false }
    }

    /// A client on a network. It must initialize in time, and it reaches this machine's files and
    /// programs only as far as [`RemoteAccess`](crate::agent::RemoteAccess) says.
    pub fn remote(principal: Principal) -> Self {
        Self { principal, is_remote: true }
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
