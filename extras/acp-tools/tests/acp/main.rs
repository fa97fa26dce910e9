//! The command as a real process, against the examples and against shell scripts.
#![cfg(unix)]

mod approval;
mod chat;
mod check;
mod gateway;
mod output;
mod recording;
mod remote;
mod setup;
mod signals;
mod support;
mod version2;
