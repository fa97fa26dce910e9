//! Where an agent keeps sessions, so that they can be loaded, resumed, listed and deleted.
//!
//! An agent has no store by default. [`MemoryStore`] keeps sessions for the life of the process, and
//! the crate `acp-store-sqlite` keeps them in a file. To check a store of your own, run the contract
//! tests in `acp-testkit`.
//!
//! For each session a store keeps four things, and looks into none but the first:
//!
//! | Part | Is | A [`Batch`] |
//! | --- | --- | --- |
//! | The [`Record`] | What a list shows, and the library's notes | replaces it |
//! | The entries | The conversation: a message, a tool call or a turn's end each | sets some by number |
//! | The items | What the agent [remembers](crate::agent::SessionHandle::remember) | adds to them |
//! | The state | What [`Agent::save`](crate::agent::Agent::save) returned | may replace it |

mod data;
mod memory;
mod session_store;

pub use self::data::{Batch, Claim, Epoch, ListQuery, Record, Snapshot, StoreError};
pub use self::memory::MemoryStore;
pub use self::session_store::{SessionStore, Watcher};
