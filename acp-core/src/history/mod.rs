//! What is stored and replayed: the conversation, and not the stream that carried it.
//!
//! `entry` has the form of an entry. Format 1 of the SQLite store had one for every update that was
//! sent, and those replay just as well.

pub(crate) mod diff;
pub(crate) mod entry;
pub(crate) mod journal;
pub(crate) mod keys;
pub(crate) mod metadata;
pub(crate) mod replay;
pub(crate) mod updates;
