//! The agent's machines under any sequence of actions, with the invariants of their model test.
#![no_main]

#[path = "../../acp-core/tests/agent_machine"]
mod agent_machine {
    mod client;
    mod engine;
    #[path = "../common/follower.rs"]
    mod follower;
    pub(crate) mod model;
}

libfuzzer_sys::fuzz_target!(|actions: &[u8]| agent_machine::model::run(actions));
