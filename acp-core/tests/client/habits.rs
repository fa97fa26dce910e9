//! What real agents do that the protocol does not foresee.

use crate::support::*;

#[test]
fn a_log_line_is_no_answer_whatever_its_id() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        session.prompt("go").await.unwrap();
        let prompt = agent.expect("session/prompt").await;
        for line in [
            r#"{"level":"warn","id":ID,"error":"retrying"}"#,
            r#"{"id":ID,"result":{"stopReason":"refusal"}}"#,
            r#"{"id":ID,"error":"sent","frame":{"jsonrpc":"2.0"}}"#,
            r#"{"id":ID,"result":NaN}"#,
            r#"{"id":ID,"method":"GET"}"#,
        ] {
            agent.send_text(line.replace("ID", &prompt["id"].to_string())).await;
        }
        agent.respond(&prompt, json!({ "stopReason": "end_turn" })).await;
        assert_eq!(next(&mut session).await, "end_turn");
        assert_eq!(agent.call("_ping", json!({})).await, agent.received()[3]);
    });
}

#[test]
fn an_agent_that_never_writes_jsonrpc_is_still_understood() {
    simulate(async |sim| {
        let (ours, theirs) = in_memory();
        let mut agent = ScriptedPeer::new(theirs);
        let script = async {
            agent.expect("initialize").await;
            agent.send_text(r#"{"id":0,"error":"a log line"}"#).await;
            agent.send_text(r#"{"id":0,"result":{"protocolVersion":1}}"#).await;
            agent.expect("session/new").await;
            agent.send_text(r#"{"id":1,"result":{"sessionId":"s"}}"#).await;
        };
        let open = async { client().connect(ours, sim.clone()).await?.new_session("/").await };
        assert_eq!(join(open, script).await.0.unwrap().id().as_str(), "s");
    });
}

#[test]
fn the_asking_mode_is_found_among_modes_or_options() {
    let modes = |current: &str, ids: &[&str]| {
        let offered: Vec<_> = ids.iter().map(|id| json!({ "id": id, "name": id })).collect();
        json!({ "currentModeId": current, "availableModes": offered })
    };
    let options = |category: &str, ids: [&str; 2]| {
        let offered = ids.map(|id| json!({ "value": id, "name": id }));
        json!([{ "id": "o", "name": "O", "category": category, "type": "select", "currentValue": ids[0], "options": offered }])
    };
    let set_mode = |id| Some(("session/set_mode", json!({ "sessionId": "s", "modeId": id })));
    let set_option = json!({ "sessionId": "s", "configId": "o", "value": "read-only" });
    for (modes, options, expected) in [
        (modes("auto", &["auto", "ask", "default"]), Value::Null, set_mode("default")),
        (modes("read-only", &["read-only", "default"]), Value::Null, None),
        (modes("build", &["build", "plan"]), Value::Null, None),
        (Value::Null, options("model", ["big", "default"]), None),
        (modes("a", &["a", "ask"]), options("mode", ["b", "c"]), set_mode("ask")),
        (
            Value::Null,
            options("mode", ["agent", "read-only"]),
            Some(("session/set_config_option", set_option)),
        ),
    ] {
        simulate(async |sim| {
            let (connection, mut agent) = connect(&sim, client(), json!({})).await;
            let created = json!({ "sessionId": "s", "modes": modes, "configOptions": options });
            let session = start(&connection, &mut agent, created).await;
            let answered = async {
                let (method, params) = expected.as_ref()?;
                Some(answer(&mut agent, method, json!({})).await == *params)
            };
            let (before, was_asked) = join(session.enter_asking_mode(), answered).await;
            let has_changed = before.unwrap().is_some_and(|before| before.change().is_some());
            assert_eq!(has_changed.then_some(true), was_asked);
        });
    }
}
