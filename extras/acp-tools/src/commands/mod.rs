//! One module for each command, with its flags.

pub(crate) mod chat;
pub(crate) mod check;
pub(crate) mod connect;
pub(crate) mod info;
pub(crate) mod prompt;
pub(crate) mod record;
pub(crate) mod replay;
pub(crate) mod serve;
pub(crate) mod sessions;
