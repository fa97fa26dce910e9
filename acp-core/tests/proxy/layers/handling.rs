//! What a handler can do with its message.

use acp_core::types::{
    CancelNotification, ContentBlock, ContentChunk, MessageMcpNotification, MessageMcpRequest,
    SessionUpdate,
};

use super::support::*;

#[test]
fn a_layer_changes_a_request_and_its_answer_and_keeps_what_it_does_not_know() {
    simulate(async |sim| {
        let layer = Layer::new().on_request(async |mut request: PromptRequest, next| {
            request.prompt.push("context".into());
            let mut answer = next.run(request).await?;
            answer.stop_reason = StopReason::Refusal;
            Ok(answer)
        });
        let Pair(mut client, mut agent) = through(&sim, layer).await;
        let params = json!({ "sessionId": "s", "prompt": [], "new": 1 });
        let id = client.request("session/prompt", params).await;
        let prompt = agent.expect("session/prompt").await;
        let blocks = json!([{ "type": "text", "text": "context" }]);
        assert_eq!(prompt["params"], json!({ "sessionId": "s", "prompt": blocks, "new": 1 }));
        assert_eq!(prompt["id"], id);
        agent.respond(&prompt, json!({ "stopReason": "end_turn", "new": 2 })).await;
        assert_eq!(next(&mut client).await, json!({ "stopReason": "refusal", "new": 2 }));

        let (id, prompt) = prompted(&mut client, &mut agent).await;
        let error = json!({ "code": 7, "message": "no", "data": [1] });
        agent.send(json!({ "id": prompt["id"], "error": error })).await;
        assert_eq!(client.response(id).await["error"], error);
    });
}

#[test]
fn a_layer_answers_or_refuses_and_the_other_peer_hears_nothing() {
    simulate(async |sim| {
        let layer =
            allow_all().on_request(async |_: PromptRequest, _| Err(Error::other("not now")));
        let Pair(mut client, mut agent) = through(&sim, layer).await;
        client.prompt(&json!("s"), "go").await;
        assert_eq!(next(&mut client).await, "not now");
        agent.request(PERMISSION, question()).await;
        assert_eq!(next(&mut agent).await["outcome"]["optionId"], "yes");
        assert_nothing_sent(&mut agent, &mut client).await;
    });
}

#[test]
fn a_layer_changes_drops_and_refuses_notifications() {
    simulate(async |sim| {
        let layer = Layer::new().on_notification(async |mut it: SessionNotification, _| {
            let SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(text),
                ..
            }) = &mut it.update
            else {
                return Ok(Some(it));
            };
            match &*text.text {
                "drop" => return Ok(None),
                "refuse" => return Err(Error::other("no")),
                "panic" => std::panic::resume_unwind(Box::new(())),
                "move" => it.session_id = "other".into(),
                _ => text.text = text.text.to_uppercase(),
            }
            Ok(Some(it))
        });
        let Pair(mut client, mut agent) = through(&sim, layer).await;
        for text in ["a", "drop", "refuse", "panic", "move", "b"] {
            say(&mut agent, text).await;
        }
        agent.notify("_last", in_s()).await;
        client.expect("_last").await;
        assert_eq!(client.said(), ["A", "B"]);
    });
}

#[test]
fn the_first_layer_is_nearest_to_the_client() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Trail {
        trail: String,
    }

    impl acp_core::types::Request for Trail {
        const METHOD: &str = "_trail";
        type Response = String;
    }

    simulate(async |sim| {
        let sign = |name: &'static str| {
            Layer::new().on_request(move |Trail { trail }, next| async move {
                Ok(next.run(Trail { trail: trail + name }).await? + name)
            })
        };
        let proxy = Proxy::new().layer(sign("a")).layer(Layer::new()).layer(sign("b"));
        let Pair(mut asker, mut other) = opened(&sim, &proxy).await;
        for (there, back) in [("ab", "ba"), ("ba", "ab")] {
            let asked = asker.call("_trail", json!({ "trail": "" }));
            let (answered, params) = join(asked, answer(&mut other, "_trail", json!(""))).await;
            assert_eq!((&params["trail"], &answered["result"]), (&json!(there), &json!(back)));
            std::mem::swap(&mut asker, &mut other);
        }
    });
}

#[test]
fn what_no_layer_handles_is_not_decoded() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, allow_all()).await;
        agent.notify("session/update", json!({ "update": "no valid one" })).await;
        assert_eq!(client.expect("session/update").await["params"]["update"], "no valid one");
    });
}

#[test]
fn no_form_of_a_handled_method_gets_past_its_handler() {
    simulate(async |sim| {
        let layer = allow_all().on_notification(async |_: SessionNotification, _| Ok(None));
        let Pair(mut client, mut agent) = through(&sim, layer).await;
        assert_eq!(agent.call(PERMISSION, in_s()).await["error"]["code"], -32602);
        assert_eq!(agent.call("session/update", in_s()).await["error"]["code"], -32600);
        assert_eq!(client.call(PERMISSION, question()).await["error"]["code"], -32601);
        agent.notify(PERMISSION, question()).await;
        agent.notify("session/update", in_s()).await;
        let escaped =
            r#"{"jsonrpc":"2.0","id":"x","method":"session\/request_permissio\u006e","params":"#;
        agent.send_text(format!("{escaped}{}}}", question())).await;
        assert_eq!(next(&mut agent).await["outcome"]["optionId"], "yes");
        assert_nothing_sent(&mut agent, &mut client).await;
    });
}

#[test]
fn a_request_cannot_be_moved_to_where_no_cancel_would_find_it() {
    simulate(async |sim| {
        let layer = Layer::new().on_request(async |mut request: PromptRequest, next| {
            request.session_id = "other".into();
            next.run(request).await
        });
        let Pair(mut client, _agent) = through(&sim, layer).await;
        client.prompt(&json!("s"), "go").await;
        assert_eq!(next(&mut client).await, "a layer must not change the sessionId of a message");
    });
}

#[test]
#[should_panic = "session/cancel passes every layer at once"]
fn no_layer_gets_a_cancel() {
    drop(Layer::new().on_notification(async |it: CancelNotification, _| Ok(Some(it))));
}

#[test]
#[should_panic = "has a handler for session/request_permission already"]
fn a_second_handler_does_not_hide_behind_the_first() {
    drop(allow_all().on_request(async |it: RequestPermissionRequest, next| next.run(it).await));
}

#[test]
fn the_two_messages_of_mcp_are_handled_apart_though_they_share_a_name() {
    simulate(async |sim| {
        let calls = Layer::new().on_request(async |it: MessageMcpRequest, next| next.run(it).await);
        let news = Layer::new().on_notification(async |it: MessageMcpNotification, _| Ok(Some(it)));
        let params = || json!({ "serverId": "a", "requestId": "r", "method": "m" });
        for layer in [calls, news] {
            let Pair(mut client, mut agent) = through(&sim, layer).await;
            agent.request("mcp/message", params()).await;
            agent.notify("_last", json!({})).await;
            assert_eq!(
                [next(&mut client).await, next(&mut client).await],
                ["mcp/message", "_last"]
            );
            client.notify("mcp/message", params()).await;
            client.notify("_last", json!({})).await;
            assert_eq!(next(&mut agent).await, "mcp/message");
            agent.expect("_last").await;

            agent.notify("mcp/message", params()).await;
            assert_eq!(client.call("mcp/message", params()).await["error"]["code"], -32601);
            assert_nothing_sent(&mut agent, &mut client).await;
        }
    });
}
