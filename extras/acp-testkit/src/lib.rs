#![doc = include_str!("../README.md")]

pub mod check;
mod contract;
mod peer;
mod permission;
pub mod recording;
mod schema;
mod sim;
mod transcript;
mod validation;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use serde_json::{Value, json};

pub use self::contract::store_contract;
pub use self::peer::ScriptedPeer;
pub use self::schema::Schema;
pub use self::sim::Sim;
pub use self::transcript::Transcript;

/// A failed assertion must not be hidden by a second panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
