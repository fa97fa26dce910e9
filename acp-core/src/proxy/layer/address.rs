//! The session that a message is in, which no layer may change. Otherwise no cancel or takeover would find it.

use acp_types::SessionId;

use crate::error::{Error, Result};
use crate::rpc::Head;

/// Nearly every frame names its session well within this many bytes.
const MOST_START_BYTES: usize = 512;

/// It is read once for a message's whole way through the layers.
pub(super) struct Address {
    pub(super) session: Option<SessionId>,
    /// The frame up to the end of its session's id. What a layer writes mostly starts the same, and then need
    /// not be read.
    start: Option<String>,
}

impl Address {
    pub(super) fn of(frame: &str) -> Self {
        let Some(id) = Head::of(frame).and_then(|head| head.member("sessionId")) else {
            return Self { session: None, start: None };
        };
        let end = id.as_str().as_bytes().as_ptr_range().end.addr() - frame.as_ptr().addr();
        let session: Option<SessionId> = id.parse().ok();
        let start = frame.get(..end).filter(|_| session.is_some() && end <= MOST_START_BYTES);
        Self { start: start.map(Into::into), session }
    }

    /// Returns the `frame` that a layer has written in the message's place, if that is in the same session.
    pub(super) fn check(&self, frame: String) -> Result<String> {
        let starts_the_same = self.start.as_ref().is_some_and(|start| frame.starts_with(start));
        if starts_the_same || Self::of(&frame).session == self.session {
            Ok(frame)
        } else {
            Err(Error::other("a layer must not change the sessionId of a message"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_frame_of_the_same_session_may_take_a_messages_place() {
        let frame = |params| format!(r#"{{"method":"session/update","params":{{{params}}}}}"#);
        let address = Address::of(&frame(r#""sessionId":"s","a":1"#));
        for (params, is_same) in [
            (r#""sessionId":"s","a":2"#, true),
            (r#""a":1,"sessionId":"\u0073""#, true),
            (r#""sessionId":"s2","a":1"#, false),
            (r#""a":1"#, false),
        ] {
            assert_eq!(address.check(frame(params)).is_ok(), is_same, "{params}");
        }
    }
}
