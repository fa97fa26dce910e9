//! Puts what the checker watches for the sake of the user's files into the form of version 1.

use serde_json::{Value, json};

/// The config options in the answer that opens a session.
pub(in crate::check) fn setup_as_in_v1(result: &Value) -> Value {
    let mut options = result["configOptions"].clone();
    for option in objects(&mut options) {
        option["id"] = option["configId"].clone();
        for group in objects(&mut option["options"]).filter(|it| it.get("groupId").is_some()) {
            group["group"] = group["groupId"].clone();
        }
    }
    json!({ "configOptions": options })
}

/// The tool call that a permission request or an update is about, and whether that is a change.
pub(in crate::check) fn call_as_in_v1(params: &Value) -> Value {
    let (subject, update) = (&params["subject"], &params["update"]);
    let asked = subject.get("toolCall").unwrap_or(subject);
    let content = &update["content"];
    let mut shown = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice).iter();
    let has_diff = shown.any(|item| item["type"] == "diff");
    json!({
        "sessionId": params["sessionId"],
        "options": [],
        "toolCall": { "toolCallId": asked["toolCallId"] },
        "update": {
            "sessionUpdate": "tool_call_update",
            "toolCallId": update["toolCallId"],
            "title": update["title"],
            "status": update["status"],
            "kind": if has_diff { Some("edit") } else { update["kind"].as_str() },
        },
    })
}

fn objects(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten().filter(|item| item.is_object())
}
