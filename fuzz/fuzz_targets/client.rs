//! The client's machine under any sequence of actions, with the invariants of its model test.
#![no_main]

#[path = "../../acp-core/tests/client_machine"]
mod client_machine {
    mod agent;
    pub(crate) mod model;
    mod user;
}

libfuzzer_sys::fuzz_target!(|actions: &[u8]| client_machine::model::run(actions));
