//! Resumption: its parser under any line, and its machine under any order of losses.
#![no_main]

#[path = "../../acp-core/tests/resumable/model.rs"]
mod model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| model::run(bytes));
