//! The proxy, between scripted clients and scripted agents, on the simulated runtime.

mod ending;
mod frames;
mod support;
mod takeover;
