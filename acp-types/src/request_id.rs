use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::wire::{self, Decode, Scalar};

/// Pairs a JSON-RPC response with its request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RequestId {
    /// Allowed, but best avoided: it is also the id of an error for an unreadable request.
    Null,
    /// An integer.
    Number(i64),
    /// A string. `"7"` and `7` are different ids.
    String(Arc<str>),
}

impl From<i64> for RequestId {
    fn from(id: i64) -> Self {
        Self::Number(id)
    }
}

impl From<&str> for RequestId {
    fn from(id: &str) -> Self {
        Self::String(id.into())
    }
}

/// A string is quoted and escaped, so an id from a peer is safe to log.
impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Number(id) => id.fmt(f),
            Self::String(id) => write!(f, "{id:?}"),
        }
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Number(id) => to.serialize_i64(*id),
            Self::String(id) => to.serialize_str(id),
        }
    }
}

impl Decode for RequestId {
    const EXPECTED: &'static str = "a string, a 64-bit integer or null";

    fn from_scalar(scalar: Scalar<'_>) -> Option<Self> {
        match scalar {
            Scalar::Null => Some(Self::Null),
            Scalar::Str(id) => Some(id.into()),
            _ => i64::from_scalar(scalar).map(Self::Number),
        }
    }
}

wire::deserialize_by_decode!(RequestId);
wire::arbitrary!(
    RequestId,
    prop_oneof![
        Just(Self::Null),
        i64::sample().prop_map(Self::Number),
        String::sample().prop_map(|id| Self::String(id.into())),
    ]
);
