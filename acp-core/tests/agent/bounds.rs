//! Limits, and peers that do not read.

use crate::support::*;

fn flood(world: &World) -> AgentServer {
    let mut limits = Limits::default();
    limits.unsent_bytes = 4096;
    let agent = world.agent(async |turn, world| {
        for _ in 0..turn.texts().collect::<String>().parse().unwrap() {
            turn.say("x".repeat(100)).await?;
            world.note("");
        }
        Ok(EndTurn)
    });
    agent.limits(limits)
}

#[test]
fn a_stalled_reader_stops_the_sender_who_goes_on_when_it_reads_again() {
    simulate(async |world| {
        let (mut client, session) = world.open(flood(&world)).await;
        let turn = client.prompt(&session, "200").await;
        world.pass(3600).await;
        assert!(world.notes().len() < 20);
        assert_eq!((client.ending(turn).await, client.said().len()), (json!("end_turn"), 200));
    });
}

#[test]
fn behind_a_stalled_reader_a_cancel_works_and_other_sessions_get_their_turn() {
    simulate(async |world| {
        let (mut client, busy) = world.open(flood(&world)).await;
        let other = client.call("session/new", new_session()).await["result"]["sessionId"].clone();
        let long = client.prompt(&busy, "1000000").await;
        world.pass(1).await;
        assert_eq!(client.turn(&other, "3").await, "end_turn");
        assert!(client.said().len() < 100);

        client.cancel(&busy).await;
        world.pass(60).await;
        assert_eq!(client.ending(long).await, "cancelled");
    });
}

#[test]
fn each_limit_refuses_by_name_and_recovers() {
    type Limit = (&'static str, fn(&mut Limits));
    let limits: [Limit; 5] = [
        ("requests", |it| it.requests = 1),
        ("request_bytes", |it| it.request_bytes = 5000),
        ("server_request_bytes", |it| it.server_request_bytes = 10_000),
        ("sessions", |it| it.sessions = 1),
        ("server_sessions", |it| it.server_sessions = 1),
    ];
    simulate(async |world| {
        for (name, lower) in limits {
            let mut limits = Limits::default();
            lower(&mut limits);
            let (mut client, session) = world.open(world.echo().closable().limits(limits)).await;
            let prompt = [json!({ "type": "text", "text": "wait" })];
            let padded = json!({ "sessionId": session, "cwd": "/", "prompt": prompt, "_meta": { "a": "x".repeat(3000) } });
            let turn = client.request("session/prompt", padded.clone()).await;
            let refusal = client.call("session/new", padded).await;
            assert_eq!(
                (code(&refusal), &refusal["error"]["data"]["limit"]),
                (&json!(-31000), &json!(name))
            );

            client.cancel(&session).await;
            client.response(turn).await;
            client.call("session/close", json!({ "sessionId": session })).await;
            assert!(
                client.call("session/new", new_session()).await["result"].is_object(),
                "{name}"
            );
        }
    });
}

#[test]
fn a_peer_that_takes_no_answers_is_no_longer_read() {
    let sim = Sim::new(1);
    let mut limits = Limits::default();
    (limits.requests, limits.unsent_bytes) = (4, 1024);
    let mut client = ScriptedPeer::client_of(
        AgentServer::new("a", "1", async |_: Turn| Ok(EndTurn)).limits(limits),
        &sim,
    );
    let mut sent = 0;
    let sending = Box::pin(async {
        while sent < 1000 {
            client.request("_unknown", json!({})).await;
            sent += 1;
        }
    });
    sim.run(futures_util::future::select(sending, sim.sleep(Duration::from_secs(1))));
    assert!(sent < 30, "{sent}");
}

#[test]
fn a_remote_client_must_initialize_in_time() {
    simulate(async |world| {
        let remote = || Peer::remote(Principal::owner());
        let (mut prompt, mut silent) = (
            world.join(world.echo(), remote()).await,
            ScriptedPeer::client_as(remote(), world.echo(), &world.sim),
        );
        assert_eq!((silent.next().await, world.seconds()), (None, 10));
        assert!(prompt.call("session/new", new_session()).await["result"].is_object());
    });
}

/// GAP-17
#[test]
fn dialects_are_served_as_clean_input_and_deep_nesting_is_refused() {
    simulate(async |world| {
        let (mut client, session) = world.open(world.echo()).await;
        let prompt = |id, text: &str, meta: &str| {
            format!(
                r#"{{"jsonrpc":"2.0","id":{id},"method":"session\/prompt","params":{{"sessionId":{session},"prompt":[{{"text":"{text}","type":"text"}}],"_meta":{{"a":{meta}}}}}}}"#
            )
        };
        client.send_text(" \r").await;
        client.send_text(format!("\u{FEFF}{}\r", prompt(7, r"cut \ud83e", r#""\udc00""#))).await;
        assert_eq!(
            (client.ending(7).await, client.said()),
            (json!("end_turn"), vec!["cut \u{FFFD}"])
        );
        client.send_text(prompt(8, "deep", &("[".repeat(10_000) + &"]".repeat(10_000)))).await;
        assert!(message(&client.response(8).await).contains("128 levels"));
        assert_eq!(client.kinds()[2..], ["agent_message_chunk", "answer", "answer"]);
    });
}

/// GAP-2
#[test]
fn bad_params_are_the_last_reason_to_refuse() {
    simulate(async |world| {
        let mut client = ScriptedPeer::client_of(world.echo(), &world.sim);
        for (method, expected) in
            [("session/new", -32600), ("_custom", -32600), ("initialize", -32602)]
        {
            assert_eq!(*code(&client.call(method, json!({})).await), expected);
        }
        client.start_session(json!({})).await;
        assert_eq!(*code(&client.call("session/load", json!({})).await), -32601);
    });
}
