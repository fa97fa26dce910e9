//! The client under any sequence of actions, with the invariants of the model test.
#![no_main]

#[path = "../../acp-core/tests/model"]
mod model {
    pub(crate) mod client;
    mod wire;
}

libfuzzer_sys::fuzz_target!(|actions: &[u8]| model::client::run(actions));
