//! What the protocol allows, what a session has to say, and how each version says it.

pub(crate) mod additions;
pub(crate) mod capabilities;
pub(crate) mod content;
pub(crate) mod event;
pub(crate) mod form;
pub(crate) mod marks;
pub(crate) mod models;
pub(crate) mod ongoing;
pub(crate) mod request;
pub(crate) mod settings;
pub(crate) mod turn_end;
pub(crate) mod v1;
