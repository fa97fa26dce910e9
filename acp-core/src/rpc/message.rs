//! Reading a frame's envelope, in one pass and without copying its params.

use std::borrow::Cow;
use std::fmt;

use acp_types::{ErrorCode, RequestId};
use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::dialect;
use crate::{Error, Result};

/// A JSON-RPC message that borrows from its frame.
#[derive(Debug)]
pub enum Message<'a> {
    /// A call that must be answered.
    Request {
        /// The id to answer with.
        id: RequestId,
        /// The method's name.
        method: Cow<'a, str>,
        /// The params, or `null` if there are none.
        params: Payload<'a>,
    },
    /// A call that must not be answered.
    Notification {
        /// The method's name.
        method: Cow<'a, str>,
        /// The params, or `null` if there are none.
        params: Payload<'a>,
    },
    /// The answer to a request.
    Response {
        /// The request's id.
        id: RequestId,
        /// The result, or the peer's error.
        result: Result<Payload<'a>>,
    },
}

/// The JSON text of params or of a result.
#[derive(Clone, Copy)]
pub struct Payload<'a>(&'a str);

/// A frame that is no valid message.
#[derive(Debug)]
pub struct Malformed {
    /// What is wrong with it.
    pub error: Error,
    /// What it was meant to be, as far as that can be read.
    pub subject: Subject,
}

/// What a [`Malformed`] frame was meant to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A request, to be answered with this id, which is null if it cannot be trusted.
    Request(RequestId),
    /// A response to this request, which fails. It is never answered.
    Response(RequestId),
    /// A response if this id is awaited, and otherwise a request. It has an id and nothing else.
    Either(RequestId),
    /// A notification or a blank line, which is dropped.
    Unanswerable,
    /// Text with no sign of JSON-RPC, such as a banner or a log line.
    Noise,
    /// Another protocol's framing, or a log line that quotes it.
    Foreign,
    /// Something that may have been the answer to any request.
    Unknown,
}

impl<'a> Payload<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// The text as the peer wrote it.
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// Deserializes it. A mismatch is -32602, with the path to the field.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        dialect::parse(self.0).map_err(|error| {
            // The position would be one within the payload, which the peer cannot find.
            let message = error.to_string();
            Error::invalid_params(message.split(" at line ").next().unwrap_or_default())
        })
    }
}

impl fmt::Debug for Payload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0.len())
    }
}

impl<'a> Message<'a> {
    /// Reads the envelope of `frame`.
    pub fn parse(frame: &'a [u8]) -> Result<Self, Malformed> {
        let frame = dialect::trim(frame);
        let mut envelope = Envelope::default();
        match str::from_utf8(frame).map(|text| envelope.read(text)) {
            Ok(Ok(())) => envelope.into_message(),
            Ok(Err(error)) => Err(Malformed::unreadable(frame, &error.to_string())),
            Err(_) => Err(Malformed::unreadable(frame, "it is not UTF-8")),
        }
    }
}

impl Malformed {
    /// A frame past `limit`, of which only `start` was kept.
    pub fn oversized(start: &[u8], limit: usize) -> Self {
        let subject = Envelope::of_start(dialect::trim(start)).call().unwrap_or(Subject::Unknown);
        Self { error: Error::limit("frame_bytes", limit), subject }
    }

    /// The same fault in a line of an agent's output, or nothing if the line is only noise. Once the
    /// agent `has_answered`, it is known not to speak another protocol.
    pub(crate) fn in_agent_output(self, has_answered: bool) -> Option<Self> {
        match self.subject {
            Subject::Foreign if !has_answered => Some(Self { subject: Subject::Unknown, ..self }),
            Subject::Foreign | Subject::Noise => None,
            _ => Some(self),
        }
    }

    /// The response that the sender is owed, if it is owed one.
    pub fn refusal(&self) -> Option<String> {
        match &self.subject {
            Subject::Request(id) | Subject::Either(id) => Some(super::failure(id, &self.error)),
            Subject::Noise | Subject::Foreign | Subject::Unknown => {
                Some(super::failure(&RequestId::Null, &self.error))
            }
            Subject::Response(_) | Subject::Unanswerable => None,
        }
    }

    fn unreadable(frame: &[u8], cause: &str) -> Self {
        let parse_error = |message: &str| Error::new(ErrorCode::PARSE_ERROR, message);
        if let Some(framing) = dialect::foreign_framing(frame) {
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

fn invalid(subject: Subject, message: &str) -> Malformed {
    Malformed { error: Error::invalid_request(message), subject }
}

/// The members of a frame. A null one is `Some`, unlike an absent one.
#[derive(Default)]
struct Envelope<'a> {
    jsonrpc: Option<&'a str>,
    id: Option<&'a str>,
    method: Option<&'a str>,
    params: Option<&'a str>,
    result: Option<&'a str>,
    error: Option<&'a str>,
    // Set on seeing the name, because the value may be cut off.
    has_method: bool,
    has_outcome: bool,
    has_duplicate: bool,
}

impl<'a> Envelope<'a> {
    fn read(&mut self, text: &'a str) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.deserialize_map(self)?;
        parser.end()
    }

    /// The members that come before the place where a frame breaks off.
    fn of_start(frame: &'a [u8]) -> Self {
        let mut envelope = Self::default();
        let valid = frame.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        envelope.read(valid).ok();
        envelope
    }

    fn id(&self) -> Option<RequestId> {
        dialect::parse(self.id?).ok()
    }

    /// The request or response that these members belong to.
    fn call(&self) -> Option<Subject> {
        match (self.has_method, self.has_outcome) {
            (true, _) => self.id().map(Subject::Request),
            (false, true) => self.id().map(Subject::Response),
            (false, false) => None,
        }
    }

    fn into_message(self) -> Result<Message<'a>, Malformed> {
        let Some(method) = self.method.filter(|method| *method != "null" || !self.has_outcome)
        else {
            return self.into_response();
        };
        let Some(method) = string(method) else {
            return Err(invalid(
                Subject::Request(self.id().unwrap_or(RequestId::Null)),
                "method: must be a string",
            ));
        };
        let (id, params) = (self.id(), Payload(self.params.unwrap_or("null")));
        let fault = if self.has_duplicate {
            "a member of the envelope is given twice"
        } else if self.jsonrpc.and_then(string).as_deref() != Some("2.0") {
            r#"jsonrpc: must be "2.0""#
        } else if self.id.is_some() && id.is_none() {
            "id: must be a string, a 64-bit integer or null"
        } else if !params.0.starts_with(['{', '[', 'n']) {
            "params: must be an object or a list"
        } else {
            return Ok(match id {
                Some(id) => Message::Request { id, method, params },
                None => Message::Notification { method, params },
            });
        };
        let id = id.filter(|_| !self.has_duplicate).unwrap_or(RequestId::Null);
        Err(invalid(
            if self.id.is_some() { Subject::Request(id) } else { Subject::Unanswerable },
            fault,
        ))
    }

    fn into_response(self) -> Result<Message<'a>, Malformed> {
        let id = match self.id() {
            Some(id) if self.has_outcome || self.jsonrpc.is_some() => id,
            None if self.has_outcome => {
                return Err(invalid(Subject::Unanswerable, "the response has no id"));
            }
            _ => {
                return Err(invalid(
                    Subject::Noise,
                    "a message needs a method, a result or an error",
                ));
            }
        };
        let result = match (self.result, self.error.filter(|error| *error != "null")) {
            _ if self.has_duplicate => None,
            (Some(result), None) => Some(Ok(Payload(result))),
            (None | Some("null"), Some(error)) => Some(Err(peer_error(error))),
            _ => None,
        };
        match result {
            Some(result) => Ok(Message::Response { id, result }),
            None if self.has_outcome => {
                Err(invalid(Subject::Response(id), "a response needs one result or one error"))
            }
            None => {
                Err(invalid(Subject::Either(id), "a message needs a method, a result or an error"))
            }
        }
    }
}

/// Even an error without a proper code and message fails its call, and keeps what it says.
fn peer_error(text: &str) -> Error {
    Error::from_peer(dialect::parse(text).unwrap_or_else(|_| {
        let mut error =
            acp_types::Error::new(ErrorCode::INTERNAL_ERROR, "the peer sent a malformed error");
        error.data = dialect::parse(text).ok();
        error
    }))
}

fn string(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"')?.strip_suffix('"')? {
        plain if !plain.contains('\\') => Some(plain.into()),
        _ => dialect::parse::<String>(json).ok().map(Cow::Owned),
    }
}

impl<'a> Visitor<'a> for &mut Envelope<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<&RawValue>()? {
            let name = string(name.get()).unwrap_or_default();
            self.has_method |= matches!(&*name, "method" | "params");
            self.has_outcome |= matches!(&*name, "result" | "error");
            let slot = match &*name {
                "jsonrpc" => &mut self.jsonrpc,
                "id" => &mut self.id,
                "method" => &mut self.method,
                "params" => &mut self.params,
                "result" => &mut self.result,
                "error" => &mut self.error,
                _ => {
                    members.next_value::<de::IgnoredAny>()?;
                    continue;
                }
            };
            self.has_duplicate |= slot.replace(members.next_value::<&RawValue>()?.get()).is_some();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
                result.map(|payload| payload.0.to_owned()).map_err(|e| e.code().0)
            }
            other => panic!("{other:?}"),
        };
        assert_eq!(outcome(r#"{"id":1,"result":null}"#), Ok("null".into()));
        assert_eq!(outcome(r#"{"id":1,"result":{},"error":null}"#), Ok("{}".into()));
        assert_eq!(outcome(r#"{"id":1,"result":null,"error":{"code":7,"message":"m"}}"#), Err(7));
        assert_eq!(outcome(r#"{"id":1,"error":"boom"}"#), Err(-32603));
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
