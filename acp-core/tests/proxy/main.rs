//! The proxy, between scripted clients and scripted agents, on the simulated runtime.

mod ending;
mod frames;
mod ids;
mod kept_turns;
mod memory;
mod questions;
#[path = "../common/simulate.rs"]
mod simulate;
mod support;
mod takeover;
