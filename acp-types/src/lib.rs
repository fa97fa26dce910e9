#![doc = include_str!("../README.md")]

mod conversions;
mod elicitation;
mod error_code;
#[allow(clippy::large_enum_variant, reason = "a box in a variant would be in every user's patterns")]
#[macro_use]
#[rustfmt::skip]
mod generated;
mod json;
mod list_meter;
mod mcp_response;
mod method;
mod ordered_map;
mod patch;
mod repairs;
mod request_id;
#[cfg(feature = "proptest")]
mod sample;
#[cfg(feature = "schemars")]
mod schema;
mod unknown;
#[cfg(feature = "v2")]
pub mod v2;
mod version;
mod wire;

// For the generated modules, which import the crate root.
use std::path::PathBuf;

pub use error_code::ErrorCode;
pub use generated::*;
pub use json::{Json, JsonObject, Meta};
pub use list_meter::meter_lists;
pub use mcp_response::MessageMcpResponse;
pub use method::{Direction, Method, Notification, Request};
pub use ordered_map::OrderedMap;
pub use patch::Patch;
pub use repairs::watch_repairs;
pub use request_id::RequestId;
pub use unknown::{UnknownMembers, UnknownValue, UnknownVariant};
pub use version::ProtocolVersion;
