//! The client with an agent of version 2.

mod fallback;
mod pair;
mod prompts;
mod sessions;
mod updates;

use crate::support::*;

fn hello() -> Value {
    let capabilities = json!({ "session": { "mcp": { "stdio": {} } } });
    let login = json!({ "type": "agent", "methodId": "key", "name": "Key" });
    json!({ "protocolVersion": 2, "info": { "name": "a", "version": "1" }, "capabilities": capabilities, "authMethods": [login] })
}

/// A session called `s`.
async fn open(sim: &Sim, client: Client) -> (Connection, Session, ScriptedPeer) {
    let (connection, mut agent) = greet(sim, client.protocol_v2(), hello()).await;
    let session = start(&connection, &mut agent, json!({ "sessionId": "s" })).await;
    (connection, session, agent)
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

async fn update(agent: &mut ScriptedPeer, kind: &str, members: Value) {
    report(agent, "s", with(json!({ "sessionUpdate": kind }), members)).await;
}

async fn say(agent: &mut ScriptedPeer, words: &str) {
    update(agent, "agent_message_chunk", json!({ "messageId": "m", "content": text(words) })).await;
}

async fn echo(agent: &mut ScriptedPeer, id: &str, words: &str) {
    update(agent, "user_message", json!({ "messageId": id, "content": [text(words)] })).await;
}

async fn run(agent: &mut ScriptedPeer) {
    update(agent, "state_update", json!({ "state": "running" })).await;
}

async fn stop(agent: &mut ScriptedPeer, reason: &str) {
    update(agent, "state_update", json!({ "state": "idle", "stopReason": reason })).await;
}

/// Starts a turn in the usual way.
async fn accept(agent: &mut ScriptedPeer, id: &str) {
    let prompt = answer(agent, "session/prompt", json!({ "messageId": id })).await;
    update(agent, "user_message", json!({ "messageId": id, "content": prompt["prompt"] })).await;
    run(agent).await;
}

async fn next_few<const N: usize>(session: &mut Session) -> [String; N] {
    let mut events = [const { String::new() }; N];
    for event in &mut events {
        *event = next(session).await;
    }
    events
}
