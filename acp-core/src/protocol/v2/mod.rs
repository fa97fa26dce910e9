//! Version 2 of the protocol.
//!
//! The machines keep to the types at the root of `acp-types`. A function here that is named
//! `write_…` makes the form of version 2 from one of those, and `read_…` goes the other way.

mod git_patch;
pub(crate) mod hello;
mod message_ids;
mod presenter;
mod recast;
mod replayed;
pub(crate) mod settings;
mod shown_calls;
pub(crate) mod tools;
pub(crate) mod unpack;
mod version;

pub(crate) use self::version::V2;
