//! The proxy, between scripted clients and scripted agents, on the simulated runtime.

mod ending;
mod frames;
mod ids;
mod kept_turns;
mod layers;
mod memory;
#[path = "../common/network.rs"]
mod network;
mod questions;
#[path = "../common/simulate.rs"]
mod simulate;
mod support;
mod takeover;
mod version2;
