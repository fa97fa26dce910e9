//! The rules for a session's modes and options.
//!
//! In version 1 a current value need not be among the choices: a model that the user has configured often
//! is not.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Inspection, OpenRequest, items};

impl Inspection<'_> {
    pub(super) fn modes(&mut self, modes: &Value) {
        if modes.is_object() {
            self.judge("CONF-1", modes["currentModeId"].is_string(), "a `currentModeId`", "none");
            self.judge_distinct("CONF-12", items(&modes["availableModes"]), "id");
        }
    }

    pub(super) fn options(&mut self, options: &Value) {
        let member = self.conversation.version.names.option_id;
        if options.is_array() {
            self.conversation.options = ids(options, member);
        }
        self.judge_distinct("CONF-12", items(options), member);
        for option in items(options) {
            let id = &option[member];
            let came = format_args!("none in the option {id}");
            self.judge("CONF-1", !option["currentValue"].is_null(), "a `currentValue`", came);
            if option["type"] == "boolean" {
                let what = format_args!("the boolean option {id}");
                self.judge_gate("CONF-3", what, "/session/configOptions/boolean");
            }
            self.judge_distinct("CONF-12", choices(option), "value");
        }
    }

    /// A new value may take other options away, as a model does its own settings. Only a scenario is
    /// known to set the value that the option has.
    pub(super) fn change_of_option(&mut self, request: &OpenRequest, result: &Value) {
        let changed = request.params["configId"].to_string();
        let listed = ids(&result["configOptions"], self.conversation.version.names.option_id);
        let others = self.conversation.options.iter().filter(|_| self.time.is_none());
        let missing = others.chain([&changed]).find(|id| !listed.contains(*id)).cloned();
        let came = format_args!("a list without {}", missing.as_deref().unwrap_or_default());
        self.judge("CONF-2", missing.is_none(), "every option", came);
    }
}

/// Those in groups too.
pub(super) fn choices(option: &Value) -> impl Iterator<Item = &Value> {
    let grouped = items(&option["options"]).flat_map(|group| items(&group["options"]));
    items(&option["options"]).filter(|choice| choice.get("value").is_some()).chain(grouped)
}

fn ids(options: &Value, member: &str) -> BTreeSet<String> {
    items(options).map(|option| option[member].to_string()).collect()
}
