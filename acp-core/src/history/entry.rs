//! How a history's entries are written. Each is one line of JSON:
//!
//! | Entry | Form |
//! | --- | --- |
//! | An update | As the protocol writes it |
//! | A subagent's update | `{"subagent": ID, "update": UPDATE}` |
//! | The start of a prompt that has a retry key | `{"key": KEY, "update": UPDATE}` |
//! | The end of a turn | `{"turnEnded": STOP_REASON}`, or `{"turnEnded": {"error": MESSAGE}}` |

use acp_types::{PromptResponse, SessionId, SessionUpdate};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::protocol::event::{News, Place};
use crate::protocol::turn_end::TurnEnd;

/// An update, and the subagent that it is from, if any.
#[derive(Debug, Deserialize)]
pub(crate) struct Entry {
    #[serde(rename = "subagent")]
    pub(crate) speaker: Option<SessionId>,
    pub(crate) update: SessionUpdate,
    #[serde(skip)]
    pub(crate) place: Place,
}

const KEYED: &str = r#"{"key":"#;

impl Entry {
    pub(crate) fn new(speaker: Option<SessionId>, update: SessionUpdate) -> Self {
        Self { speaker, update, place: Place::default() }
    }

    /// `None` if the line is damaged, or is the end of a turn.
    pub(crate) fn read(line: &str) -> Option<Self> {
        if line.starts_with(r#"{"subagent":"#) || line.starts_with(KEYED) {
            return serde_json::from_str(line).ok();
        }
        Some(Self::new(None, serde_json::from_str(line).ok()?))
    }

    pub(crate) fn news(&self) -> News<'_> {
        News::of(self.speaker.as_ref(), &self.update)
    }

    pub(crate) fn write(&self) -> String {
        write_update(self.speaker.as_ref(), &self.update)
    }
}

pub(crate) fn write_update(speaker: Option<&SessionId>, update: &SessionUpdate) -> String {
    match speaker {
        Some(id) => format!(r#"{{"subagent":{},"update":{}}}"#, write(id), write(update)),
        None => write(update),
    }
}

pub(crate) fn write_keyed(key: &str, update: &SessionUpdate) -> String {
    format!(r#"{KEYED}{},"update":{}}}"#, write(&key), write(update))
}

/// Reads no further than the key, since the prompt may be large.
pub(crate) fn read_key(line: &str) -> Option<String> {
    String::deserialize(&mut serde_json::Deserializer::from_str(line.strip_prefix(KEYED)?)).ok()
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TurnEndEntry {
    turn_ended: TurnEnd,
}

pub(crate) fn write_turn_end(result: &Result<PromptResponse>) -> String {
    write(&TurnEndEntry { turn_ended: TurnEnd::of(result) })
}

pub(crate) fn read_turn_end(line: &str) -> Option<TurnEnd> {
    let entry = line.starts_with(r#"{"turnEnded""#).then(|| serde_json::from_str(line).ok())?;
    entry.map(|TurnEndEntry { turn_ended }| turn_ended)
}

fn write(value: &impl Serialize) -> String {
    crate::rpc::to_json(value).expect("an event is recorded only once it has been checked")
}
