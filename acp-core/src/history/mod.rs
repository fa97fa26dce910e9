//! What is stored and replayed: the conversation, and not the stream that carried it.
//!
//! An entry is one line of JSON: a session update, or `{"turnEnded": REASON}`. Format 1 of the SQLite
//! store had an entry for every update that was sent, and those replay just as well.

pub(crate) mod diff;
pub(crate) mod entry;
pub(crate) mod journal;
pub(crate) mod metadata;
pub(crate) mod replay;
pub(crate) mod updates;
