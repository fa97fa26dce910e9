use std::fmt;

use serde::{Serialize, Serializer};

use crate::wire::{self, Decode, Scalar};

/// The code of an [`Error`](crate::Error). Any code without a constant here is a plain failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ErrorCode(pub i32);

impl ErrorCode {
    /// The frame is not JSON.
    pub const PARSE_ERROR: Self = Self(-32700);
    /// The frame is not a request, or not one that is allowed now.
    pub const INVALID_REQUEST: Self = Self(-32600);
    /// The method is unknown or was not advertised.
    pub const METHOD_NOT_FOUND: Self = Self(-32601);
    /// The params do not fit the method.
    pub const INVALID_PARAMS: Self = Self(-32602);
    /// The receiver failed.
    pub const INTERNAL_ERROR: Self = Self(-32603);
    /// The request was given up.
    pub const REQUEST_CANCELLED: Self = Self(-32800);
    /// The user must log in first.
    pub const AUTH_REQUIRED: Self = Self(-32000);
    /// The session, terminal or file does not exist.
    pub const RESOURCE_NOT_FOUND: Self = Self(-32002);
    /// A limit was reached. This code is `acp-core`'s, not the protocol's.
    pub const LIMIT_EXCEEDED: Self = Self(-31000);
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for ErrorCode {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_i32(self.0)
    }
}

impl Decode for ErrorCode {
    const EXPECTED: &'static str = "a 32-bit integer";

    fn from_scalar(scalar: Scalar<'_>) -> Option<Self> {
        i64::from_scalar(scalar)?.try_into().ok().map(Self)
    }
}

wire::deserialize_by_decode!(ErrorCode);
wire::arbitrary!(ErrorCode, prop_oneof![-32700..=-32600, any::<i32>()].prop_map(Self));
