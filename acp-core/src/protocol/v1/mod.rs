//! Version 1 of the protocol, as an agent speaks it.

mod baseline;
mod cards;
mod decode;
pub(crate) mod plain_forms;
mod presenter;
mod version;

pub(crate) use self::version::V1;
