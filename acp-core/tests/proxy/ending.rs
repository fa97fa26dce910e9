//! What happens when one side leaves.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use acp_core::client::Client;
use acp_core::transport::{InMemory, Inbound, Sink, Stream};
use acp_core::{BoxFuture, ErrorKind};
use futures_util::{FutureExt, SinkExt, StreamExt};

use crate::support::*;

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
        join(Client::new("client", "1").connect(ours, sim.clone()), hello)
            .await
            .0
            .unwrap()
            .close()
            .await;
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
fn an_agent_that_dies_fails_its_pending_requests() {
    simulate(async |sim| {
        let (Pair(mut client, agent), prompt, _) = Pair::asking(&sim, &Proxy::new()).await;
        drop(agent);
        assert_eq!(client.response(prompt["id"].as_i64().unwrap()).await["error"]["code"], -32603);
        assert_eq!(client.next().await, None);
    });
}

#[test]
fn a_client_learns_why_an_agent_ended_before_its_first_request() {
    simulate(async |sim| {
        let Pair(mut client, agent) = Pair::new(&sim, &Proxy::new(), Peer::local());
        drop(agent);
        pass(&sim, 1).await;
        let hello = client.call("initialize", json!({})).await;
        assert_eq!(hello["error"]["message"], "the agent closed the connection");
        assert_eq!((client.next().await, sim.now().as_secs()), (None, 1));
    });
}

#[test]
fn after_a_failure_the_clients_transport_is_dropped_without_being_closed() {
    simulate(async |sim| {
        let ((_silent, front), (back, _)) = (in_memory(), in_memory());
        let (front, was_closed) = SlowToExit::new(&sim, front);
        let relayed = Proxy::new().relay(front, back, sim.clone(), Peer::local()).await;
        assert_eq!(relayed.unwrap_err().kind(), ErrorKind::Disconnected);
        assert!(!was_closed.load(Ordering::Relaxed));
    });
}

/// The runtime of a process that is suspended for its first minute: earlier timers fire then.
struct Suspended(Sim);

impl Runtime for Suspended {
    fn now(&self) -> Duration {
        self.0.now()
    }

    fn wall_time(&self) -> SystemTime {
        self.0.wall_time()
    }

    fn random(&self) -> u128 {
        self.0.random()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.0.sleep(duration.max(Duration::from_secs(60).saturating_sub(self.now())))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.spawn(task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.0.spawn_blocking(job);
    }
}

#[test]
fn after_a_suspend_what_came_in_time_is_read_before_a_deadline_fires() {
    simulate(async |sim| {
        let just_after_waking = Duration::from_millis(60_010);
        let start = |peer| {
            let ((client, front), (back, agent)) = (in_memory(), in_memory());
            let runtime = Suspended(sim.clone());
            let relay = async move { Proxy::new().relay(front, back, runtime, peer).await };
            (relay, Pair::at(client, agent))
        };

        let (relay, Pair(mut client, mut agent)) = start(Peer::remote(Principal::owner()));
        let handshake = join(relay, async {
            sim.sleep(just_after_waking).await;
            join(client.call("initialize", json!({})), answer(&mut agent, "initialize", json!({})))
                .await;
            client.close().await;
        });

        let (relay, Pair(mut client, mut agent)) = start(Peer::local());
        let settling = join(relay, async {
            client.prompt(&json!("s"), "go").await;
            let prompt = agent.expect("session/prompt").await;
            client.close().await;
            agent.expect("session/cancel").await;
            sim.sleep(just_after_waking).await;
            agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        });
        let ((greeted, ()), (settled, ())) = join(handshake, settling).await;
        assert_eq!((greeted, settled), (Ok(()), Ok(())));
    });
}

#[test]
fn the_last_frame_of_a_peer_that_leaves_at_once_is_passed_on() {
    simulate(async |sim| {
        for agent_leaves in [false, true] {
            let Pair(client, agent) = Pair::new(&sim, &Proxy::new(), Peer::local());
            let (mut leaving, mut staying) =
                if agent_leaves { (agent, client) } else { (client, agent) };
            leaving.notify("_goodbye", json!({})).await;
            drop(leaving);
            staying.expect("_goodbye").await;
        }
    });
}
