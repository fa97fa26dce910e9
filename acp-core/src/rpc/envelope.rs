//! Reads the members of a frame in one pass, without copying them.

use acp_types::{ErrorCode, RequestId};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::message::{Malformed, Message, Payload, Subject};
use super::scanner::{Scanner, string};
use super::tolerance;
use crate::error::Error;

const VERSION: &str = r#""2.0""#;

pub(super) fn invalid(subject: Subject, message: &str) -> Malformed {
    Malformed { error: Error::invalid_request(message), subject }
}

/// The members of a frame. A null one is `Some`, unlike an absent one.
pub(super) struct Envelope<'a, T> {
    jsonrpc: Option<&'a str>,
    id: Option<&'a str>,
    method: Option<&'a str>,
    params: Option<&'a str>,
    result: Option<&'a str>,
    error: Option<&'a str>,
    // Set on seeing the name, because the value may be cut off.
    pub(super) has_method: bool,
    pub(super) has_outcome: bool,
    has_duplicate: bool,
    /// The method whose params go to `decoded`, if its name comes before them.
    frequent: Option<&'static str>,
    pub(super) decoded: Option<T>,
}

impl<'a> Envelope<'a, IgnoredAny> {
    /// The members that come before the place where a frame breaks off.
    pub(super) fn of_start(frame: &'a [u8]) -> Self {
        let mut envelope = Self::new(None);
        let valid = frame.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        envelope.read(valid);
        envelope
    }
}

impl<'a, T: DeserializeOwned> Envelope<'a, T> {
    pub(super) fn new(frequent: Option<&'static str>) -> Self {
        let [jsonrpc, id, method, params, result, error] = [None; 6];
        let [has_method, has_outcome, has_duplicate] = [false; 3];
        Self {
            jsonrpc,
            id,
            method,
            params,
            result,
            error,
            has_method,
            has_outcome,
            has_duplicate,
            frequent,
            decoded: None,
        }
    }

    /// Returns `None` unless `text` is one JSON object. The members before the fault are then kept.
    pub(super) fn read(&mut self, text: &'a str) -> Option<()> {
        let mut scanner = Scanner::new(text);
        scanner.take(b'{')?;
        // Nearly every peer starts with this, and one comparison reads it.
        self.jsonrpc = scanner.take_text(r#""jsonrpc":"2.0""#).map(|()| VERSION);
        let mut is_first = self.jsonrpc.is_none();
        while scanner.take(b'}').is_none() {
            if !std::mem::take(&mut is_first) {
                scanner.take(b',')?;
            }
            self.read_member(&mut scanner)?;
        }
        scanner.is_at_end().then_some(())
    }

    fn read_member(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        let name = scanner.name()?;
        self.has_method |= matches!(&*name, "method" | "params");
        self.has_outcome |= matches!(&*name, "result" | "error");
        scanner.take(b':')?;
        let is_frequent = || {
            self.method
                .zip(self.frequent)
                .is_some_and(|(quoted, frequent)| quoted.get(1..quoted.len() - 1) == Some(frequent))
        };
        let (slot, value) = match &*name {
            "jsonrpc" => (&mut self.jsonrpc, scanner.value()?),
            "id" => (&mut self.id, scanner.value()?),
            "method" => (&mut self.method, scanner.value()?),
            "params" if is_frequent() => {
                self.decoded = Some(scanner.parse()?);
                (&mut self.params, "{}")
            }
            "params" => (&mut self.params, scanner.value()?),
            "result" => (&mut self.result, scanner.value()?),
            "error" => (&mut self.error, scanner.value()?),
            _ => return scanner.value().map(drop),
        };
        self.has_duplicate |= slot.replace(value).is_some();
        Some(())
    }

    pub(super) fn has_version(&self) -> bool {
        self.jsonrpc.is_some()
    }

    fn id(&self) -> Option<RequestId> {
        request_id(self.id?, self.has_outcome)
    }

    /// The request or response that these members belong to.
    pub(super) fn call(&self) -> Option<Subject> {
        match (self.has_method, self.has_outcome) {
            (true, _) => self.id().map(Subject::Request),
            (false, true) => self.id().map(Subject::Response),
            (false, false) => None,
        }
    }

    pub(super) fn into_message(self) -> Result<Message<'a>, Malformed> {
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
        let (id, params) = (self.id(), Payload::new(self.params.unwrap_or("null")));
        let fault = if self.has_duplicate {
            "a member of the envelope is given twice"
        } else if self.jsonrpc != Some(VERSION)
            && self.jsonrpc.and_then(string).as_deref() != Some("2.0")
        {
            r#"jsonrpc: must be "2.0""#
        } else if self.id.is_some() && id.is_none() {
            "id: must be a string, a 64-bit integer or null"
        } else if !params.as_str().starts_with(['{', '[', 'n']) {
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
            (Some(result), None) => Some(Ok(Payload::new(result))),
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
    Error::from_peer(tolerance::parse(text).unwrap_or_else(|_| {
        let mut error =
            acp_types::Error::new(ErrorCode::INTERNAL_ERROR, "the peer sent a malformed error");
        error.data = tolerance::parse(text).ok();
        error
    }))
}

/// A library that holds every number as a float, such as Gson, gives our ids back as `7.0`.
pub(super) fn request_id(json: &str, may_be_float: bool) -> Option<RequestId> {
    let id = json.strip_suffix(".0").filter(|_| may_be_float).unwrap_or(json);
    id.parse().map(RequestId::Number).or_else(|_| tolerance::parse(id)).ok()
}
