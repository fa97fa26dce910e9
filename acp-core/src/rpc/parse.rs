//! Reads a frame, and tells as much as can be told of one that is no message.

use acp_types::{ErrorCode, RequestId};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use simdutf8::basic::from_utf8;

use super::envelope::{Envelope, invalid};
use super::message::{Malformed, Message, Subject};
use super::tolerance;
use crate::error::Error;

impl<'a> Message<'a> {
    /// Reads the envelope of `frame`.
    pub fn parse(frame: &'a [u8]) -> Result<Self, Malformed> {
        Self::parse_to_forward(frame).map(|(message, _)| message)
    }

    /// As [`parse`](Self::parse), with the text that was read, so that it need not be checked again.
    pub(crate) fn parse_to_forward(frame: &'a [u8]) -> Result<(Self, &'a str), Malformed> {
        let frame = tolerance::trim(frame);
        let mut envelope = Envelope::<IgnoredAny>::new(None);
        match from_utf8(frame).map(|text| envelope.read(text).map(|()| text)) {
            Ok(Some(text)) => Ok((envelope.into_message()?, text)),
            Ok(None) => {
                let cause = serde_json::from_slice::<IgnoredAny>(frame).err();
                Err(Malformed::unreadable(
                    frame,
                    &cause.map(|it| it.to_string()).unwrap_or_default(),
                ))
            }
            Err(_) => Err(Malformed::unreadable(frame, "it is not UTF-8")),
        }
    }

    /// As [`parse`](Self::parse), but the params of the method `frequent` are decoded in the same
    /// pass where that works, and returned in place of their text.
    pub(crate) fn parse_with<T: DeserializeOwned>(
        frame: &'a [u8],
        frequent: &'static str,
    ) -> Result<(Self, Option<T>), Malformed> {
        let mut envelope = Envelope::new(Some(frequent));
        if from_utf8(frame).is_ok_and(|text| envelope.read(text).is_some()) {
            let params = envelope.decoded.take();
            return Ok((envelope.into_message()?, params));
        }
        Ok((Self::parse(frame)?, None))
    }
}

impl Malformed {
    /// A frame past `limit`, of which only `start` was kept.
    pub fn oversized(start: &[u8], limit: usize) -> Self {
        Self { error: Error::limit("frame_bytes", limit), subject: Self::subject_of(start) }
    }

    /// What a frame is, as far as its `start` tells.
    pub(crate) fn subject_of(start: &[u8]) -> Subject {
        Envelope::of_start(tolerance::trim(start)).call().unwrap_or(Subject::Unknown)
    }

    fn unreadable(frame: &[u8], cause: &str) -> Self {
        let parse_error = |message: &str| Error::new(ErrorCode::PARSE_ERROR, message);
        if let Some(framing) = tolerance::foreign_framing(frame) {
            return Self { error: parse_error(framing), subject: Subject::Foreign };
        }
        if !frame.starts_with(b"{") && serde_json::from_slice::<&RawValue>(frame).is_ok() {
            return match frame {
                [b'[', ..] => {
                    invalid(Subject::Request(RequestId::Null), "batches are not supported")
                }
                _ => invalid(Subject::Noise, "a message must be a JSON object"),
            };
        }
        let start = Envelope::of_start(frame);
        let subject = match start.call() {
            Some(response @ Subject::Response(_)) => response,
            _ if frame.is_empty() => Subject::Unanswerable,
            _ if start.has_method => Subject::Request(RequestId::Null),
            _ if start.has_outcome => Subject::Unknown,
            _ => Subject::Noise,
        };
        // Of serde's words for a value of the wrong type, the value is a part.
        let cause = if frame.starts_with(b"{") { cause } else { "it does not start with `{`" };
        Self { error: parse_error(&format!("the frame is not valid JSON: {cause}")), subject }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_envelope_is_read_exactly_if_serde_takes_it_for_an_object(
            text in r#" ?\{([,\x0C]{0,1}("id"|"\\u0069d"|"é"|7) ?:\t?([0-2]{1,2}(\.5|e)?|"[aé\\\x01]{0,2}"|null|\[1?\]),?){0,2}\}?[ }]?"#,
        ) {
            let is_read = Envelope::<IgnoredAny>::new(None).read(&text).is_some();
            prop_assert_eq!(is_read, serde_json::from_str::<IgnoredAny>(&text).is_ok());
        }
    }

    fn fault(frame: &[u8]) -> (i32, Subject) {
        let malformed = Message::parse(frame).unwrap_err();
        (malformed.error.code().0, malformed.subject)
    }

    const NO_ID: Subject = Subject::Request(RequestId::Null);

    /// RPC-5, GAP-7
    #[test]
    fn a_null_id_is_not_an_absent_one() {
        let request = Message::parse(br#"{"jsonrpc":"2.0","id":null,"method":"a\/b"}"#);
        assert!(
            matches!(request, Ok(Message::Request { id: RequestId::Null, method, .. }) if method == "a/b")
        );
        let notification = Message::parse(b"\xEF\xBB\xBF{\"jsonrpc\":\"2.0\",\"method\":\"a\"}\r");
        assert!(matches!(notification, Ok(Message::Notification { .. })));
        assert_eq!(fault(br#"{"jsonrpc":"2.0","id":1.5,"method":"a"}"#), (-32600, NO_ID));
    }

    /// RPC-3
    #[test]
    fn a_response_has_one_outcome() {
        let outcome = |text: &str| match Message::parse(text.as_bytes()) {
            Ok(Message::Response { result, .. }) => {
                result.map(|payload| payload.as_str().to_owned()).map_err(|e| e.code().0)
            }
            other => panic!("{other:?}"),
        };
        assert_eq!(outcome(r#"{"id":1,"result":null}"#), Ok("null".into()));
        assert_eq!(outcome(r#"{"id":1,"result":{},"error":null}"#), Ok("{}".into()));
        assert_eq!(outcome(r#"{"id":1,"result":null,"error":{"code":7,"message":"m"}}"#), Err(7));
        assert_eq!(outcome(r#"{"id":1,"error":"boom"}"#), Err(-32603));
        assert_eq!(outcome(r#"{"id":1.0,"result":1}"#), Ok("1".into()));
        assert_eq!(outcome(r#"{"id":1,"method":null,"result":1}"#), Ok("1".into()));
        assert_eq!(fault(br#"{"jsonrpc":"2.0","id":1}"#), (-32600, Subject::Either(1.into())));
        assert_eq!(
            fault(br#"{"id":1,"result":{},"error":{}}"#),
            (-32600, Subject::Response(1.into()))
        );
    }

    /// RPC-4, RPC-7, GAP-6, GAP-16, GAP-17
    #[test]
    fn a_bad_frame_is_traced_to_its_call() {
        assert_eq!(fault(b"{nope"), (-32700, Subject::Noise));
        assert_eq!(fault(b"17"), (-32600, Subject::Noise));
        assert_eq!(fault(b" \r").1, Subject::Unanswerable);
        assert_eq!(fault(br#"[{"jsonrpc":"2.0","id":1,"method":"a"}]"#), (-32600, NO_ID));
        assert_eq!(fault(b"{\"id\":1,\"method\":\"\xFF\"}"), (-32700, NO_ID));
        assert_eq!(fault(b"{\"id\":1,\"result\":\"\xFF\"}"), (-32700, Subject::Response(1.into())));
        assert_eq!(
            fault(br#"{"jsonrpc":"1.0","id":9,"method":"a"}"#),
            (-32600, Subject::Request(9.into()))
        );
        assert_eq!(
            fault(br#"{"jsonrpc":"2.0","id":1,"method":"a","method":"b"}"#),
            (-32600, NO_ID)
        );
        assert_eq!(fault(br#"{"jsonrpc":"2.0","method":"a","params":1}"#).1, Subject::Unanswerable);
    }

    #[test]
    fn another_protocols_framing_is_named() {
        let malformed = Message::parse(b"Content-Length: 52\r").unwrap_err();
        assert!(malformed.error.message().contains("LSP") && malformed.subject == Subject::Foreign);
    }

    #[test]
    fn an_oversized_frame_is_traced_by_its_start() {
        let subject = |start: &str| Malformed::oversized(start.as_bytes(), 1).subject;
        assert_eq!(subject(r#"{"id":4,"method":"a","params":["xx"#), Subject::Request(4.into()));
        assert_eq!(subject(r#"{"id":4,"result":{"content":"xx"#), Subject::Response(4.into()));
        assert_eq!(subject(r#"{"result":{"content":"xx"#), Subject::Unknown);
    }
}
