//! Peers of protocol version 2, where a turn outlives its prompt.

mod agreement;
mod background;
mod ending;
mod links;
mod support;
mod takeover;
