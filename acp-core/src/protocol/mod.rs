//! What a session has to say, and how each version of the protocol says it.

pub(crate) mod event;
pub(crate) mod request;
pub(crate) mod v1;
