//! The live peer that a recording is played against.

use std::collections::BTreeMap;

use acp_core::transport::{Flow, Inbound, Transport};
use acp_core::{BoxFuture, Error, Result};
use acp_types::ErrorCode;
use futures_util::future::{Either, select};
use futures_util::{SinkExt, StreamExt};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::Transcript;

/// How the lines of a git patch start that have paths in them.
const PATCH_HEADS: &[&str] = &["diff --git ", "--- ", "+++ ", "rename ", "copy "];

pub(super) struct Live<T> {
    transport: T,
    pub(super) renaming: Renaming,
    pub(super) transcript: Transcript,
}

/// What came of waiting for the peer.
pub(super) enum Heard {
    Message(Value),
    Nothing,
    End,
}

impl<T: Transport> Live<T> {
    pub(super) fn new(transport: T) -> Self {
        Self { transport, renaming: Renaming::default(), transcript: Transcript::new() }
    }

    /// Sends a recorded frame, with the names that the live peer knows.
    pub(super) async fn replay(&mut self, text: &str) -> Result<()> {
        self.send(self.renaming.apply(text)).await
    }

    /// Sends a recorded answer for the live `request`.
    pub(super) async fn replay_answer(&mut self, text: &str, request: &Value) -> Result<()> {
        let mut members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
        let id = to_raw_value(&request["id"])?;
        members.insert("id".into(), &id);
        self.replay(&serde_json::to_string(&members)?).await
    }

    pub(super) async fn answer(&mut self, request: &Value, result: Value) -> Result<()> {
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string())
            .await
    }

    pub(super) async fn refuse(&mut self, request: &Value, hint: &str) -> Result<()> {
        let message = format!("the recording has no further {}{hint}", request["method"]);
        let error = json!({ "code": ErrorCode::METHOD_NOT_FOUND, "message": message });
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }).to_string())
            .await
    }

    /// Writes what has been sent, and waits for the peer's next message until `deadline`.
    pub(super) async fn listen(&mut self, deadline: &mut BoxFuture<'static, ()>) -> Result<Heard> {
        self.transport.flush().await?;
        loop {
            match select(self.transport.next(), &mut *deadline).await {
                Either::Left((Some(Ok(Inbound::Frame(frame))), _)) => {
                    self.transcript.tap()(Flow::Received, &frame);
                    if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&frame) {
                        return Ok(Heard::Message(message));
                    }
                }
                Either::Left((Some(Ok(Inbound::Link(_))), _)) => {}
                Either::Left((Some(Ok(_)), _)) => return Err(Error::other("a frame is too large")),
                Either::Left((Some(Err(error)), _)) => return Err(error.into()),
                Either::Left((None, _)) => return Ok(Heard::End),
                Either::Right(_) => return Ok(Heard::Nothing),
            }
        }
    }

    pub(super) async fn close(mut self) -> Transcript {
        // The peer may have left already.
        self.transport.close().await.ok();
        self.transcript
    }

    pub(super) async fn send(&mut self, frame: String) -> Result<()> {
        // A transport takes no line break, and between JSON's tokens a space means the same.
        let frame = if frame.contains('\n') { frame.replace('\n', " ") } else { frame };
        self.transcript.tap()(Flow::Sent, frame.as_bytes());
        Ok(self.transport.feed(frame).await?)
    }
}

/// The ids and folders that the live peer has in place of the recorded ones.
#[derive(Default)]
pub(super) struct Renaming {
    /// By the member's name and the recorded value.
    ids: BTreeMap<(&'static str, String), String>,
    folders: BTreeMap<String, String>,
}

impl Renaming {
    /// Takes note of how live params, or a live result, differ from the recorded.
    pub(super) fn learn(&mut self, recorded: &Value, live: &Value) {
        let differing = |name| {
            let pair = recorded[name].as_str().zip(live[name].as_str());
            pair.filter(|(old, new)| old != new).map(|(old, new)| (old.to_owned(), new.to_owned()))
        };
        for name in ["sessionId", "terminalId"] {
            self.ids.extend(differing(name).map(|(old, new)| ((name, old), new)));
        }
        // Every path is within the top folder, and so is every slash command.
        self.folders.extend(differing("cwd").filter(|(old, _)| old.len() > 1));
    }

    /// A frame in which nothing changes stays as it is, byte for byte.
    pub(super) fn apply(&self, text: &str) -> String {
        let is_empty = self.ids.is_empty() && self.folders.is_empty();
        let message = if is_empty { None } else { serde_json::from_str(text).ok() };
        let renamed = message.and_then(|mut it| self.rename("", &mut it).then(|| it.to_string()));
        renamed.unwrap_or_else(|| text.to_owned())
    }

    /// Returns whether anything changed.
    fn rename(&self, member: &str, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.new_name(member, text).map(|new| *text = new).is_some(),
            Value::Array(items) => {
                items.iter_mut().fold(false, |any, it| any | self.rename(member, it))
            }
            Value::Object(members) => members.iter_mut().fold(false, |any, (name, it)| {
                any | match (member, name.as_str(), it) {
                    ("patch", "text", Value::String(patch)) => self.move_patch(patch),
                    (_, name, other) => self.rename(name, other),
                }
            }),
            _ => false,
        }
    }

    /// The heads of a git patch must name the same files as the changes beside it.
    fn move_patch(&self, patch: &mut String) -> bool {
        let moved = |line: &str| {
            let is_head = PATCH_HEADS.iter().any(|start| line.starts_with(start));
            let mut folders = self
                .folders
                .iter()
                .rev()
                .map(|(old, new)| (format!(" {old}/"), format!(" {new}/")));
            let folder = is_head.then(|| folders.find(|(old, _)| line.contains(old))).flatten();
            folder.map_or_else(|| line.to_owned(), |(old, new)| line.replace(&old, &new))
        };
        let moved = patch.split_inclusive('\n').map(moved).collect();
        std::mem::replace(patch, moved) != *patch
    }

    fn new_name(&self, member: &str, text: &str) -> Option<String> {
        let id = self.ids.iter().find(|((name, old), _)| (*name, old.as_str()) == (member, text));
        let (scheme, path) =
            text.strip_prefix("file://").map_or(("", text), |path| ("file://", path));
        // In reverse, so that the longest folder wins.
        let moved = || {
            self.folders.iter().rev().find_map(|(old, new)| {
                let rest = path.strip_prefix(old.as_str())?;
                (rest.is_empty() || rest.starts_with(['/', '\\']))
                    .then(|| format!("{scheme}{new}{rest}"))
            })
        };
        id.map(|(_, new)| new.clone()).or_else(moved)
    }
}
