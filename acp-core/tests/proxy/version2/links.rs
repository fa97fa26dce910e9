//! Turns whose client is away, or does not read one of its streams.

use acp_core::streams::Pace;
use acp_core::transport::Inbound;
use futures_util::TryStreamExt;

use super::support::*;
use crate::network::Network;

/// With a turn running in `s`, for a client at the other end of `front`.
async fn working_behind(sim: &Sim, client: impl Transport, front: impl Transport) -> Pair {
    let ((back, agent), runtime) = (in_memory(), sim.clone());
    sim.spawn(Box::pin(async { drop(Proxy::new().relay(front, back, runtime, remote()).await) }));
    let (pair, _) = greeted(Pair::at(client, agent), hello(json!({ "session": {} }))).await;
    pair.open("s").await.prompted().await.told("s", state("running")).await
}

#[test]
fn no_turn_runs_for_a_client_that_is_away_for_long_and_it_misses_no_state() {
    simulate(async |sim| {
        let network = Network::default();
        let [client, front] = network.connect(&sim, &Limits::default());
        let Pair(mut client, mut agent) = working_behind(&sim, client, front).await;
        network.set_down(true);
        assert_eq!(time_of(&sim, &mut agent, "session/cancel").await, 15);
        tell(&mut agent, "s", state("idle")).await;
        pass(&sim, 30).await;
        tell(&mut agent, "s", state("running")).await;
        assert_eq!(time_of(&sim, &mut agent, "session/cancel").await, 45);
        idle_after(&sim, 1, &mut agent).await;
        pass(&sim, 30).await;

        network.set_down(false);
        for expected in ["idle", "running", "idle"] {
            assert_eq!(client.next().await.unwrap()["params"]["update"], state(expected));
        }
        let Pair(mut client, mut agent) =
            Pair(client, agent).prompted().await.told("s", state("running")).await;
        client.notify("_end", json!({})).await;
        assert_eq!(agent.next().await.unwrap()["method"], "_end");

        let now = sim.now().as_secs();
        network.set_down(true);
        pass(&sim, 1).await;
        network.evict();
        assert_eq!(time_of(&sim, &mut agent, "session/cancel").await, now + 1);
    });
}

#[test]
fn a_turn_whose_stream_is_stuck_is_cancelled_when_it_holds_up_another_turn() {
    simulate(async |sim| {
        let (client, front) = in_memory();
        let front = front.map_ok(|inbound| match inbound {
            Inbound::Frame(frame) if frame == "stuck" => Inbound::Pace("s".into(), Pace::Stuck),
            other => other,
        });
        let pair = working_behind(&sim, client, front).await.open("other").await;
        let Pair(mut client, mut agent) = pair.told("other", state("running")).await;
        client.send_text("stuck").await;
        assert_eq!(next_call(&mut agent).await, json!(["session/cancel", "s"]));
    });
}
