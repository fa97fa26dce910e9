//! Version 1 of the protocol, as an agent speaks it.

mod codec;
mod decode;
mod plain_text;

pub(crate) use self::codec::Codec;
