pub(super) use crate::support::*;

pub(super) const PERMISSION: &str = "session/request_permission";

pub(super) fn remote() -> Peer {
    Peer::remote(Principal::owner())
}

/// The client asks for version 2, and the agent answers with `hello`. Also returns what the client gets.
pub(super) async fn greeted(pair: Pair, hello: Value) -> (Pair, Value) {
    let Pair(mut client, mut agent) = pair;
    let asked = client.call("initialize", json!({ "protocolVersion": 2 }));
    let (answered, _) = join(asked, answer(&mut agent, "initialize", hello)).await;
    (Pair(client, agent), answered)
}

pub(super) fn hello(capabilities: Value) -> Value {
    let info = json!({ "name": "agent", "version": "1" });
    json!({ "protocolVersion": 2, "info": info, "capabilities": capabilities })
}

pub(super) async fn connected(sim: &Sim, proxy: &Proxy) -> Pair {
    greeted(Pair::new(sim, proxy, remote()), hello(json!({ "session": {} }))).await.0
}

impl Pair {
    pub(super) async fn open(mut self, session: &str) -> Self {
        let created = answer(&mut self.1, "session/new", json!({ "sessionId": session }));
        join(self.0.call("session/new", json!({})), created).await;
        self
    }

    /// Has a prompt in `s` accepted.
    pub(super) async fn prompted(mut self) -> Self {
        let prompt = self.0.prompt(&json!("s"), "go").await;
        answer(&mut self.1, "session/prompt", json!({ "messageId": "m" })).await;
        self.0.response(prompt).await;
        self
    }

    /// Sends the client an update, and waits until it has that.
    pub(super) async fn told(mut self, session: &str, update: Value) -> Self {
        tell(&mut self.1, session, update).await;
        self.0.expect("session/update").await;
        self
    }
}

/// With the session `s` open.
pub(super) async fn opened(sim: &Sim, proxy: &Proxy) -> Pair {
    connected(sim, proxy).await.open("s").await
}

/// With a turn running in `s`, and no request open.
pub(super) async fn working(sim: &Sim, proxy: &Proxy) -> Pair {
    opened(sim, proxy).await.prompted().await.told("s", state("running")).await
}

/// A second client, which has asked to resume `s`. Also returns that request's id.
pub(super) async fn resuming(sim: &Sim, proxy: &Proxy) -> (Pair, i64) {
    let mut pair = connected(sim, proxy).await;
    let params = json!({ "sessionId": "s", "replayFrom": { "type": "start" } });
    let resume = pair.0.request("session/resume", params).await;
    (pair, resume)
}

pub(super) fn state(state: &str) -> Value {
    json!({ "sessionUpdate": "state_update", "state": state })
}

pub(super) async fn tell(agent: &mut ScriptedPeer, session: &str, update: Value) {
    agent.notify("session/update", json!({ "sessionId": session, "update": update })).await;
}

pub(super) async fn idle_after(sim: &Sim, seconds: u64, agent: &mut ScriptedPeer) {
    pass(sim, seconds).await;
    tell(agent, "s", state("idle")).await;
}

/// The second in which `peer` gets `method`.
pub(super) async fn time_of(sim: &Sim, peer: &mut ScriptedPeer, method: &str) -> u64 {
    peer.expect(method).await;
    sim.now().as_secs()
}

/// The second in which the connection of `peer` ends.
pub(super) async fn time_of_end(sim: &Sim, peer: &mut ScriptedPeer) -> u64 {
    while peer.next().await.is_some() {}
    sim.now().as_secs()
}

/// The next frame's method and session.
pub(super) async fn next_call(peer: &mut ScriptedPeer) -> Value {
    let frame = peer.next().await.unwrap();
    json!([frame["method"], frame["params"]["sessionId"]])
}
