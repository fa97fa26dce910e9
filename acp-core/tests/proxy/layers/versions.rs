//! A handler gets the messages of its own version, and there is no way around it by another.

use acp_core::types::{InitializeRequest, v2};

use super::support::*;

/// The client asks for version 2. Returns what the agent is asked for, and what the client is told.
async fn greet(Pair(client, agent): &mut Pair, chosen: u16) -> (Value, Value) {
    let info = json!({ "name": "a", "version": "1" });
    client.request("initialize", json!({ "protocolVersion": 2, "info": info })).await;
    let asked =
        answer(agent, "initialize", json!({ "protocolVersion": chosen, "info": info })).await;
    (asked["protocolVersion"].clone(), next(client).await)
}

fn name_the_version() -> Layer {
    Layer::new()
        .on_request(async |_: PromptRequest, _| Err(Error::other("version 1")))
        .on_request(async |_: v2::PromptRequest, _| Err(Error::other("version 2")))
}

#[test]
fn a_prompt_that_is_sent_right_behind_initialize_gets_the_handler_of_the_agents_version() {
    simulate(async |sim| {
        for chosen in [1, 2] {
            let proxy = Proxy::new().layer(name_the_version());
            let Pair(mut client, mut agent) = Pair::new(&sim, &proxy, Peer::local());
            client.request("initialize", json!({ "protocolVersion": 2 })).await;
            let prompt = client.prompt(&json!("s"), "go").await;
            pass(&sim, 1).await;
            let hello = json!({ "protocolVersion": chosen, "capabilities": {} });
            let asked = answer(&mut agent, "initialize", hello).await;
            assert_eq!(asked["protocolVersion"], 2);
            assert_eq!(
                client.response(prompt).await["error"]["message"],
                format!("version {chosen}")
            );
        }
    });
}

#[test]
fn a_prompt_that_is_cancelled_before_the_version_is_known_gets_no_versions_result() {
    simulate(async |sim| {
        let proxy = Proxy::new().layer(name_the_version());
        let Pair(mut client, _agent) = Pair::new(&sim, &proxy, Peer::local());
        client.request("initialize", json!({ "protocolVersion": 2 })).await;
        let prompt = client.prompt(&json!("s"), "go").await;
        client.notify("session/cancel", in_s()).await;
        assert_eq!(client.response(prompt).await["error"]["code"], -32800);
    });
}

#[test]
fn a_layer_that_reads_only_version_1_holds_its_peers_to_that() {
    simulate(async |sim| {
        let proxy = Proxy::new().layer(name_the_version()).layer(allow_all());
        let mut pair = Pair::new(&sim, &proxy, Peer::local());
        let (asked, told) = greet(&mut pair, 1).await;
        assert_eq!((asked, &told["protocolVersion"]), (json!(1), &json!(1)));

        let mut pair = Pair::new(&sim, &proxy, Peer::local());
        let reason = "a layer of this proxy handles session/request_permission, but not in protocol version 2";
        assert_eq!(greet(&mut pair, 2).await.1, reason);
        assert_eq!(pair.0.next().await, None);
    });
}

#[test]
fn a_question_before_the_version_is_known_is_refused() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) =
            Pair::new(&sim, &Proxy::new().layer(allow_all()), Peer::local());
        client.request("initialize", json!({})).await;
        agent.expect("initialize").await;
        agent.request(PERMISSION, question()).await;
        assert_eq!(
            next(&mut agent).await,
            "session/request_permission came before the answer to initialize"
        );
    });
}

#[test]
fn a_layer_that_reads_only_version_2_lets_nothing_of_version_1_past() {
    simulate(async |sim| {
        let layer = Layer::new().on_request(async |it: v2::PromptRequest, next| next.run(it).await);
        let mut pair = Pair::new(&sim, &Proxy::new().layer(layer), Peer::local());
        let reason = "a layer of this proxy handles session/prompt, but not in protocol version 1";
        pair.0.prompt(&json!("s"), "go").await;
        assert_eq!(next(&mut pair.0).await, reason);
        assert_eq!(greet(&mut pair, 1).await.1, reason);
    });
}

#[test]
fn a_greeting_is_not_read_in_the_wrong_version() {
    simulate(async |sim| {
        let layer = Layer::new()
            .on_request(async |it: InitializeRequest, next| next.run(it).await)
            .on_request(async |it: v2::InitializeRequest, next| next.run(it).await);
        let proxy = Proxy::new().layer(layer);
        let told = greet(&mut Pair::new(&sim, &proxy, Peer::local()), 2).await.1;
        assert_eq!(told["protocolVersion"], 2);
        let told = greet(&mut Pair::new(&sim, &proxy, Peer::local()), 1).await.1;
        assert!(told.as_str().unwrap().ends_with("ask for version 1"));
    });
}

#[test]
fn a_layer_cannot_send_another_versions_message() {
    simulate(async |sim| {
        let layer = Layer::new().on_request(async |it: v2::PromptRequest, next| {
            next.context().request(Side::Agent, PromptRequest::new(&it.session_id, [])).await?;
            next.run(it).await
        });
        let mut pair = Pair::new(&sim, &Proxy::new().layer(layer), Peer::local());
        greet(&mut pair, 2).await;
        pair.0.prompt(&json!("s"), "go").await;
        assert!(next(&mut pair.0).await.as_str().unwrap().contains("in protocol version 1"));
    });
}

#[test]
fn a_turn_of_version_2_is_followed_though_a_layer_hides_its_state() {
    simulate(async |sim| {
        let layer = Layer::new()
            .on_notification(async |_: v2::UpdateSessionNotification, _| Ok(None))
            .on_request(|_: v2::PromptRequest, _| std::future::pending());
        let mut pair = Pair::new(&sim, &Proxy::new().layer(layer), Peer::local());
        greet(&mut pair, 2).await;
        let Pair(mut client, mut agent) = pair;
        let held = client.prompt(&json!("s"), "go").await;
        client.notify("session/cancel", in_s()).await;
        assert_eq!(client.response(held).await["error"]["code"], -32800);
        agent.expect("session/cancel").await;

        let running = json!({ "sessionUpdate": "state_update", "state": "running" });
        agent.notify("session/update", json!({ "sessionId": "s", "update": running })).await;
        assert_nothing_sent(&mut agent, &mut client).await;
        drop(client);
        assert_eq!(next(&mut agent).await, "session/cancel");
    });
}
