//! Carries rmcp's messages. Its own transports skip an answer that they cannot parse, which leaves
//! the call waiting, and they round long numbers.

pub(crate) mod codec;
mod events;
pub(crate) mod http;
mod paced;
mod process;
pub(crate) mod stdio;

pub(crate) use self::paced::Paced;
pub(crate) use self::process::Process;

/// The most that one message of a server may take, and all pages of its tools together.
pub(crate) const MESSAGE_BYTES: usize = 16 << 20;
