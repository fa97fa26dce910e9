use std::sync::{Arc, Mutex};

pub(super) use acp_core::proxy::{Layer, Side};
pub(super) use acp_core::types::{
    PromptRequest, PromptResponse, RequestPermissionRequest, RequestPermissionResponse,
    SelectedPermissionOutcome, SessionNotification, StopReason,
};
pub(super) use acp_core::{Error, Result};

pub(super) use crate::support::*;

pub(super) const PERMISSION: &str = "session/request_permission";
/// For a layer that never returns.
pub(super) const FOR_EVER: u64 = 1_000_000;

/// What layers have done.
#[derive(Clone, Debug, Default)]
pub(super) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(super) fn push(&self, entry: impl Into<String>) {
        self.0.lock().unwrap().push(entry.into());
    }

    pub(super) fn entries(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Holds each request of the type `R` for `before` seconds, and its answer for `after`.
pub(super) fn slow<R: acp_core::types::Request>(sim: &Sim, before: u64, after: u64) -> Layer {
    let sim = sim.clone();
    Layer::new().on_request(move |request: R, next| {
        let sim = sim.clone();
        async move {
            pass(&sim, before).await;
            let answer = next.run(request).await;
            pass(&sim, after).await;
            answer
        }
    })
}

/// Holds each update of the session `s`.
pub(super) fn slow_updates(sim: &Sim, seconds: u64) -> Layer {
    let sim = sim.clone();
    Layer::new().on_notification(move |update: SessionNotification, _| {
        let sim = sim.clone();
        async move {
            if update.session_id.as_str() == "s" {
                pass(&sim, seconds).await;
            }
            Ok(Some(update))
        }
    })
}

pub(super) fn allow_all() -> Layer {
    Layer::new().on_request(async |_: RequestPermissionRequest, _| {
        Ok(RequestPermissionResponse::new(SelectedPermissionOutcome::new("yes")))
    })
}

/// With the session `s` open.
pub(super) async fn opened(sim: &Sim, proxy: &Proxy) -> Pair {
    let Pair(mut client, mut agent) = Pair::initialized(sim, proxy, Peer::local()).await;
    let created = answer(&mut agent, "session/new", json!({ "sessionId": "s" }));
    join(client.call("session/new", json!({ "cwd": "/", "mcpServers": [] })), created).await;
    Pair(client, agent)
}

pub(super) async fn through(sim: &Sim, layer: Layer) -> Pair {
    opened(sim, &Proxy::new().layer(layer)).await
}

/// Starts a turn in `s`. Returns the prompt's id, and the prompt as the agent has it.
pub(super) async fn prompted(client: &mut ScriptedPeer, agent: &mut ScriptedPeer) -> (i64, Value) {
    (client.prompt(&json!("s"), "go").await, agent.expect("session/prompt").await)
}

pub(super) fn question() -> Value {
    json!({ "sessionId": "s", "toolCall": { "toolCallId": "t" }, "options": [] })
}

pub(super) fn in_s() -> Value {
    json!({ "sessionId": "s" })
}

pub(super) fn stop(reason: &str) -> Value {
    json!({ "stopReason": reason })
}

/// The next frame's method, or else its result, or else its error's message.
pub(super) async fn next(peer: &mut ScriptedPeer) -> Value {
    let frame = peer.next().await.expect("the connection has ended");
    ["/method", "/result", "/error/message"]
        .iter()
        .find_map(|it| frame.pointer(it))
        .unwrap()
        .clone()
}

/// Checks that nothing is on its way to `receiver` in `s`: a message sent now is the next that it gets.
pub(super) async fn assert_nothing_sent(sender: &mut ScriptedPeer, receiver: &mut ScriptedPeer) {
    sender.notify("_last", in_s()).await;
    assert_eq!(next(receiver).await, "_last");
}
