//! The proxy, between a scripted client and a scripted agent.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use acp_core::agent::{Peer, Principal};
use acp_core::proxy::{Proxy, Side};
use acp_core::rpc::Message;
use acp_core::transport::{InMemory, Inbound, Sink, Stream};
use acp_core::{BoxFuture, Error};
use futures_util::{FutureExt, SinkExt, StreamExt};

use crate::support::*;

/// A client and its agent.
struct Pair(ScriptedPeer, ScriptedPeer);

impl Pair {
    fn new(sim: &Sim, proxy: &Proxy, peer: Peer) -> Self {
        let ((client, front), (back, agent)) = (in_memory(), in_memory());
        let (proxy, runtime) = (proxy.clone(), sim.clone());
        sim.spawn(Box::pin(async move { drop(proxy.relay(front, back, runtime, peer).await) }));
        Self(ScriptedPeer::new(client), ScriptedPeer::new(agent))
    }

    async fn initialized(sim: &Sim, proxy: &Proxy, peer: Peer) -> Self {
        let Self(mut client, mut agent) = Self::new(sim, proxy, peer);
        let hello = json!({ "protocolVersion": 1, "agentCapabilities": { "loadSession": true } });
        join(client.call("initialize", json!({})), answer(&mut agent, "initialize", hello)).await;
        Self(client, agent)
    }

    /// With the session `s` in a turn that has asked for permission. Also returns the prompt and the
    /// question.
    async fn asking(sim: &Sim, proxy: &Proxy) -> (Self, Value, Value) {
        let Self(mut client, mut agent) = Self::new(sim, proxy, Peer::local());
        join(
            client.call("session/new", json!({})),
            answer(&mut agent, "session/new", json!({ "sessionId": "s" })),
        )
        .await;
        client.prompt(&json!("s"), "go").await;
        let prompt = agent.expect("session/prompt").await;
        ask(&mut agent, &["allow_once"]).await;
        let question = client.expect("session/request_permission").await;
        (Self(client, agent), prompt, question)
    }
}

/// A transport like a child process's, whose agent exits a little later than `Limits::settle`.
struct SlowToExit {
    pipe: InMemory,
    sim: Sim,
    exit: Option<BoxFuture<'static, ()>>,
    has_exited: Arc<AtomicBool>,
}

impl SlowToExit {
    fn new(sim: &Sim, pipe: InMemory) -> (Self, Arc<AtomicBool>) {
        let has_exited = Arc::<AtomicBool>::default();
        (Self { pipe, sim: sim.clone(), exit: None, has_exited: has_exited.clone() }, has_exited)
    }
}

impl Stream for SlowToExit {
    type Item = io::Result<Inbound>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.pipe.poll_next_unpin(cx)
    }
}

impl Sink<String> for SlowToExit {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pipe.poll_ready_unpin(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        self.pipe.start_send_unpin(frame)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pipe.poll_flush_unpin(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (this, time) = (self.get_mut(), Limits::default().settle + Duration::from_secs(3));
        ready!(this.exit.get_or_insert_with(|| this.sim.sleep(time)).poll_unpin(cx));
        this.has_exited.store(true, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

#[test]
fn frames_pass_as_they_are_on_one_line_and_bad_ones_do_not() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = Pair::new(&sim, &Proxy::new(), Peer::local());
        client.send_text("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"a\nb\"}").await;
        assert_eq!(client.next().await.unwrap()["error"]["code"], -32700);
        client
            .send_text("{\"id\":1,\n\"jsonrpc\":\"2.0\",\"method\":\"new/one\",\"params\":[1.10]}")
            .await;
        let request = agent.next().await.unwrap();
        assert_eq!(
            agent.transcript().to_string(),
            "<- {\"id\":1, \"jsonrpc\":\"2.0\",\"method\":\"new/one\",\"params\":[1.10]}\n"
        );
        agent.send_text("a banner").await;
        agent.respond(&request, json!(7)).await;
        assert_eq!(client.next().await.unwrap()["result"], 7);
    });
}

#[test]
fn an_inspector_can_refuse_a_request() {
    simulate(async |sim| {
        let proxy = Proxy::new().inspect(|side, message| match message {
            Message::Request { .. } if side == Side::Agent => Err(Error::other("no callbacks")),
            _ => Ok(()),
        });
        let Pair(_client, mut agent) = Pair::new(&sim, &proxy, Peer::local());
        assert_eq!(
            agent.call("terminal/create", json!({})).await["error"]["message"],
            "no callbacks"
        );
    });
}

#[test]
fn a_takeover_settles_the_old_turn_first_and_its_late_approval_goes_nowhere() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), prompt, question) = Pair::asking(&sim, &proxy).await;
        let Pair(mut new, mut new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        new.request("session/load", json!({ "sessionId": "s" })).await;
        old_agent.expect("session/cancel").await;
        old.respond(&question, json!({ "outcome": { "outcome": "selected", "optionId": "0" } }))
            .await;
        let settle = async {
            pass(&sim, 3).await;
            old_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        };
        let forwarded_at = async {
            (answer(&mut new_agent, "session/load", json!({})).await, sim.now().as_secs()).1
        };
        assert_eq!(join(settle, forwarded_at).await.1, 3);

        let late = old.prompt(&json!("s"), "mine").await;
        assert_eq!(old.response(late).await["error"]["code"], -32002);
        drop(old);
        while old_agent.next().await.is_some() {}
        assert!(!old_agent.transcript().to_string().contains("selected"));
    });
}

#[test]
fn a_claim_that_fails_gives_the_session_back_and_another_principals_takes_nothing() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        for peer in [Peer::remote(Principal::new("other")), Peer::local()] {
            let Pair(mut new, mut new_agent) = Pair::initialized(&sim, &proxy, peer.clone()).await;
            let load = new.request("session/load", json!({ "sessionId": "s" })).await;
            if !peer.is_remote() {
                old_agent.expect("session/cancel").await;
                old_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
            }
            new_agent.expect("session/load").await;
            new_agent
                .send(json!({ "id": load, "error": { "code": -32002, "message": "unknown" } }))
                .await;
            new.response(load).await;
        }
        pass(&sim, 0).await;
        old.prompt(&json!("s"), "mine").await;
        old_agent.expect("session/prompt").await;
        assert_eq!(sim.now(), Duration::ZERO);
    });
}

#[test]
fn a_disconnect_cancels_and_an_agent_that_does_not_stop_is_ended() {
    simulate(async |sim| {
        let (Pair(client, mut agent), ..) = Pair::asking(&sim, &Proxy::new()).await;
        drop(client);
        agent.expect("session/cancel").await;
        assert_eq!(agent.next().await.unwrap()["result"]["outcome"]["outcome"], "cancelled");
        assert_eq!((agent.next().await, sim.now().as_secs()), (None, 10));
    });
}

#[test]
fn the_turn_of_a_remote_client_that_has_left_gets_the_whole_settling_time() {
    simulate(async |sim| {
        let peer = Peer::remote(Principal::owner());
        let Pair(mut client, mut agent) = Pair::initialized(&sim, &Proxy::new(), peer).await;
        client.prompt(&json!("s"), "go").await;
        agent.expect("session/prompt").await;
        drop(client);
        agent.expect("session/cancel").await;
        assert_eq!((agent.next().await, sim.now()), (None, Limits::default().peer_settle()));
    });
}

#[test]
fn neither_a_proxy_nor_a_client_cuts_an_agents_exit_short() {
    simulate(async |sim| {
        let ((_, front), (back, _agent)) = (in_memory(), in_memory());
        let (back, has_exited) = SlowToExit::new(&sim, back);
        Proxy::new().relay(front, back, sim.clone(), Peer::local()).await.unwrap();
        assert!(has_exited.load(Ordering::Relaxed));

        let (ours, theirs) = in_memory();
        let ((ours, has_exited), mut agent) =
            (SlowToExit::new(&sim, ours), ScriptedPeer::new(theirs));
        let hello = answer(&mut agent, "initialize", json!({ "protocolVersion": 1 }));
        join(client().connect(ours, sim.clone()), hello).await.0.unwrap().close().await;
        assert!(has_exited.load(Ordering::Relaxed));
    });
}

#[test]
fn a_remote_client_must_send_initialize_soon_but_the_agent_may_be_slow_to_answer() {
    simulate(async |sim| {
        let (proxy, peer) = (Proxy::new(), Peer::remote(Principal::owner()));
        let Pair(mut silent, _agent) = Pair::new(&sim, &proxy, peer.clone());
        assert_eq!((silent.next().await, sim.now()), (None, Limits::default().handshake));

        let Pair(mut client, mut agent) = Pair::new(&sim, &proxy, peer);
        let hello = client.request("initialize", json!({})).await;
        pass(&sim, 80).await;
        answer(&mut agent, "initialize", json!({ "protocolVersion": 1 })).await;
        assert_eq!(client.response(hello).await["result"]["protocolVersion"], 1);
    });
}

#[test]
fn an_agents_log_line_answers_nothing() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) =
            Pair::initialized(&sim, &Proxy::new(), Peer::local()).await;
        let request = client.request("_slow", json!({})).await;
        let id = agent.expect("_slow").await["id"].clone();
        agent.send_text(json!({ "id": id, "error": "retrying" }).to_string()).await;
        agent.send(json!({ "id": id, "result": 7 })).await;
        assert_eq!(client.response(request).await["result"], 7);
    });
}

#[test]
fn an_agent_that_dies_fails_its_pending_requests() {
    simulate(async |sim| {
        let (Pair(mut client, agent), prompt, _) = Pair::asking(&sim, &Proxy::new()).await;
        drop(agent);
        assert_eq!(client.response(prompt["id"].as_i64().unwrap()).await["error"]["code"], -32603);
        assert_eq!(client.next().await, None);
    });
}

#[test]
fn a_client_that_does_not_read_holds_the_agent_back_and_can_still_cancel() {
    simulate(async |sim| {
        let (Pair(mut client, mut agent), ..) = Pair::asking(&sim, &Proxy::new()).await;
        let flood = Box::pin(async {
            for _ in 0..100 {
                say(&mut agent, &"x".repeat(1 << 14)).await;
            }
            panic!("nothing held it back");
        });
        drop(futures_util::future::select(flood, sim.sleep(Duration::from_secs(1))).await);
        client.notify("session/cancel", json!({ "sessionId": "s" })).await;
        agent.expect("session/cancel").await;
    });
}

#[test]
fn a_takeover_does_not_wait_for_an_old_client_that_has_stalled() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(_stalled, mut old_agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        let read = old_agent.request("fs/read_text_file", json!({ "sessionId": "s" })).await;
        say(&mut old_agent, &"x".repeat(1 << 20)).await;
        let Pair(mut new, mut new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;

        // This one is not served, and so takes nothing.
        join(
            new.call("session/resume", json!({ "sessionId": "s" })),
            answer(&mut new_agent, "session/resume", json!({})),
        )
        .await;
        new.request("session/load", json!({ "sessionId": "s" })).await;
        assert_eq!(old_agent.response(read).await["error"]["code"], -32800);
        assert_eq!(
            old_agent.call("fs/write_text_file", json!({ "sessionId": "s" })).await["error"]["code"],
            -32800
        );
        old_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        new_agent.expect("session/load").await;
        assert_eq!(sim.now(), Duration::ZERO);
    });
}
