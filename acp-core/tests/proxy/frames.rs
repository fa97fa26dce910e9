//! What passes, and at what pace.

use acp_core::Error;
use acp_core::proxy::Side;
use acp_core::rpc::Message;

use crate::support::*;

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
