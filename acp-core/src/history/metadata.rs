//! What the library keeps in a session's [`Record`], beside what the protocol lists.

use acp_types::{Json, Meta, SessionConfigId, SessionConfigValue};
use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::store::Record;

/// Stored as `{"values": {ID: VALUE}, "incomplete": BOOL, "firstKey": ENTRY}`. Each member may be absent.
#[derive(Debug, Default)]
pub(crate) struct SavedMetadata {
    /// The mode and the options.
    pub(crate) values: Vec<(SessionConfigId, SessionConfigValue)>,
    /// Whether the history lacks the end of some turn.
    pub(crate) is_incomplete: bool,
    /// The first entry that has a retry key of this session's. A fork starts with those of its source.
    pub(crate) first_key: Option<u64>,
}

impl SavedMetadata {
    pub(crate) fn read(record: &Record) -> Result<Self> {
        let notes: Value = record.notes.parse()?;
        let values =
            notes["values"].as_object().into_iter().flatten().filter_map(|(option, value)| {
                let value = value.as_str().map(Into::into).or(value.as_bool().map(Into::into))?;
                Some((option.as_str().into(), value))
            });
        // A turn that never ended in the store was cut off by a crash or a failed write.
        let is_incomplete = record.in_turn || notes["incomplete"] == true;
        Ok(Self { values: values.collect(), is_incomplete, first_key: notes["firstKey"].as_u64() })
    }

    pub(crate) fn write(&self) -> Json {
        let plain = |value: &SessionConfigValue| {
            value.as_str().map_or(json!(value.as_bool()), |id| json!(id))
        };
        let values: Map<_, _> =
            self.values.iter().map(|(option, value)| (option.to_string(), plain(value))).collect();
        let mut notes = json!({ "values": values, "incomplete": self.is_incomplete });
        if let Some(entry) = self.first_key {
            notes["firstKey"] = entry.into();
        }
        Json::new(&notes).unwrap_or_default()
    }
}

/// The `_meta` of a session's stored info until its first prompt.
///
/// Editors open a session whenever their panel is shown, so listing those would bury the real ones.
/// They stay in the store for a while, because the editor may still come back to one by its id.
pub(crate) fn unused_mark() -> Option<Meta> {
    Meta::new(&json!({ "acp-core/unused": true })).ok()
}
