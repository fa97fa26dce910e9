//! The rules for tool calls and their diffs.

use acp_types::Method;
use serde_json::Value;

use crate::check::observer::{Inspection, items};

impl Inspection<'_> {
    pub(super) fn tool_call_in_v2(&mut self, session: &Value, call: &Value) {
        self.tool_content(call);
        items(&call["content"]).for_each(|item| self.diff(item));
        // A replay takes each call through its life once more.
        if self.conversation.is_asking(Method::SessionResume) || !call["status"].is_string() {
            return;
        }
        let key = (session.to_string(), call["toolCallId"].to_string());
        let before = self.conversation.tool_calls.insert(key, call["status"].clone());
        if let Some(before) = before.filter(Value::is_string) {
            let is_back = before != "pending" && call["status"] == "pending";
            let came = format_args!("`pending` after {before}");
            self.judge("TOOL-4", !is_back, "a later status", came);
        }
    }

    /// Takes any content of a tool call.
    pub(super) fn diff(&mut self, content: &Value) {
        let changes = items(&content["changes"]);
        for change in changes.clone() {
            self.judge_path(&change["path"]);
            self.judge_path(&change["oldPath"]);
        }
        let patch = &content["patch"];
        let Some(text) = patch["text"].as_str().filter(|_| patch["format"] == "git_patch") else {
            return;
        };
        let expected = "`diff --git` with the paths of one of the changes";
        if !text.starts_with(HEAD) {
            self.judge("TOOL-5", false, expected, text.lines().next().unwrap_or("an empty patch"));
        }
        // A path that Git has put in quotes is spelled in another way than among the changes.
        let heads = text.lines().filter(|line| line.starts_with(HEAD) && !line.contains('"'));
        for head in heads {
            let is_listed = changes.clone().any(|change| head == head_of(change));
            self.judge("TOOL-5", is_listed, expected, head);
        }
    }
}

const HEAD: &str = "diff --git ";

fn head_of(change: &Value) -> String {
    let path = change["path"].as_str().unwrap_or_default();
    format!("{HEAD}{} {path}", change["oldPath"].as_str().unwrap_or(path))
}
