//! The result of `mcp/message`. It is written by hand, because a null is a value in it and an absence
//! in every generated type.

use std::fmt;

use serde::de::{Error as _, IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Json, McpError, Meta};

/// What an MCP server has answered to a [`MessageMcpRequest`](crate::MessageMcpRequest).
///
/// The server's own error travels in here. An error of ACP means that no answer of the server's could
/// be had.
///
/// **Not stable:** it is in no stable schema, and may change or go away.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MessageMcpResponse {
    /// The result, which may be any JSON, or the server's refusal.
    pub outcome: Result<Json, McpError>,
    /// Extension data, which the protocol gives no meaning.
    pub meta: Option<Meta>,
}

impl MessageMcpResponse {
    /// A response without `_meta`.
    pub fn new(outcome: Result<Json, McpError>) -> Self {
        Self { outcome, meta: None }
    }
}

impl Serialize for MessageMcpResponse {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        match &self.outcome {
            Ok(result) => map.serialize_entry("result", result)?,
            Err(error) => map.serialize_entry("error", error)?,
        }
        if let Some(meta) = &self.meta {
            map.serialize_entry("_meta", meta)?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for MessageMcpResponse {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Members)
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = MessageMcpResponse;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with `result` or `error`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut result, mut error, mut meta) = (None, None, None);
        while let Some(name) = map.next_key::<String>()? {
            match &*name {
                "result" => result = Some(map.next_value()?),
                "error" => error = Some(map.next_value::<Json>()?),
                "_meta" => meta = map.next_value::<Json>()?.parse().ok(),
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        // Beside a result, an error is most likely a null that its sender did not leave out.
        let outcome = match (result, error) {
            (Some(result), _) => Ok(result),
            (None, Some(error)) => Err(error.parse().map_err(A::Error::custom)?),
            (None, None) => return Err(A::Error::custom("it has neither `result` nor `error`")),
        };
        Ok(MessageMcpResponse { outcome, meta })
    }
}
