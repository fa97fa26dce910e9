//! Turns rmcp's messages into text, and what a server writes into rmcp's messages.
//!
//! rmcp holds free-form JSON as a tree, which rounds long numbers and can take many times the memory
//! of the text. So a tool's arguments and its result pass through rmcp as text.

use std::collections::BTreeMap;

use acp_core::rpc::{Malformed, Message, Payload, Subject};
use acp_core::types::{self, Json};
use acp_core::{Error, Result};
use memchr::{memchr_iter, memmem};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, CustomRequest,
    CustomResult, ErrorCode, ErrorData, GetExtensions, InitializeResult, JsonRpcError,
    JsonRpcMessage, ProgressNotification, ProgressNotificationParam, ProgressToken,
    ProtocolVersion, RequestId, ServerCapabilities, ServerJsonRpcMessage, ServerNotification,
    ServerRequest, ServerResult,
};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use super::MESSAGE_BYTES;

/// The most JSON that is made into a tree.
const TREE_BYTES: usize = 1 << 20;
/// A request of a server is kept until it is answered, so a long one is ignored.
const REQUEST_BYTES: usize = 64 << 10;
/// How many broken objects in a line are looked into for an answer. Each may take a pass over the line.
const MOST_BROKEN: usize = 8;

/// What a server's line, body or event turned out to be.
#[derive(Debug)]
pub(super) enum Heard {
    Message(ServerJsonRpcMessage),
    /// An answer amid other text, or an error in place of one that cannot be read. Either may also be
    /// a log line that quotes an answer.
    Doubtful(ServerJsonRpcMessage),
    /// A log line, or a message that nothing here needs.
    Noise,
}

/// A call whose `arguments` are sent exactly as they are written.
pub(crate) fn tool_call(tool: &str, arguments: &Json) -> ClientRequest {
    let mut params = CallToolRequestParams::new(tool.to_owned());
    // rmcp reads this copy, for the arguments that an HTTP server also wants as headers.
    params.arguments = arguments.parse().ok();
    let mut request = CallToolRequest::new(params);
    request.extensions.insert(arguments.clone());
    request.into()
}

pub(super) fn encode(message: &ClientJsonRpcMessage) -> serde_json::Result<String> {
    type Object = BTreeMap<String, Json>;

    let text = serde_json::to_string(message)?;
    let JsonRpcMessage::Request(call) = message else { return Ok(text) };
    let Some(arguments) = call.request.extensions().get::<Json>() else { return Ok(text) };
    let mut envelope: Object = serde_json::from_str(&text)?;
    if let Some(params) = envelope.get_mut("params") {
        let mut members: Object = params.parse()?;
        members.insert("arguments".into(), arguments.clone());
        *params = Json::new(&members)?;
    }
    serde_json::to_string(&envelope)
}

/// The JSON text of a result that [`decode`] made.
pub(crate) fn result_text(result: ServerResult) -> serde_json::Result<String> {
    match result {
        ServerResult::CustomResult(CustomResult(Value::String(text))) => Ok(text),
        tree => serde_json::to_string(&tree),
    }
}

pub(super) fn decode(frame: &[u8]) -> Heard {
    let frame = frame.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(frame).trim_ascii();
    if !contains(frame, r#""jsonrpc""#) {
        return Heard::Noise;
    }
    if frame.starts_with(b"{") && serde_json::from_slice::<&RawValue>(frame).is_ok() {
        return read(frame).map_or(Heard::Noise, Heard::Message);
    }
    answer_amid_text(frame).map_or(Heard::Noise, Heard::Doubtful)
}

/// As [`decode`], for an object that stood on several lines. That is how servers also log their answers.
pub(super) fn decode_spread(object: &[u8]) -> Heard {
    answer_amid_text(object).map_or(Heard::Noise, Heard::Doubtful)
}

/// The first answer among the objects in `line`, or else the error for a broken one.
fn answer_amid_text(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    let (mut rest, mut broken) = (line, Vec::new());
    while let Some(start) = object_start(rest).filter(|_| broken.len() < MOST_BROKEN) {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<&RawValue>();
        if let Some(Ok(object)) = values.next() {
            if let Some(answer) = read(object.get().as_bytes()).filter(is_answer) {
                return Some(answer);
            }
            rest = &rest[object.get().len()..];
        } else {
            broken.push(rest);
            rest = &rest[1..];
        }
    }
    // The later ones may be parts of the first.
    broken_answer(broken.first()?, line.len())
}

/// Where the first `{` is that a member's name follows.
fn object_start(text: &[u8]) -> Option<usize> {
    memchr_iter(b'{', text).find(|at| text[at + 1..].trim_ascii_start().starts_with(b"\""))
}

/// As [`decode`], for a line of which only the `start` was kept.
pub(super) fn decode_oversized(start: &[u8]) -> Heard {
    let id = match Malformed::oversized(start, MESSAGE_BYTES).subject {
        Subject::Response(id) => answered_id(id),
        // Servers in JavaScript write the id last.
        _ if start.starts_with(b"{")
            && contains(start, r#""result""#)
            && !contains(start, r#""method""#) =>
        {
            None
        }
        _ => return Heard::Noise,
    };
    Heard::Doubtful(unreadable(id, too_long()))
}

/// A server's error, without its data if that is too long to be made into a tree.
pub(crate) fn error_data(code: i32, message: &str, data: Option<&Json>) -> ErrorData {
    let data = data.and_then(|data| tree(data.as_str().as_bytes()));
    ErrorData::new(ErrorCode(code), message.to_owned(), data)
}

pub(crate) fn too_long() -> Error {
    Error::other(format_args!("it is longer than the limit of {} MiB", MESSAGE_BYTES >> 20))
}

/// The error that stands in for an answer.
pub(super) fn unreadable(
    id: Option<RequestId>,
    cause: impl std::fmt::Display,
) -> ServerJsonRpcMessage {
    let words = format!("its answer cannot be read: {cause}");
    JsonRpcMessage::error(ErrorData::parse_error(words, None), id)
}

pub(super) fn is_answer(message: &ServerJsonRpcMessage) -> bool {
    matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
}

/// Reads a JSON object. Of a server's notifications only progress matters to a client of tools.
fn read(object: &[u8]) -> Option<ServerJsonRpcMessage> {
    /// A log line in JSON may have an `id` and a `result`, but not this.
    #[derive(Deserialize)]
    struct Marked {
        #[serde(rename = "jsonrpc")]
        _version: IgnoredAny,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Progress {
        progress_token: ProgressToken,
    }

    serde_json::from_slice::<Marked>(object).ok()?;
    match Message::parse(object) {
        Ok(Message::Response { id, result: Ok(result) }) => {
            let id = answered_id(id)?;
            Some(match carried(result) {
                Ok(result) => JsonRpcMessage::response(result, id),
                Err(cause) => unreadable(Some(id), cause),
            })
        }
        Ok(Message::Response { id, result: Err(error) }) => {
            let error = error_data(error.code().0, error.message(), error.data());
            Some(JsonRpcMessage::error(error, answered_id(id)))
        }
        Ok(Message::Request { id, method, .. }) if object.len() <= REQUEST_BYTES => {
            let request = ServerRequest::CustomRequest(CustomRequest::new(method, None));
            Some(JsonRpcMessage::request(request, request_id(id)?))
        }
        Ok(Message::Notification { method, params }) if method == "notifications/progress" => {
            let token = params.parse::<Progress>().ok()?.progress_token;
            let progress = ProgressNotification::new(ProgressNotificationParam::new(token, 0.0));
            Some(JsonRpcMessage::notification(ServerNotification::ProgressNotification(progress)))
        }
        Ok(_) => None,
        Err(Malformed { error, subject: Subject::Response(id) | Subject::Either(id) }) => {
            Some(unreadable(answered_id(id), error))
        }
        // MCP leaves out the id of an error where JSON-RPC has a null.
        Err(_) => tree::<JsonRpcError>(object).map(JsonRpcMessage::Error),
    }
}

/// The error for an object that is no JSON, if it was meant as an answer.
fn broken_answer(frame: &[u8], line_bytes: usize) -> Option<ServerJsonRpcMessage> {
    let Malformed { error, subject } = Message::parse(frame).err()?;
    let id = match subject {
        Subject::Response(id) => answered_id(id),
        // Its id may stand behind the break. A log line that quotes an answer often cuts it short.
        Subject::Unknown if frame.ends_with(b"}") || frame.len() == line_bytes => None,
        _ => return None,
    };
    // Python writes these unless it is told not to.
    Some(match ["NaN", "Infinity"].into_iter().find(|word| contains(frame, word)) {
        Some(word) => unreadable(id, format_args!("{error} (JSON has no `{word}`)")),
        None => unreadable(id, error),
    })
}

/// A result as text, or as a tree if rmcp needs to look into it.
fn carried(result: Payload) -> Result<ServerResult> {
    /// What marks the result of `server/discover`, and a list of tools.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Marks {
        supported_versions: Option<IgnoredAny>,
        tools: Option<IgnoredAny>,
        /// A tool's result has this, and may have any other member beside it.
        content: Option<IgnoredAny>,
    }

    let json: Json = result.parse()?;
    if let Some(welcome) = welcome(&json) {
        return Ok(ServerResult::InitializeResult(welcome));
    }
    let is_for_rmcp = json.parse().is_ok_and(|marks: Marks| {
        marks.content.is_none() && marks.supported_versions.or(marks.tools).is_some()
    });
    let parsed = is_for_rmcp.then(|| tree(json.as_str().as_bytes())).flatten();
    Ok(parsed.unwrap_or_else(|| ServerResult::CustomResult(CustomResult(json.as_str().into()))))
}

/// What is needed of the result of `initialize`. rmcp would refuse a server for a flaw in the rest.
fn welcome(result: &Json) -> Option<InitializeResult> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Welcome {
        protocol_version: ProtocolVersion,
        capabilities: Json,
    }

    #[derive(Deserialize)]
    struct Capabilities {
        tools: Option<Json>,
    }

    let Welcome { protocol_version, capabilities } = result.parse().ok()?;
    let tools = capabilities.parse::<Capabilities>().ok().and_then(|it| it.tools);
    let mut welcome = InitializeResult::new(ServerCapabilities::default());
    welcome.protocol_version = protocol_version;
    welcome.capabilities.tools =
        tools.filter(|it| it.as_str() != "false").map(|_| Default::default());
    Some(welcome)
}

fn tree<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    (json.len() <= TREE_BYTES).then(|| serde_json::from_slice(json).ok()).flatten()
}

fn request_id(id: types::RequestId) -> Option<RequestId> {
    match id {
        types::RequestId::Number(number) => Some(RequestId::Number(number)),
        types::RequestId::String(text) => Some(RequestId::String(text)),
        _ => None,
    }
}

/// Our ids are numbers, which some servers give back as strings.
fn answered_id(id: types::RequestId) -> Option<RequestId> {
    request_id(id).map(|id| id.to_string().parse().map_or(id, RequestId::Number))
}

fn contains(frame: &[u8], text: &str) -> bool {
    memmem::find(frame, text.as_bytes()).is_some()
}
