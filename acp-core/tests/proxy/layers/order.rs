//! Who waits for a slow layer, and who does not.

use std::sync::Arc;

use acp_core::streams::{Route, Router};
use acp_core::types::{NewSessionRequest, WriteTextFileRequest};

use super::support::*;

#[test]
fn a_held_prompt_delays_its_own_session_and_no_other() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, slow::<PromptRequest>(&sim, 5, 0)).await;
        client.prompt(&json!("s"), "go").await;
        client.request("_request", in_s()).await;
        client.notify("_notification", in_s()).await;
        client.request("_other", json!({ "sessionId": "t" })).await;
        for (method, second) in
            [("_other", 0), ("session/prompt", 5), ("_request", 5), ("_notification", 5)]
        {
            assert_eq!((next(&mut agent).await, sim.now().as_secs()), (json!(method), second));
        }
    });
}

/// CANCEL-3
#[test]
fn questions_answers_and_subagents_stay_behind_a_held_update() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, slow_updates(&sim, 5)).await;
        let (_, prompt) = prompted(&mut client, &mut agent).await;
        let update = json!({ "sessionUpdate": "subagent_update", "sessionId": "kid" });
        agent.notify("session/update", json!({ "sessionId": "s", "update": update })).await;
        agent.request(PERMISSION, json!({ "sessionId": "kid" })).await;
        agent.respond(&prompt, stop("end_turn")).await;
        agent.notify("_other", json!({ "sessionId": "t" })).await;
        for expected in
            [json!("_other"), json!("session/update"), json!(PERMISSION), stop("end_turn")]
        {
            assert_eq!(next(&mut client).await, expected);
        }
    });
}

#[test]
fn a_new_sessions_updates_stay_behind_its_held_name() {
    simulate(async |sim| {
        let proxy = Proxy::new().layer(slow::<NewSessionRequest>(&sim, 0, 5));
        let Pair(mut client, mut agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        client.request("session/new", json!({ "cwd": "/", "mcpServers": [] })).await;
        answer(&mut agent, "session/new", in_s()).await;
        say(&mut agent, "hello").await;
        assert_eq!(
            [next(&mut client).await, next(&mut client).await],
            [in_s(), json!("session/update")]
        );
    });
}

#[test]
fn a_sessions_stream_is_closed_only_behind_what_a_layer_holds_for_it() {
    #[derive(Debug)]
    struct Routes(Log);

    impl Router for Routes {
        fn route(&self, route: Route) {
            match route {
                Route::To(Some(session)) => self.0.push(format!("to {session}")),
                Route::Closed(session) => self.0.push(format!("closed {session}")),
                _ => {}
            }
        }
    }

    simulate(async |sim| {
        let (proxy, log) = (Proxy::new().layer(slow_updates(&sim, 5)), Log::default());
        let peer = Peer::local().with_router(Arc::new(Routes(log.clone())));
        let Pair(mut client, mut agent) = Pair::initialized(&sim, &proxy, peer).await;
        join(client.call("session/new", json!({})), answer(&mut agent, "session/new", in_s()))
            .await;
        let close = client.request("session/close", in_s()).await;
        say(&mut agent, "bye").await;
        answer(&mut agent, "session/close", json!({})).await;
        client.response(close).await;
        pass(&sim, 1).await;
        assert_eq!(log.entries(), ["to s", "closed s"]);
    });
}

/// CANCEL-2
#[test]
fn a_cancel_passes_at_once_and_calls_off_the_prompts_that_wait() {
    struct Dropped(Log);

    impl Drop for Dropped {
        fn drop(&mut self) {
            self.0.push("dropped");
        }
    }

    simulate(async |sim| {
        let log = Log::default();
        let layer = Layer::new().on_request({
            let log = log.clone();
            move |_: PromptRequest, _| {
                let guard = Dropped(log.clone());
                async move { std::future::pending::<Result<_>>().await.inspect(|_| drop(guard)) }
            }
        });
        let Pair(mut client, mut agent) = through(&sim, layer).await;
        let prompts =
            [client.prompt(&json!("s"), "held").await, client.prompt(&json!("s"), "waits").await];
        pass(&sim, 1).await;
        client.notify("session/cancel", in_s()).await;
        assert_eq!(next(&mut agent).await, "session/cancel");
        for prompt in prompts {
            assert_eq!(client.response(prompt).await["result"], stop("cancelled"));
        }

        let prompt = client.prompt(&json!("s"), "held").await;
        pass(&sim, 1).await;
        client.notify("$/cancel_request", json!({ "requestId": prompt })).await;
        assert_eq!(client.response(prompt).await["error"]["code"], -32800);

        client.prompt(&json!("s"), "held").await;
        pass(&sim, 1).await;
        client.request("session/close", in_s()).await;
        assert_eq!(next(&mut client).await, stop("cancelled"));
        assert_eq!(next(&mut agent).await, "session/close");
        pass(&sim, 1).await;
        assert_eq!((log.entries().len(), sim.now().as_secs()), (3, 4));
    });
}

/// CANCEL-4
#[test]
fn a_cancel_ends_a_question_that_the_client_has_not_seen_and_an_answer_that_is_held() {
    simulate(async |sim| {
        let proxy = Proxy::new()
            .layer(allow_all())
            .layer(slow::<RequestPermissionRequest>(&sim, 5, 0))
            .layer(slow::<PromptRequest>(&sim, 0, FOR_EVER));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        let (_, prompt) = prompted(&mut client, &mut agent).await;
        let asked = agent.request(PERMISSION, question()).await;
        agent.respond(&prompt, stop("end_turn")).await;
        pass(&sim, 1).await;
        client.notify("session/cancel", in_s()).await;
        assert_eq!(agent.response(asked).await["result"]["outcome"]["outcome"], "cancelled");
        assert_eq!(next(&mut client).await, stop("cancelled"));

        let (_, prompt) = prompted(&mut client, &mut agent).await;
        agent.respond(&prompt, stop("end_turn")).await;
        pass(&sim, 1).await;
        client.notify("session/cancel", in_s()).await;
        assert_eq!((next(&mut client).await, sim.now().as_secs()), (stop("cancelled"), 2));
    });
}

#[test]
fn an_id_that_is_used_again_is_not_taken_for_the_request_that_was_called_off() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, slow::<PromptRequest>(&sim, 5, 0)).await;
        client.prompt(&json!("s"), "go").await;
        client.send(json!({ "id": "x", "method": "_first", "params": in_s() })).await;
        client.notify("$/cancel_request", json!({ "requestId": "x" })).await;
        assert_eq!(next(&mut client).await, "the request was cancelled");
        client.send(json!({ "id": "x", "method": "_second", "params": in_s() })).await;
        assert_eq!([next(&mut agent).await, next(&mut agent).await], ["session/prompt", "_second"]);
    });
}

#[test]
fn an_agent_is_read_at_the_layers_pace_until_another_session_needs_it() {
    let sim = Sim::new(0);
    sim.run(async {
        let mut limits = Limits::default();
        limits.unsent_bytes = 8 << 10;
        let proxy = Proxy::new().limits(limits).layer(slow_updates(&sim, 50));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        let flood = async {
            for _ in 0..30 {
                say(&mut agent, &"x".repeat(1024)).await;
            }
            let sent_at = sim.now().as_secs();
            answer(&mut agent, "_other", json!({})).await;
            sent_at
        };
        let ask = async {
            pass(&sim, 3).await;
            client.call("_other", json!({ "sessionId": "t" })).await;
            sim.now().as_secs()
        };
        assert_eq!(join(flood, ask).await, (3, 3));
    });
}

#[test]
fn what_waits_for_a_layer_is_bounded_and_none_of_it_is_lost() {
    let sim = Sim::new(0);
    sim.run(async {
        let mut limits = Limits::default();
        limits.request_bytes = 8 << 10;
        let proxy = Proxy::new().limits(limits).layer(slow::<PromptRequest>(&sim, 5, 0));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        client.prompt(&json!("s"), "go").await;
        let params = |bytes| json!({ "sessionId": "s", "padding": "x".repeat(bytes) });
        let refused = client.call("_large", params(8 << 10)).await;
        assert_eq!(refused["error"]["data"]["limit"], "request_bytes");
        let flood = async {
            for _ in 0..30 {
                client.notify("_note", params(1024)).await;
            }
            sim.now().as_secs()
        };
        let read = async {
            for _ in 0..30 {
                agent.expect("_note").await;
            }
        };
        assert_eq!(join(flood, read).await.0, 5);
    });
}

#[test]
fn what_waits_for_a_layer_counts_against_the_proxys_budget() {
    let sim = Sim::new(0);
    sim.run(async {
        let mut limits = Limits::default();
        limits.server_request_bytes = 4 << 20;
        let proxy = Proxy::new().limits(limits).layer(slow_updates(&sim, 50));
        let Pair(_client, mut agent) = opened(&sim, &proxy).await;
        say(&mut agent, &"x".repeat(1900 << 10)).await;
        pass(&sim, 1).await;
        let Pair(mut other, _its_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        let refused = other.call("_large", json!({ "padding": "x".repeat(300 << 10) })).await;
        assert_eq!(refused["error"]["data"]["limit"], "server_request_bytes");
    });
}

#[test]
fn an_agent_can_withdraw_a_large_request_that_a_layer_holds() {
    let sim = Sim::new(0);
    sim.run(async {
        let mut limits = Limits::default();
        limits.unsent_bytes = 8 << 10;
        let proxy = Proxy::new().limits(limits).layer(slow::<WriteTextFileRequest>(&sim, 5, 0));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        prompted(&mut client, &mut agent).await;
        let write = json!({ "sessionId": "s", "path": "/a", "content": "x".repeat(9 << 10) });
        let write = agent.request("fs/write_text_file", write).await;
        pass(&sim, 1).await;
        agent.notify("$/cancel_request", json!({ "requestId": write })).await;
        assert_nothing_sent(&mut agent, &mut client).await;
        assert_eq!(agent.response(write).await["error"]["code"], -32800);
        assert_eq!(sim.now().as_secs(), 1);
    });
}
