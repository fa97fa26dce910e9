#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod agent;
mod budget;
pub mod client;
mod driver;
mod error;
mod extensions;
mod file_order;
mod files;
mod history;
mod limits;
mod paths;
mod peer;
mod protocol;
pub mod proxy;
mod recent;
pub mod resumable;
pub mod rpc;
mod runtime;
#[cfg(feature = "secrets")]
mod secrets;
pub mod store;
pub mod streams;
mod sync;
mod telemetry;
mod terminals;
mod timers;
pub mod transport;

pub use acp_types as types;
pub use async_trait::async_trait;

pub use self::budget::{Account, Budget, Reservation};
pub use self::error::{Error, ErrorKind, Result};
pub use self::extensions::Extensions;
pub use self::files::{ReadFiles, Roots, WriteFiles};
pub use self::limits::Limits;
#[cfg(feature = "tokio")]
pub use self::runtime::TokioRuntime;
pub use self::runtime::{BoxFuture, Runtime};
#[cfg(feature = "secrets")]
pub use self::secrets::Secrets;
pub use self::terminals::{RunningTerminal, Terminals};

/// The environment variable from which programs take a server's key. No child inherits it.
pub const AUTH_KEY_VARIABLE: &str = "ACP_AUTH_KEY";
