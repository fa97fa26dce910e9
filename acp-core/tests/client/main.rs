//! The client role, against a scripted agent and against our own, on the simulated runtime.

mod callbacks;
mod connection;
mod files;
mod habits;
mod pair;
mod sessions;
mod support;
