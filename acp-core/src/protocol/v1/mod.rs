//! Version 1 of the protocol, as an agent speaks it.

mod baseline;
mod cards;
mod codec;
mod decode;
pub(crate) mod plain_forms;
mod plain_text;

pub(crate) use self::codec::Codec;
