pub(crate) use std::time::Duration;

pub(crate) use acp_core::agent::{Peer, Principal};
pub(crate) use acp_core::proxy::Proxy;
pub(crate) use acp_core::transport::{Transport, in_memory};
pub(crate) use acp_core::{Limits, Runtime};
pub(crate) use acp_testkit::{ScriptedPeer, Sim, Value, json};
pub(crate) use futures_util::future::join;

pub(crate) use crate::simulate::simulate;

/// A client and its agent.
pub(crate) struct Pair(pub(crate) ScriptedPeer, pub(crate) ScriptedPeer);

impl Pair {
    pub(crate) fn new(sim: &Sim, proxy: &Proxy, peer: Peer) -> Self {
        let ((client, front), (back, agent)) = (in_memory(), in_memory());
        let (proxy, runtime) = (proxy.clone(), sim.clone());
        sim.spawn(Box::pin(async move { drop(proxy.relay(front, back, runtime, peer).await) }));
        Self::at(client, agent)
    }

    /// A proxy relays params unread, so these peers send the least that will do and accept anything.
    pub(crate) fn at(client: impl Transport, agent: impl Transport) -> Self {
        let mut pair = Self(ScriptedPeer::new(client), ScriptedPeer::new(agent));
        pair.0.set_schema(None);
        pair.1.set_schema(None);
        pair
    }

    pub(crate) async fn initialized(sim: &Sim, proxy: &Proxy, peer: Peer) -> Self {
        let Self(mut client, mut agent) = Self::new(sim, proxy, peer);
        let hello = json!({ "protocolVersion": 1, "agentCapabilities": { "loadSession": true } });
        join(client.call("initialize", json!({})), answer(&mut agent, "initialize", hello)).await;
        Self(client, agent)
    }

    /// With the session `s` in a turn that has asked for permission. Also returns the prompt and the
    /// question.
    pub(crate) async fn asking(sim: &Sim, proxy: &Proxy) -> (Self, Value, Value) {
        let Self(mut client, mut agent) = Self::new(sim, proxy, Peer::local());
        join(
            client.call("session/new", json!({})),
            answer(&mut agent, "session/new", json!({ "sessionId": "s" })),
        )
        .await;
        client.prompt(&json!("s"), "go").await;
        let prompt = agent.expect("session/prompt").await;
        agent.request("session/request_permission", json!({ "sessionId": "s" })).await;
        let question = client.expect("session/request_permission").await;
        (Self(client, agent), prompt, question)
    }
}

/// A proxy that keeps turns for a minute.
pub(crate) fn keeping() -> Proxy {
    let mut limits = Limits::default();
    limits.keep_turns = Duration::from_secs(60);
    Proxy::new().limits(limits)
}

/// Answers the next request of `method`, and returns its params.
pub(crate) async fn answer(agent: &mut ScriptedPeer, method: &str, result: Value) -> Value {
    let request = agent.expect(method).await;
    agent.respond(&request, result).await;
    request["params"].clone()
}

pub(crate) async fn say(agent: &mut ScriptedPeer, text: &str) {
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
    agent.notify("session/update", json!({ "sessionId": "s", "update": update })).await;
}

pub(crate) async fn pass(sim: &Sim, seconds: u64) {
    sim.sleep(Duration::from_secs(seconds)).await;
}
