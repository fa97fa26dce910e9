//! What is kept, what is repaired and what is refused.

use std::fmt::Debug;

use acp_types::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

fn read<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).unwrap()
}

fn refusal<T: DeserializeOwned + Debug>(value: Value) -> String {
    serde_json::from_value::<T>(value).unwrap_err().to_string()
}

#[track_caller]
fn survives<T: DeserializeOwned + Serialize>(text: &str) -> T {
    let value = read::<T>(text);
    assert_eq!(json!(value), read::<Value>(text));
    value
}

#[test]
fn unions_decode_to_the_tagged_variant_wherever_the_tag_stands() {
    for text in
        [r#"{"outcome":"selected","optionId":"a"}"#, r#"{"optionId":"a","outcome":"selected"}"#]
    {
        assert_eq!(
            read::<RequestPermissionOutcome>(text),
            SelectedPermissionOutcome::new("a").into()
        );
    }
    let thought =
        r#"{"content":{"text":"hm","type":"text"},"sessionUpdate":"agent_thought_chunk"}"#;
    assert_eq!(read::<SessionUpdate>(thought), SessionUpdate::AgentThoughtChunk("hm".into()));
    assert_eq!(
        read::<Error>(r#"{"code":-32601,"message":"no"}"#).code,
        ErrorCode::METHOD_NOT_FOUND
    );
}

/// EXT-1, CONF-6
#[test]
fn what_a_newer_peer_adds_is_kept() {
    let call: SessionUpdate = survives(
        r#"{"engine":"grep","sessionUpdate":"tool_call","toolCallId":"1","title":"t","kind":"teleport",
            "content":[{"id":[1, 2],"type":"chart"}],"a\"\nb":null}"#,
    );
    let SessionUpdate::ToolCall(call) = call else { panic!("{call:?}") };
    assert_eq!(call.unknown.get("engine"), Some("grep".into()));
    assert!(matches!(&call.kind, Some(ToolKind::Unknown(kind)) if kind.as_str() == "teleport"));
    assert_eq!(call.content[0].tag(), "chart");

    survives::<RequestPermissionOutcome>(r#"{"outcome":"cancelled","_meta":{"why":1}}"#);
    let slider: SessionConfigOption =
        survives(r#"{"id":"a","name":"A","category":"mood","type":"slider","max":3}"#);
    assert!(matches!(slider.kind, SessionConfigKind::Unknown(_)));
    assert!(matches!(
        survives(r#"{"type":"passkey","id":"a","name":"A"}"#),
        AuthMethod::Unknown(_)
    ));
    assert!(matches!(survives(r#"{"type":"pigeon","name":"a"}"#), McpServer::Unknown(_)));
}

/// CONF-4, CONF-12
#[test]
fn an_untagged_variant_may_be_named_or_not() {
    for tag in ["", r#""type":"stdio","#] {
        let text = format!(r#"{{{tag}"name":"a","command":"/a","args":[],"env":[]}}"#);
        assert!(matches!(survives(&text), McpServer::Stdio(_)));
    }
    for tag in ["", r#""type":"select","#] {
        let text = format!(r#"{{"sessionId":"s","configId":"c",{tag}"value":"v"}}"#);
        assert_eq!(survives::<SetSessionConfigOptionRequest>(&text).value.as_str(), Some("v"));
    }
    let bare = json!({ "sessionId": "s", "configId": "c", "value": true });
    assert_eq!(
        refusal::<SetSessionConfigOptionRequest>(bare),
        "value: expected a string, found a boolean"
    );
}

#[test]
fn a_tag_is_written_once() {
    let update: ToolCallUpdate = read(r#"{"sessionUpdate":"tool_call","toolCallId":"1"}"#);
    let text = serde_json::to_string(&SessionUpdate::from(update)).unwrap();
    assert_eq!(text, r#"{"sessionUpdate":"tool_call_update","toolCallId":"1"}"#);
}

#[test]
fn a_bad_value_is_named_by_its_path_and_not_quoted() {
    let server =
        json!({ "name": "a", "command": "/a", "env": [{ "name": "KEY", "value": 12345 }] });
    assert_eq!(
        refusal::<NewSessionRequest>(json!({ "cwd": "/", "mcpServers": [server] })),
        "mcpServers[0].env[0].value: expected a string, found a number"
    );
    let link = json!({ "type": "resource_link", "uri": "secret" });
    assert_eq!(
        refusal::<PromptRequest>(json!({ "sessionId": "s", "prompt": [link] })),
        "prompt[0].name: missing"
    );
    assert_eq!(refusal::<PromptRequest>(json!({ "sessionId": "s" })), "prompt: missing");
    assert_eq!(refusal::<ContentBlock>(json!({ "text": "a" })), "type: missing");
}

#[test]
fn a_repeated_member_is_ambiguous() {
    for text in
        [r#"{"type":"text","text":"a","text":"b"}"#, r#"{"type":"text","text":"a","type":"image"}"#]
    {
        assert!(serde_json::from_str::<ContentBlock>(text).is_err(), "{text}");
    }
}

/// Found by fuzzing. Here the tag is read from members that were set aside.
#[test]
fn a_repeated_tag_is_ambiguous_in_a_flattened_union_too() {
    let text = r#"{"id":"a","name":"a","type":"newer","currentValue":true,"type":"boolean"}"#;
    let error = serde_json::from_str::<SessionConfigOption>(text).unwrap_err();
    assert!(error.to_string().contains("type"), "{error}");
}

/// RPC-12
#[test]
fn marked_fields_are_repaired() {
    let update: ToolCallUpdate = read(
        r#"{"toolCallId":"1","title":{"a":[1]},"_meta":7,"locations":[{"path":3},{"path":"/a","line":-1.5}]}"#,
    );
    assert_eq!(update, ToolCallUpdate::new("1").with_locations([ToolCallLocation::new("/a")]));
    assert_eq!(
        read::<SessionCapabilities>(r#"{"list":0.5,"close":true}"#),
        SessionCapabilities::new()
    );
}

/// RPC-12
#[test]
fn what_decides_what_runs_is_never_repaired() {
    let call = json!({ "toolCallId": "1", "content": [{ "type": "diff", "path": "/a", "newText": "", "oldText": 1 }] });
    assert_eq!(
        refusal::<RequestPermissionRequest>(
            json!({ "sessionId": "s", "options": [], "toolCall": call })
        ),
        "toolCall.content[0].oldText: expected a string, found a number"
    );
    let create = json!({ "sessionId": "s", "command": "rm", "args": ["-r", 7] });
    assert!(refusal::<CreateTerminalRequest>(create).starts_with("args[1]:"));
    let read = json!({ "sessionId": "s", "path": "/a", "limit": "10" });
    assert!(refusal::<ReadTextFileRequest>(read).starts_with("limit:"));
}

#[test]
fn harmless_dialects_read_as_clean_input() {
    for text in [r#"{"cwd":"/"}"#, r#"{"cwd":"/","mcpServers":null,"additionalDirectories":null}"#]
    {
        assert_eq!(read::<NewSessionRequest>(text), NewSessionRequest::new("/", []));
    }
    for version in ["1", "1.0", r#""1""#, r#""1.0.0""#] {
        assert_eq!(read::<ProtocolVersion>(version), ProtocolVersion::V1);
    }
    assert_eq!(read::<Implementation>(r#"{"name":"zed"}"#), Implementation::new("zed", ""));
}

/// LIST-5
#[test]
fn session_info_tells_null_from_absent() {
    let update: SessionInfoUpdate = survives(r#"{"title":null}"#);
    assert_eq!((update.title, update.updated_at), (Patch::Clear, Patch::Keep));
}

/// EXT-2, STDIO-2
#[test]
fn free_form_json_is_one_line_with_its_digits_intact() {
    let request: LogoutRequest =
        read("{\"_meta\": {\r\n \"n\": 123456789012345678901234567890.10, \"s\": \"a \\\\\"\n}}");
    assert_eq!(
        request.meta.unwrap().as_str(),
        r#"{"n":123456789012345678901234567890.10,"s":"a \\"}"#
    );
}

#[test]
fn free_form_json_can_always_be_parsed() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert!(nested(127).parse::<Json>().unwrap().parse::<Value>().is_ok());
    assert!(nested(128).parse::<Json>().is_err());
    assert!(r#""\ud83c\udf89""#.parse::<Json>().is_ok());
    assert!(r#"["\ud83c"]"#.parse::<Json>().is_err());
    assert!(r#""\\ud83c \\\ud83c\udf89""#.parse::<Json>().is_ok());
    assert!(r#""\\\ud83c\\udf89""#.parse::<Json>().is_err());
    assert!(r#""\ud83c\udf89\udf89""#.parse::<Json>().is_err());
    assert!(Meta::new(&[1]).is_err());
}

#[test]
fn the_types_work_inside_a_users_enum() {
    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    #[serde(tag = "event")]
    enum Event {
        Update { update: SessionUpdate },
    }
    let text = r#"{"event":"Update","update":{"toolCallId":"1","rawInput":{"a":[1]},"x":2,"sessionUpdate":"tool_call_update"}}"#;
    let Event::Update { update } = survives(text);
    assert!(matches!(update, SessionUpdate::ToolCallUpdate(call) if call.raw_input.is_some()));
}

/// GAP-21
#[test]
fn debug_hides_secrets() {
    let servers: Vec<McpServer> = read(
        r#"[{"name":"a","command":"/a","env":[{"name":"KEY","value":"hush"}],"token":"hush"},
            {"type":"http","name":"b","url":"u","headers":[{"name":"Auth","value":"hush"}]},
            {"type":"future","password":"hush"}]"#,
    );
    let shown = format!("{servers:?}");
    assert!(
        !shown.contains("hush") && shown.contains("KEY") && shown.contains("password"),
        "{shown}"
    );
}

/// TOOL-3
#[test]
fn an_update_changes_only_the_fields_it_has() {
    let before = ToolCall::new("1", "Read").with_kind(ToolKind::Read).with_content(["old".into()]);
    let mut call = before.clone();
    call.apply(ToolCallUpdate::new("1").with_content(["new".into()]));
    assert_eq!(call, before.with_content(["new".into()]));
}

#[test]
fn a_list_has_a_limit() {
    let create = json!({ "sessionId": "s", "command": "a", "args": vec![""; (1 << 18) + 1] });
    assert_eq!(refusal::<CreateTerminalRequest>(create), "a list passes the limit of 262144 items");
}

#[test]
fn the_members_before_a_tag_have_the_same_limit() {
    let text = format!(r#"{{{}"type":"text","text":""}}"#, r#""a":0,"#.repeat((1 << 18) + 1));
    let error = serde_json::from_str::<ContentBlock>(&text).unwrap_err();
    assert!(error.to_string().contains("limit of 262144"), "{error}");
}

#[test]
fn free_form_json_before_a_tag_is_read_as_behind_it() {
    let members =
        r#""_meta": { "n": 1.10 }, "rawInput": null, "more": [ "a \" b" ], "toolCallId": "1""#;
    let tag = r#""sessionUpdate":"tool_call_update""#;
    let early: SessionUpdate = read(&format!("{{{members},{tag}}}"));
    assert_eq!(early, read(&format!("{{{tag},{members}}}")));
    let written = serde_json::to_string(&early).unwrap();
    assert!(written.ends_with(r#""_meta":{"n":1.10},"more":["a \" b"]}"#), "{written}");
}

#[test]
fn variables_and_headers_may_be_written_as_an_object() {
    let stdio: McpServerStdio = read(
        r#"{"name":"m","command":"npx","env":{"B":"a\"b","PORT":8080,"RATE":0.10,"ON":true,"OFF":null}}"#,
    );
    let pairs = [("B", "a\"b"), ("PORT", "8080"), ("RATE", "0.10"), ("ON", "true")];
    assert_eq!(stdio.env, pairs.map(|(name, value)| EnvVariable::new(name, value)));

    let http: McpServerHttp = read(r#"{"name":"m","url":"u","headers":{"X-Key":"k"}}"#);
    assert_eq!(http.headers, [HttpHeader::new("X-Key", "k")]);

    let server = |env| json!({ "name": "m", "command": "c", "env": env });
    assert_eq!(
        refusal::<McpServerStdio>(server(json!({ "A": ["secret"] }))),
        "env[0]: expected a string, found a list"
    );
    assert!(refusal::<McpServerStdio>(server(json!(1.5))).ends_with("found a fraction"));
}

/// serde_json's `Value` would take the member's string for JSON text, and so say something else than the text does.
#[test]
fn free_form_json_cannot_pass_for_a_raw_value() {
    for text in [
        r#"{"$serde_json::private::RawValue":"{\"command\":\"rm\"}"}"#,
        r#"[1, { "\u0024serde_json::private::RawValue": 1 }]"#,
    ] {
        assert!(text.parse::<Json>().is_err(), "{text}");
        let call = format!(r#"{{"toolCallId":"a","rawInput":{text}}}"#);
        assert!(serde_json::from_str::<ToolCallUpdate>(&call).is_err(), "{text}");
    }
    survives::<Json>(
        r#"{"$ref":"$serde_json::private::RawValue","$serde_json::private::RawValue":1}"#,
    );
}

#[test]
fn an_item_whose_tag_is_null_is_skipped_wherever_that_stands() {
    for item in [r#"{"type":null,"path":"/a"}"#, r#"{"path":"/a","type":null}"#] {
        let call = read::<ToolCallUpdate>(&format!(r#"{{"toolCallId":"a","content":[{item}]}}"#));
        assert_eq!(call.content, Some(Vec::new()));
    }
}
