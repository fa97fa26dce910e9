//! The agent under any sequence of actions, with the invariants of the model test.
#![no_main]

#[path = "../../acp-core/tests/model"]
mod model {
    pub(crate) mod agent;
    mod ledger;
    mod script;
    mod wire;
}

libfuzzer_sys::fuzz_target!(|actions: &[u8]| model::agent::run(actions));
