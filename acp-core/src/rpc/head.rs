//! Reads the first members of a frame, and leaves the rest alone.

use std::borrow::Cow;

use acp_types::{Method, RequestId, SessionId};
use simdutf8::basic::from_utf8;

use super::envelope::request_id;
use super::message::Payload;
use super::scanner::{Scanner, string};
use super::tolerance;

/// What a frame says of itself before its params or its result: enough to pass it on.
///
/// Reading it takes the same time for a frame of any size, if the id and the method come first, as
/// nearly all peers write them. Nothing is checked, so the frame may still be malformed.
///
/// ```
/// use acp_core::rpc::Head;
///
/// let head = Head::of(r#"{"id":7,"method":"session/prompt","params":{"sessionId":"a","pro"#).unwrap();
/// assert_eq!((head.session(), head.id), (Some("a".into()), Some(7.into())));
/// ```
#[derive(Debug)]
pub struct Head<'a> {
    /// That of a request or a response.
    pub id: Option<RequestId>,
    /// That of a request or a notification.
    pub method: Option<Cow<'a, str>>,
    /// Whether it is a response with an error.
    pub is_failure: bool,
    /// The frame from its params or its result on.
    body: Payload<'a>,
}

impl<'a> Head<'a> {
    /// Returns `None` unless `frame` starts as a JSON object does.
    pub fn of(frame: &'a str) -> Option<Self> {
        let mut head = Self { id: None, method: None, is_failure: false, body: Payload::new("") };
        let mut scanner = Scanner::new(frame);
        scanner.take(b'{')?;
        loop {
            let name = scanner.name()?;
            scanner.take(b':')?;
            match &*name {
                "id" => head.id = request_id(scanner.value()?, true),
                "method" => head.method = string(scanner.value()?),
                "params" | "result" | "error" if !scanner.rest().starts_with('n') => {
                    head.is_failure = name == "error";
                    head.body = Payload::new(scanner.rest());
                    if head.is_whole(name != "params") {
                        return Some(head);
                    }
                    scanner.value()?;
                }
                _ => _ = scanner.value()?,
            }
            if scanner.take(b',').is_none() {
                return Some(head);
            }
        }
    }

    /// As [`of`](Self::of), for a frame as it has come from a peer.
    pub fn of_bytes(frame: &'a [u8]) -> Option<Self> {
        Self::of(from_utf8(tolerance::trim(frame)).ok()?)
    }

    /// Whether a peer's `frame` has the braces of one message, unlike a batch. Nothing between them is read.
    pub fn is_object(frame: &[u8]) -> bool {
        matches!(tolerance::trim(frame), [b'{', .., b'}'])
    }

    /// The request that it answers, if it is a response.
    pub fn answered(&self) -> Option<&RequestId> {
        self.id.as_ref().filter(|_| self.method.is_none())
    }

    fn is_whole(&self, is_response: bool) -> bool {
        match (&self.id, &self.method) {
            (Some(_), method) => is_response || method.is_some(),
            (None, Some(method)) => Method::from_name(method).is_some_and(|it| !it.is_request()),
            (None, None) => false,
        }
    }

    /// The member `name` of the params, the result or the error. Those before it are passed over.
    pub fn member(&self, name: &str) -> Option<Payload<'a>> {
        self.body.member(name)
    }

    /// The session that the params or the result name.
    pub fn session(&self) -> Option<SessionId> {
        self.body.leading_session()
    }
}

impl<'a> Payload<'a> {
    /// The first member `name` of an object. Those before it are passed over.
    pub(crate) fn member(self, name: &str) -> Option<Self> {
        let mut scanner = Scanner::new(self.as_str());
        scanner.take(b'{')?;
        loop {
            let is_it = scanner.name()? == name;
            scanner.take(b':')?;
            let value = scanner.value()?;
            if is_it {
                return Some(Self::new(value));
            }
            scanner.take(b',')?;
        }
    }

    /// The first `sessionId`. That will do to choose a stream, but not to decide who may do what,
    /// since a peer could take a second one for the right one.
    pub(crate) fn leading_session(self) -> Option<SessionId> {
        Some(string(self.member("sessionId")?.as_str())?.as_ref().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(frame: &str) -> String {
        let head = Head::of(frame).unwrap();
        let parts = [
            head.id.as_ref().map(RequestId::to_string),
            head.method.as_deref().map(String::from),
            head.session().map(|it| it.to_string()),
            head.is_failure.then(|| "failed".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn members_may_come_in_any_order_and_spelling() {
        for (frame, expected) in [
            (
                r#"{"params": {"a": {"sessionId": "x"}, "sessionId": "\u0073"}, "method": "_m", "id": 1}"#,
                "1 _m s",
            ),
            (r#"{"method":"_m","params":{"sessionId":"s"},"id":1}"#, "1 _m s"),
            (r#"{"method":"_m","params":[{"sessionId":"s"}]}"#, "_m"),
            (r#"{"result":{"sessionId":"s"},"error":null,"id":1.0}"#, "1 s"),
            (r#"{"id":1,"result":null,"error":{"code":1}}"#, "1 failed"),
            (r#"{"id":1,"method":null,"result":null}"#, "1"),
        ] {
            assert_eq!(summary(frame), expected, "{frame}");
        }
        assert!(["", "[{}]", "{", r#"{"id":"#].iter().all(|frame| Head::of(frame).is_none()));
    }

    #[test]
    fn nothing_behind_the_session_is_read() {
        let update = r#"{"method":"session/update","params":{"sessionId":"s","update":{{{"#;
        assert_eq!(summary(update), "session/update s");
    }
}
