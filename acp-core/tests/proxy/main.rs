//! The proxy, between scripted clients and scripted agents, on the simulated runtime.

mod ending;
mod frames;
mod ids;
mod memory;
mod support;
mod takeover;
