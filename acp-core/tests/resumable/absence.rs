//! What an agent, a gateway and a client do while the link is down.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use acp_core::agent::{AgentServer, Peer, Principal, Turn};
use acp_core::client::{Activity, Client, Connection, Event, Session};
use acp_core::proxy::Proxy;
use acp_core::store::MemoryStore;
use acp_core::transport::{LinkState, in_memory};
use acp_core::types::{CancelNotification, StopReason};
use acp_core::{Limits, Result, Runtime};
use acp_testkit::{ScriptedPeer, Sim, json};

use crate::network::Network;

/// An agent, perhaps behind a gateway, and the network on the way to it.
struct Remote {
    sim: Sim,
    network: Network,
    /// When its turn last did something.
    last_tick: Arc<AtomicU64>,
    limits: Limits,
    has_gateway: bool,
}

fn both_ways(keep_seconds: u64, test: impl AsyncFn(Remote)) {
    for (seed, has_gateway) in (0..6).zip([false, true].into_iter().cycle()) {
        let (sim, mut limits) = (Sim::new(seed), Limits::default());
        limits.keep_turns = Duration::from_secs(keep_seconds);
        let (network, last_tick) = (Network::default(), Arc::default());
        sim.run(test(Remote { sim: sim.clone(), network, last_tick, limits, has_gateway }));
    }
}

impl Remote {
    fn serve(&self) -> impl acp_core::transport::Transport {
        let (sim, last_tick) = (self.sim.clone(), self.last_tick.clone());
        let prompt = move |turn| take_turn(turn, sim.clone(), last_tick.clone());
        let agent = AgentServer::new("agent", "1", prompt).store(MemoryStore::new());
        let (agent, sim) = (Arc::new(agent.limits(self.limits.clone())), self.sim.clone());
        let ([client, server], peer) =
            (self.network.connect(&sim, &self.limits), Peer::remote(Principal::owner()));
        if self.has_gateway {
            let ((back, front), proxy) = (in_memory(), Proxy::new().limits(self.limits.clone()));
            let serving = agent.serve(front, sim.clone(), Peer::local());
            self.sim.spawn(Box::pin(async { drop(serving.await) }));
            self.sim
                .spawn(Box::pin(async move { drop(proxy.relay(server, back, sim, peer).await) }));
        } else {
            self.sim.spawn(Box::pin(async { drop(agent.serve(server, sim, peer).await) }));
        }
        client
    }

    async fn start(&self, prompt: &str) -> (Connection, Session) {
        let client =
            Client::new("test", "1").connect(self.serve(), self.sim.clone()).await.unwrap();
        let mut session = client.new_session("/project").await.unwrap();
        session.prompt(prompt).await.unwrap();
        assert_eq!(session.next().await.unwrap().text(), Some("working"));
        (client, session)
    }

    async fn go_down_for(&self, seconds: u64) {
        self.network.set_down(true);
        self.sim.sleep(Duration::from_secs(seconds)).await;
        self.network.set_down(false);
    }
}

async fn take_turn(turn: Turn, sim: Sim, last_tick: Arc<AtomicU64>) -> Result<StopReason> {
    turn.say("working").await?;
    match turn.texts().next() {
        Some("read") => turn.say(turn.files().read("a").await?).await?,
        Some("flood") => {
            // A clean-up that must wait for the client would keep the turn from settling.
            turn.defer(async |turn| turn.say("stopped").await);
            while turn.say("x".repeat(100_000)).await.is_ok() {}
            pending().await
        }
        Some("tick") => tick(sim, last_tick).await?,
        Some("background") => turn.session().background(|_| tick(sim, last_tick))?,
        _ => {}
    }
    Ok(StopReason::EndTurn)
}

async fn tick(sim: Sim, last_tick: Arc<AtomicU64>) -> Result<()> {
    for _ in 0..100 {
        sim.sleep(Duration::from_millis(999)).await;
        last_tick.store(sim.now().as_secs(), Ordering::Relaxed);
    }
    Ok(())
}

async fn ending(session: &mut Session) -> Result<StopReason> {
    loop {
        if let Event::TurnEnded(end) = session.next().await.unwrap() {
            return end.map(|response| response.stop_reason);
        }
    }
}

#[test]
fn a_short_drop_costs_nothing_and_the_embedder_is_told() {
    both_ways(0, async |remote| {
        let (client, mut session) = remote.start("tick").await;
        let mut listener = client.listen().unwrap();
        remote.network.set_down(true);
        let news = listener.next_activity().await;
        assert!(matches!(news, Some(Activity::Link(LinkState::Away { .. }))) && client.is_away());
        remote.go_down_for(9).await;
        assert!(matches!(listener.next_activity().await, Some(Activity::Link(LinkState::Back))));
        assert_eq!(ending(&mut session).await, Ok(StopReason::EndTurn));
    });
}

#[test]
fn work_stops_with_the_lease_or_the_time_to_keep_it_and_the_session_stays() {
    for (keep, last_tick) in [(0, 14), (3, 14), (60, 59)] {
        both_ways(keep, async |remote| {
            let (_client, mut session) = remote.start("tick").await;
            remote.go_down_for(90).await;
            assert_eq!(remote.last_tick.load(Ordering::Relaxed), last_tick);
            assert_eq!(ending(&mut session).await, Ok(StopReason::Cancelled));
            session.prompt("tick").await.unwrap();
            assert_eq!(ending(&mut session).await, Ok(StopReason::EndTurn));
        });
    }
}

#[test]
fn work_in_the_background_stops_with_the_lease_too() {
    both_ways(0, async |mut remote| {
        remote.has_gateway = false;
        let _open = remote.start("background").await;
        remote.go_down_for(90).await;
        assert_eq!(remote.last_tick.load(Ordering::Relaxed), 14);
    });
}

#[test]
fn a_gateway_keeps_no_turn_for_a_connection_that_had_to_make_room() {
    both_ways(600, async |mut remote| {
        remote.has_gateway = true;
        let _open = remote.start("tick").await;
        remote.network.set_down(true);
        remote.sim.sleep(Duration::from_secs(5)).await;
        remote.network.evict();
        remote.go_down_for(60).await;
        assert_eq!(remote.last_tick.load(Ordering::Relaxed), 4);
    });
}

#[test]
fn a_cancel_that_cannot_be_sent_ends_the_turn_here_and_names_the_link() {
    both_ways(600, async |remote| {
        let (client, mut session) = remote.start("tick").await;
        remote.network.set_down(true);
        client.cancel(&CancelNotification::new(session.id())).unwrap();
        assert!(ending(&mut session).await.unwrap_err().message().contains("the link is down"));
    });
}

#[test]
fn a_turn_settles_although_its_output_cannot_be_sent() {
    both_ways(0, async |remote| {
        let (_client, mut session) = remote.start("flood").await;
        remote.go_down_for(90).await;
        assert_eq!(ending(&mut session).await, Ok(StopReason::Cancelled));
    });
}

#[test]
fn a_callbacks_deadline_does_not_run_while_the_client_is_away() {
    both_ways(600, async |mut remote| {
        // The agent behind a gateway knows nothing of the link.
        remote.has_gateway = false;
        let mut client = ScriptedPeer::new(remote.serve());
        let session = client.start_session(json!({ "fs": { "readTextFile": true } })).await;
        for is_answered in [true, false] {
            let turn = client.prompt(&session, "read").await;
            let read = client.expect("fs/read_text_file").await;
            remote.go_down_for(100).await;
            if is_answered {
                client.respond(&read, json!({ "content": "text" })).await;
            }
            assert_eq!(client.response(turn).await.get("result").is_some(), is_answered);
        }
        assert_eq!(remote.sim.now().as_secs(), 220);
    });
}

#[test]
fn when_the_connection_cannot_be_resumed_each_pending_call_says_so() {
    both_ways(0, async |mut remote| {
        remote.limits.away = Duration::from_secs(60);
        let (client, mut session) = remote.start("tick").await;
        remote.network.set_down(true);
        for error in [
            client.new_session("/project").await.unwrap_err(),
            ending(&mut session).await.unwrap_err(),
        ] {
            assert!(
                error.message().contains("cannot be resumed: the link was down for 1m"),
                "{error}"
            );
        }
    });
}
