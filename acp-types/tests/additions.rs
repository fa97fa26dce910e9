//! What is newer than the baseline, and what is not stable.

use acp_types::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn read<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).unwrap()
}

fn written(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

fn refusal<T: DeserializeOwned + std::fmt::Debug>(text: &str) -> String {
    serde_json::from_str::<T>(text).unwrap_err().to_string()
}

#[track_caller]
fn survives<T: DeserializeOwned + Serialize>(text: &str) -> T {
    let value = read(text);
    assert_eq!(written(&value), text);
    value
}

/// ELICIT-8
#[test]
fn a_form_keeps_the_order_of_its_fields_and_what_it_does_not_know() {
    let request: CreateElicitationRequest = survives(concat!(
        r#"{"message":"m","mode":"form","requestedSchema":{"properties":{"z":{"type":"string"},"#,
        r#""a":{"type":"colour","depth":8},"m":{"type":"boolean"}},"type":"object"},"#,
        r#""sessionId":"s","toolCallId":"t","later":1}"#,
    ));
    let ElicitationMode::Form(form) = &request.mode else { panic!("{request:?}") };
    let fields = form.requested_schema.properties.iter().map(|(name, field)| (name, field.tag()));
    assert!(fields.eq([("z", "string"), ("a", "colour"), ("m", "boolean")]));
}

/// ELICIT-8
#[test]
fn a_scope_is_read_and_replaced_in_every_mode() {
    for mode in [
        r#""mode":"form","requestedSchema":{}"#,
        r#""mode":"url","elicitationId":"e","url":"https://example.com""#,
        r#""mode":"_voice""#,
    ] {
        let mut request: CreateElicitationRequest =
            read(&format!(r#"{{"sessionId":"s","toolCallId":"t",{mode},"message":"m","x":1}}"#));
        let ids =
            |it: &CreateElicitationRequest| (it.session_id(), it.tool_call_id(), it.request_id());
        assert_eq!(ids(&request), (Some("s".into()), Some("t".into()), None), "{mode}");

        request.set_scope(RequestId::from(7));
        let text = written(&request);
        assert_eq!(ids(&read(&text)), (None, None, Some(7.into())), "{text}");
        assert!(text.contains(r#""x":1"#) && !text.contains("toolCallId"), "{text}");

        request.set_scope(SessionId::from("other"));
        assert_eq!(ids(&request), (Some("other".into()), None, None), "{mode}");
        assert!(!written(&request).contains("requestId"));
    }
    let unscoped = r#"{"message":"m","mode":"form","requestedSchema":{}}"#;
    assert!(refusal::<CreateElicitationRequest>(unscoped).starts_with("sessionId: missing"));
}

/// ELICIT-6, ELICIT-8
#[test]
fn an_answer_is_read_by_name() {
    let answer: CreateElicitationResponse = read(
        r#"{"content":{"s":"a","i":3,"w":3.0,"n":0.5,"b":true,"l":["x"],"left":null},"action":"accept"}"#,
    );
    let value = |name| answer.value(name).unwrap();
    assert_eq!((value("s").as_str(), value("b").as_bool()), (Some("a"), Some(true)));
    assert_eq!(["i", "w", "n"].map(|name| value(name).as_i64()), [Some(3), Some(3), None]);
    assert_eq!(["i", "n"].map(|name| value(name).as_f64()), [Some(3.0), Some(0.5)]);
    assert_eq!(value("l").as_strings().unwrap(), ["x"]);
    assert_eq!(answer.value("left"), None);

    for action in ["decline", "cancel", "_later"] {
        let text = format!(r#"{{"action":"{action}","content":{{"s":"a"}}}}"#);
        let answer: CreateElicitationResponse = read(&text);
        assert_eq!(json!(answer), read::<Value>(&text));
        assert!(!answer.is_accepted() && answer.value("s").is_none());
    }
}

#[test]
fn a_bad_entry_of_a_map_is_named_by_its_position() {
    for (content, fault) in [
        (r#"{"a":1,"hush":{},"b":2}"#, "content[1]: expected a string, found an object"),
        (r#"{"hush":1,"hush":2}"#, "content[1]: given twice"),
        ("0.5", "content: expected an object, found a fraction"),
    ] {
        let text = format!(r#"{{"action":"accept","content":{content}}}"#);
        let refusal = refusal::<CreateElicitationResponse>(&text);
        assert!(refusal.starts_with(fault), "{refusal}");
    }
}

#[test]
fn labelled_choices_may_also_name_their_type() {
    let titled = r#"{"anyOf":[{"const":"a","title":"A"}],"type":"string"}"#;
    assert!(matches!(survives(titled), MultiSelectItems::Titled(_)));
    assert!(matches!(survives(r#"{"type":"string","enum":["a"]}"#), MultiSelectItems::String(_)));
    assert!(matches!(survives(r#"{"type":"number"}"#), MultiSelectItems::Unknown(_)));
}

#[test]
fn an_upsert_tells_null_from_absent() {
    let update: SubagentUpdate =
        survives(r#"{"sessionId":"c","additionalDirectories":[],"state":null,"_meta":null}"#);
    assert_eq!(update.additional_directories, Patch::Set(vec![]));
    assert_eq!(
        (update.state, update.meta, update.title),
        (Patch::Clear, Patch::Clear, Patch::Keep)
    );
}

#[test]
fn a_state_that_is_called_unknown_is_a_known_one() {
    assert!(matches!(survives(r#"{"state":"unknown"}"#), StateUpdate::Unknown(_)));
    assert!(matches!(survives(r#"{"state":"asleep"}"#), StateUpdate::Other(_)));
    let failed = IdleStateUpdate::new()
        .with_stop_reason(IdleStopReason::Error)
        .with_error(Error::new(ErrorCode::INTERNAL_ERROR, "no"));
    let text = r#"{"state":"idle","error":{"code":-32603,"message":"no"},"stopReason":"error"}"#;
    assert_eq!(survives::<StateUpdate>(text), failed.into());
}

/// RPC-12, SYS-3
#[test]
fn a_system_prompt_is_never_repaired() {
    let prompt = r#"{"mode":"append","content":[{"type":"text","text":"a","annotations":7}]}"#;
    let text = format!(r#"{{"sessionId":"s","cwd":"/","systemPrompt":{prompt}}}"#);
    for refusal in [
        refusal::<NewSessionRequest>,
        refusal::<LoadSessionRequest>,
        refusal::<ResumeSessionRequest>,
        refusal::<ForkSessionRequest>,
    ] {
        assert!(refusal(&text).starts_with("systemPrompt.content[0].annotations:"));
    }
}

/// GAP-21, AUTH-13
#[test]
fn debug_hides_a_logins_environment_and_who_the_user_is() {
    let method: AuthMethod =
        survives(r#"{"type":"terminal","id":"a","name":"A","env":{"KEY":"hush"}}"#);
    let account = AuthAccount::new("Pro").with_name("hush").with_email("hush");
    let shown = format!("{method:?} {:?}", account.with_organization("hush"));
    assert!(!shown.contains("hush") && shown.contains("Terminal") && shown.contains("Pro"));
}

#[test]
fn an_addition_that_is_not_used_is_not_written() {
    assert!(!written(&ClientCapabilities::new()).contains("auth"));
    let able = ClientCapabilities::new().with_auth(AuthCapabilities::new().with_terminal(true));
    assert!(written(&able).contains(r#""auth":{"terminal":true}"#));
}

#[test]
fn no_addition_makes_an_update_larger_than_a_chunk_does() {
    assert!(size_of::<SessionUpdate>() <= size_of::<ContentChunk>() + size_of::<usize>());
    assert!(size_of::<SessionReference>() < size_of::<Content>());
}

#[test]
fn other_members_never_repeat_a_name() {
    let mut chunk: ContentChunk = read(r#"{"content":{"type":"text","text":""},"a":1,"b":2}"#);
    chunk.unknown.merge(&read::<LogoutRequest>(r#"{"a":3,"content":4,"sessionUpdate":5}"#).unknown);
    chunk.unknown.insert("c", "x");
    chunk.unknown.insert("c", "y");
    assert_eq!(chunk.unknown.remove("b"), Some(Json::new(&2).unwrap()));
    assert_eq!(
        written(&SessionUpdate::AgentMessageChunk(chunk)),
        r#"{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":""},"a":3,"c":"y"}"#
    );
}

#[test]
fn steering_is_a_custom_method() {
    assert_eq!(SteeringRequest::METHOD, "_session/steering");
    assert_eq!(Method::from_name(SteeringRequest::METHOD), None);
    let answer: SteeringResponse =
        survives(r#"{"outcome":"promptRequired","reason":"noRunningTurn"}"#);
    assert_eq!(answer.outcome, SteeringOutcome::PromptRequired);
}

#[test]
fn an_mcp_response_has_one_outcome_and_null_is_a_result() {
    let outcome = |text| read::<MessageMcpResponse>(text).outcome;
    assert_eq!(survives::<MessageMcpResponse>(r#"{"result":null}"#).outcome, Ok(Json::default()));
    survives::<MessageMcpResponse>(r#"{"error":{"code":1,"message":"No"},"_meta":{"a":1}}"#);
    assert_eq!(outcome(r#"{"error":null,"result":"a","_meta":7,"other":1}"#), Ok("a".into()));
    assert!(refusal::<MessageMcpResponse>("{}").contains("neither"));
    assert!(refusal::<MessageMcpResponse>(r#"{"error":{"code":1}}"#).contains("message"));
}
