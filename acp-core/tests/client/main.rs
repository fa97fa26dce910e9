//! The client role, against a scripted agent and against our own, on the simulated runtime.

mod callbacks;
mod connection;
mod files;
mod habits;
mod pair;
mod reopening;
mod sessions;
#[path = "../common/simulate.rs"]
mod simulate;
mod support;
mod unread;
