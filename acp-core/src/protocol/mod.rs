//! What the protocol allows, what a session has to say, and how each version says it.

pub(crate) mod additions;
pub(crate) mod capabilities;
pub(crate) mod carried;
pub(crate) mod codec;
pub(crate) mod content;
#[cfg_attr(
    not(feature = "v2"),
    expect(dead_code, reason = "version 1 cannot say all that happens")
)]
pub(crate) mod event;
pub(crate) mod excerpt;
pub(crate) mod form;
pub(crate) mod markdown;
pub(crate) mod marks;
pub(crate) mod messages;
pub(crate) mod models;
pub(crate) mod ongoing;
mod plain_text;
pub(crate) mod request;
pub(crate) mod settings;
pub(crate) mod turn_end;
pub(crate) mod v1;
#[cfg(feature = "v2")]
pub(crate) mod v2;
