//! Terminals that tool calls show.

use acp_core::types::ToolCallContent;

use crate::support::*;

/// Shows a terminal and waits for it, and never asks for its output.
fn showing(world: &World) -> Arc<AgentServer> {
    let agent = world.agent(async |turn, _| {
        let call = turn.tool_call(Tool::new("Run", &())).await?;
        let run = async |output: ToolOutput| {
            let terminal = turn.terminal(Command::new("make")).await?;
            output.show_terminal(&terminal).await?;
            terminal.wait().await
        };
        call.run_unasked(run).await.map(|_| EndTurn)
    });
    Arc::new(agent.store(MemoryStore::new()))
}

/// Runs a turn that ends as `ending` says. Returns the methods that the agent called.
async fn run(client: &mut ScriptedPeer, session: &Value, ending: &str) -> Vec<String> {
    let (turn, mut methods) = (client.prompt(session, "").await, Vec::new());
    loop {
        let frame = client.until(|frame| frame.get("id").is_some()).await;
        let Some(method) = frame["method"].as_str() else {
            assert_eq!(frame["id"], turn);
            return methods;
        };
        methods.push(method.trim_start_matches("terminal/").to_owned());
        match (method, ending) {
            ("terminal/create", _) => client.respond(&frame, json!({ "terminalId": "gone" })).await,
            ("terminal/wait_for_exit", "cancel" | "silence") => client.cancel(session).await,
            ("terminal/wait_for_exit", "failure") => {
                client
                    .send(json!({ "id": frame["id"], "error": { "code": 1, "message": "no" } }))
                    .await
            }
            ("terminal/output", "silence") => {}
            _ => client.respond(&frame, json!({ "output": "printed\n", "truncated": false })).await,
        }
    }
}

/// TERM-1, TERM-2
#[test]
fn a_terminal_is_never_named_after_its_release_and_a_load_has_its_output() {
    for (ending, loaded) in [
        ("exit", "```\nprinted\n```"),
        ("failure", "```\nprinted\n```"),
        ("cancel", "```\nprinted\n```"),
        ("silence", "The command's output was not kept."),
    ] {
        simulate(async |world| {
            let agent = showing(&world);
            let (mut client, session) = world.open(agent.clone()).await;
            let methods = run(&mut client, &session, ending).await;
            assert_eq!(methods, ["create", "wait_for_exit", "output", "release"]);
            let later =
                client.received().iter().skip_while(|it| it["method"] != "terminal/release");
            assert!(later.skip(1).all(|frame| !frame.to_string().contains("gone")));
            let live = &client.tools()[0].content[0];
            match ending {
                "failure" => assert_eq!(*live, loaded.into()),
                _ => assert!(matches!(live, ToolCallContent::Terminal(_))),
            }

            let mut client = world.join(agent, Peer::local()).await;
            client.reopen("load", &session).await;
            assert!(!client.transcript().to_string().contains("gone"));
            assert_eq!(client.tools()[0].content[0], loaded.into());
        });
    }
}
