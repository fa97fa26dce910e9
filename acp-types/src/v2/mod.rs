//! Version 2 of the protocol, as the schema of `@agentclientprotocol/sdk` 2.14.0 has it.
//!
//! **That version is a preview.** Its makers may still change it, and these types will then change too,
//! in any release.
//!
//! A type that both versions have in the same shape is one type, which is exported both here and at the
//! crate's root.
//!
//! ```
//! use acp_types::v2::{AgentMessage, ContentBlock};
//!
//! let block: acp_types::ContentBlock = ContentBlock::from("Hello");
//! let message = AgentMessage::new("m").with_content([block]);
//! assert_eq!(
//!     serde_json::to_string(&message)?,
//!     r#"{"messageId":"m","content":[{"type":"text","text":"Hello"}]}"#,
//! );
//! # Ok::<(), serde_json::Error>(())
//! ```

mod bridge;
#[allow(clippy::large_enum_variant, reason = "a box in a variant would be in every user's patterns")]
#[rustfmt::skip]
mod generated;

// For the generated modules, which import this one.
use std::path::PathBuf;

pub use self::bridge::CARRIER_TAG;
pub use self::generated::*;
use crate::{
    Direction, Json, Meta, Notification, Patch, Request, UnknownMembers, UnknownVariant, wire,
};
