use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Json;
use crate::wire::{self, Decode, Decoded, Repair};

/// The major version of the wire protocol.
///
/// Some peers write it as `"1"`, `1.0` or `"1.0.0"`, which all read as 1. What starts with no
/// number that fits reads as 0, a version that nobody speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProtocolVersion(pub u16);

impl ProtocolVersion {
    /// The version that the types at this crate's root describe.
    pub const V1: Self = Self(1);
    /// The version that is in preview. Its types are behind the feature `v2`.
    pub const V2: Self = Self(2);
}

impl fmt::Display for ProtocolVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for ProtocolVersion {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u16(self.0)
    }
}

impl Decode for ProtocolVersion {
    const EXPECTED: &'static str = "a version";

    fn decode<'de, D: Deserializer<'de>>(from: D, _: Repair) -> Result<Decoded<Self>, D::Error> {
        let json = Json::deserialize(from)?;
        let mut numbers =
            json.as_str().trim_start_matches('"').split(|c: char| !c.is_ascii_digit());
        Ok(Ok(Self(numbers.next().and_then(|major| major.parse().ok()).unwrap_or(0))))
    }
}

wire::deserialize_by_decode!(ProtocolVersion);
wire::arbitrary!(ProtocolVersion, any::<u16>().prop_map(Self));
