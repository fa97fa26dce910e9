pub(crate) use std::sync::{Arc, Mutex};
pub(crate) use std::time::Duration;

pub(crate) use acp_core::client::*;
pub(crate) use acp_core::transport::in_memory;
pub(crate) use acp_core::{ErrorKind, Limits, Result, Runtime, async_trait, types};
pub(crate) use acp_testkit::{ScriptedPeer, Sim, Value, json};
pub(crate) use futures_util::future::join;

pub(crate) use crate::simulate::simulate;

pub(crate) fn client() -> Client {
    Client::new("client", "1")
}

/// A client with little room for unread events.
pub(crate) fn tight() -> Client {
    let mut limits = Limits::default();
    (limits.unread_bytes_soft, limits.unread_bytes_hard) = (4096, 1 << 16);
    client().limits(limits)
}

/// The capabilities of an agent that serves every way to open and to leave a session.
pub(crate) fn everything() -> Value {
    json!({ "loadSession": true, "sessionCapabilities": { "resume": {}, "close": {}, "delete": {} } })
}

/// Answers the next request of `method`, and returns its params.
pub(crate) async fn answer(agent: &mut ScriptedPeer, method: &str, result: Value) -> Value {
    let request = agent.expect(method).await;
    agent.respond(&request, result).await;
    request["params"].clone()
}

pub(crate) async fn connect(
    sim: &Sim,
    client: Client,
    capabilities: Value,
) -> (Connection, ScriptedPeer) {
    let hello = json!({ "protocolVersion": 1, "agentCapabilities": capabilities, "authMethods": [{ "id": "key", "name": "Key" }] });
    greet(sim, client, hello).await
}

/// Connects to an agent whose answer to `initialize` is `hello`.
pub(crate) async fn greet(sim: &Sim, client: Client, hello: Value) -> (Connection, ScriptedPeer) {
    let (ours, theirs) = in_memory();
    let mut agent = ScriptedPeer::new(theirs);
    let (connection, _) =
        join(client.connect(ours, sim.clone()), answer(&mut agent, "initialize", hello)).await;
    (connection.unwrap(), agent)
}

/// Starts a session in `/project`, for which the agent answers with `created`.
pub(crate) async fn start(
    connection: &Connection,
    agent: &mut ScriptedPeer,
    created: Value,
) -> Session {
    join(connection.new_session("/project"), answer(agent, "session/new", created)).await.0.unwrap()
}

/// A session called `s`, with an agent that can close it.
pub(crate) async fn open(sim: &Sim, client: Client) -> (Connection, Session, ScriptedPeer) {
    let (connection, mut agent) =
        connect(sim, client, json!({ "sessionCapabilities": { "close": {} } })).await;
    let session = start(&connection, &mut agent, json!({ "sessionId": "s" })).await;
    (connection, session, agent)
}

pub(crate) async fn say(agent: &mut ScriptedPeer, text: &str) {
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
    report(agent, "s", update).await;
}

pub(crate) async fn report(agent: &mut ScriptedPeer, session: &str, update: Value) {
    agent.notify("session/update", json!({ "sessionId": session, "update": update })).await;
}

/// `object` with the members of `more`.
pub(crate) fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// Asks for a name of at least two characters, within `scope`.
pub(crate) async fn send_form(agent: &mut ScriptedPeer, scope: Value) -> i64 {
    let name = json!({ "type": "string", "minLength": 2 });
    let schema = json!({ "properties": { "name": name }, "required": ["name"] });
    let form = json!({ "mode": "form", "message": "Who?", "requestedSchema": schema });
    agent.request("elicitation/create", with(form, scope)).await
}

/// Sends the user to a URL, under the id `e`.
pub(crate) async fn send_url(agent: &mut ScriptedPeer, scope: Value) -> i64 {
    let url = json!({ "mode": "url", "message": "", "elicitationId": "e", "url": "app:login" });
    agent.request("elicitation/create", with(url, scope)).await
}

pub(crate) fn elicitation(activity: Option<Activity>) -> Elicitation {
    match activity {
        Some(Activity::Elicitation(request)) => request,
        other => panic!("{other:?}"),
    }
}

pub(crate) async fn result_of(agent: &mut ScriptedPeer, request: i64) -> Value {
    agent.response(request).await["result"].clone()
}

/// Asks for permission, with options whose ids are `0`, `1` and so on.
pub(crate) async fn ask(agent: &mut ScriptedPeer, kinds: &[&str]) -> i64 {
    let options: Vec<_> = kinds
        .iter()
        .zip(0..)
        .map(|(kind, id)| json!({ "optionId": format!("{id}"), "name": kind, "kind": kind }))
        .collect();
    agent
        .request(
            "session/request_permission",
            json!({ "sessionId": "s", "toolCall": { "toolCallId": "t" }, "options": options }),
        )
        .await
}

pub(crate) async fn question(session: &mut Session) -> PermissionRequest {
    match session.next().await {
        Some(Event::Permission(request)) => request,
        other => panic!("{other:?}"),
    }
}

/// The next event in a few words.
pub(crate) async fn next(session: &mut Session) -> String {
    match session.next().await {
        Some(Event::Update {
            update: types::SessionUpdate::AgentMessageChunk(chunk),
            origin,
            ..
        }) => {
            format!("{origin:?} {}", chunk.content.as_text().unwrap())
        }
        Some(Event::Update { update, .. }) => update.tag().into(),
        Some(Event::Permission(_)) => "permission".into(),
        Some(Event::TurnEnded(Ok(response))) => response.stop_reason.to_string(),
        Some(Event::TurnEnded(Err(error))) => format!("{:?}", error.kind()),
        None => "none".into(),
    }
}

pub(crate) async fn pass(sim: &Sim, seconds: u64) {
    sim.sleep(Duration::from_secs(seconds)).await;
}
