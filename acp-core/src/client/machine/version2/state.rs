//! What it takes to read one session of version 2.

use super::prompts::Prompts;
use crate::limits::Limits;
use crate::protocol::v1::plain_forms::PlainForms;
use crate::protocol::v2::unpack::Unpacker;

#[derive(Debug)]
pub(in crate::client::machine) struct Reading {
    pub(super) unpacker: Unpacker,
    /// An agent of this version sends what the client has not advertised, too.
    pub(super) forms: PlainForms,
    pub(in crate::client::machine) prompts: Prompts,
}

impl Reading {
    pub(in crate::client::machine) fn new(limits: &Limits) -> Self {
        Self {
            unpacker: Unpacker::new(limits),
            forms: PlainForms::default(),
            prompts: Prompts::new(limits.requests),
        }
    }

    pub(in crate::client::machine) fn has_waiting(&self) -> bool {
        self.unpacker.has_waiting()
    }
}
