//! Decodes the frames whose shape depends on the version.

use acp_types::{Direction, Method, v2};
use bytes::Bytes;

use crate::client::machine::decode::Call;
use crate::error::Result;
use crate::limits::Limits;
use crate::protocol::v2::hello;
use crate::rpc::{CustomCall, Decode, Input, Payload, Reply};

#[derive(Debug)]
pub(in crate::client::machine) enum Frame {
    Update(Box<v2::UpdateSessionNotification>),
    Permission(Box<v2::RequestPermissionRequest>),
}

/// Learns the version from the agent's first result, which is that of `initialize`.
#[derive(Debug, Default)]
pub(in crate::client::machine) struct FrameReader {
    is_v2: Option<bool>,
}

impl FrameReader {
    pub(in crate::client::machine) fn decode(&self, frame: &Bytes, limits: &Limits) -> Input<Call> {
        match self.is_v2 {
            Some(true) => Input::decode(frame, limits).map(|V2Call(call)| call),
            _ => Input::decode(frame, limits),
        }
    }

    pub(in crate::client::machine) fn note_result(&mut self, result: &Reply) {
        self.is_v2.get_or_insert_with(|| hello::is_answer(result));
    }
}

struct V2Call(Call);

impl From<CustomCall> for V2Call {
    fn from(custom: CustomCall) -> Self {
        Self(custom.into())
    }
}

impl From<Box<v2::UpdateSessionNotification>> for V2Call {
    fn from(params: Box<v2::UpdateSessionNotification>) -> Self {
        Self(Call::V2(Frame::Update(params)))
    }
}

impl Decode for V2Call {
    const DIRECTION: Direction = Direction::ToClient;
    const FREQUENT: Method = Method::SessionUpdate;
    type Frequent = Box<v2::UpdateSessionNotification>;

    fn decode(method: Method, params: Payload<'_>) -> Result<Self> {
        Ok(Self(match method {
            Method::SessionUpdate => Call::V2(Frame::Update(params.parse()?)),
            Method::SessionRequestPermission => Call::V2(Frame::Permission(params.parse()?)),
            same => Call::decode(same, params)?,
        }))
    }
}
