//! Turns that outlive their connection, and clients that join them.

use acp_core::agent::Peer;
use acp_core::types::{SessionConfigId, SessionConfigValue, SessionMode, SessionModeState};

use crate::support::*;

const MOVED: i64 = -32002;

fn remote() -> Peer {
    Peer::remote(Principal::owner())
}

fn keeping(agent: AgentServer) -> Arc<AgentServer> {
    let mut limits = Limits::default();
    limits.keep_turns = Duration::from_secs(60);
    Arc::new(agent.store(MemoryStore::new()).limits(limits))
}

/// Does what its prompt says, and notes how far it has come.
fn worker(world: &World) -> Arc<AgentServer> {
    keeping(world.agent(async |turn, world| {
        let _stopped = world.on_drop("stopped");
        match turn.texts().next().unwrap_or_default() {
            "count" => {
                for number in 0..200 {
                    turn.say(format!("{number} ")).await?;
                    world.sim.sleep(Duration::from_millis(number % 3 * 50)).await;
                }
            }
            "ask" => {
                let tool = Tool::new("Tool", &()).scope("all");
                let ran = turn
                    .run_tool(tool, async |_| {
                        world.note("ran");
                        Ok(())
                    })
                    .await?;
                turn.say(format!("{ran:?}")).await?;
            }
            "read" => {
                let terminal = turn.terminal(Command::new("make")).await?;
                for _ in 0..3 {
                    let read = turn.files().read("a").await;
                    world.note(format!("{:?}", read.map_err(|error| error.kind())));
                    world.pass(2).await;
                }
                world.note(format!("{:?}", terminal.wait().await.unwrap_err().kind()));
            }
            "two terminals" => {
                let old = turn.terminal(Command::new("old")).await?;
                world.pass(2).await;
                let new = turn.terminal(Command::new("new")).await?;
                world.note(format!("{:?}", old.kill().await.unwrap_err().kind()));
                drop(old);
                new.wait().await?;
            }
            "wait" => pending().await,
            text => turn.say(text).await?,
        }
        Ok(EndTurn)
    }))
}

async fn client(world: &World, agent: &Arc<AgentServer>) -> ScriptedPeer {
    let mut client = ScriptedPeer::client_as(remote(), agent.clone(), &world.sim);
    let all = json!({ "fs": { "readTextFile": true }, "terminal": true });
    client.call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": all })).await;
    client
}

/// A client, its session, and the turn that it has started.
async fn start(world: &World, agent: &Arc<AgentServer>, text: &str) -> (ScriptedPeer, Value, i64) {
    let mut first = client(world, agent).await;
    let session = first.call("session/new", new_session()).await["result"]["sessionId"].clone();
    let turn = first.prompt(&session, text).await;
    world.pass(0).await;
    (first, session, turn)
}

async fn end_of_joined_turn(client: &mut ScriptedPeer) -> Value {
    let mark = |frame: &Value| frame["params"]["update"]["_meta"]["acp-core/turnEnded"].clone();
    mark(&client.until(|frame| !mark(frame).is_null()).await)
}

#[test]
fn a_load_at_any_moment_gets_the_whole_answer_once() {
    let whole: String = (0..200).map(|number| format!("{number} ")).collect();
    for (millis, leaves) in
        [(0, true), (0, false), (70, true), (3000, true), (3000, false), (9900, true)]
    {
        simulate(async |world| {
            let agent = worker(&world);
            let (mut first, session, turn) = start(&world, &agent, "count").await;
            if leaves {
                first.close().await;
                assert!(message(&first.response(turn).await).contains("goes on"));
            }
            world.sim.sleep(Duration::from_millis(millis)).await;
            let mut second = client(&world, &agent).await;
            let loaded = second.reopen("load", &session).await;
            assert_eq!(loaded["result"]["_meta"], json!({ "acp-core/turnRunning": true }));
            assert_eq!(end_of_joined_turn(&mut second).await, "end_turn");
            assert_eq!(second.said().concat(), whole);
            assert!(leaves || message(&first.response(turn).await).contains("has moved"));
        });
    }
}

#[test]
fn an_open_question_is_asked_again_and_the_old_answer_counts_for_nothing() {
    simulate(async |world| {
        let agent = worker(&world);
        let (mut first, session, turn) = start(&world, &agent, "ask").await;
        let stale = first.expect(ASK).await;
        let mut second = client(&world, &agent).await;
        second.reopen("load", &session).await;
        let again = second.expect(ASK).await;
        assert_eq!(again["params"], stale["params"]);
        assert_eq!(second.tools()[0].status, Some(types::ToolCallStatus::Pending));

        first.select(&stale, "allow_always").await;
        assert_eq!(first.ending(turn).await, MOVED);
        assert!(first.kinds().contains(&"$/cancel_request"));
        assert_eq!(first.turn(&session, "more").await, MOVED);
        world.pass(30).await;
        assert!(world.notes().is_empty());
        second.select(&again, "allow").await;
        assert_eq!(end_of_joined_turn(&mut second).await, "end_turn");
        assert_eq!(world.notes(), ["ran", "stopped"]);
    });
}

#[test]
fn with_nobody_to_ask_nothing_is_approved_and_the_history_says_that_the_turn_was_cut_short() {
    simulate(async |world| {
        let agent = worker(&world);
        let (first, session, _) = start(&world, &agent, "ask").await;
        drop(first);
        world.pass(59).await;
        assert_eq!((world.notes().len(), agent.open_sessions()), (0, 1));
        world.pass(2).await;
        assert_eq!((world.notes(), agent.open_sessions()), (vec!["stopped".into()], 0));

        let mut second = client(&world, &agent).await;
        assert!(second.reopen("load", &session).await["result"].get("_meta").is_none());
        let mark = &second.updates("session_info_update")[0]["update"]["_meta"];
        assert_eq!(*mark, json!({ "acp-core/turnEnded": "cancelled" }));
    });
}

#[test]
fn files_and_terminals_fail_with_their_client_and_the_next_one_serves_new_calls() {
    simulate(async |world| {
        let agent = worker(&world);
        let (mut first, session, _) = start(&world, &agent, "read").await;
        let create = first.expect("terminal/create").await;
        first.respond(&create, json!({ "terminalId": "1" })).await;
        first.expect("fs/read_text_file").await;
        drop(first);
        world.pass(3).await;
        let mut second = client(&world, &agent).await;
        second.reopen("resume", &session).await;
        let read = second.expect("fs/read_text_file").await;
        second.respond(&read, json!({ "content": "text" })).await;
        end_of_joined_turn(&mut second).await;
        let gone = "Err(Disconnected)";
        assert_eq!(world.notes(), [gone, gone, "Ok(\"text\")", "Disconnected", "stopped"]);
        assert!(second.kinds().iter().all(|kind| !kind.starts_with("terminal/")));
    });
}

#[test]
fn an_old_terminals_handle_does_not_reach_the_joiners_terminal_of_the_same_id() {
    simulate(async |world| {
        let agent = worker(&world);
        let (mut first, session, _) = start(&world, &agent, "two terminals").await;
        let create = first.expect("terminal/create").await;
        first.respond(&create, json!({ "terminalId": "1" })).await;
        world.pass(1).await;
        let mut second = client(&world, &agent).await;
        second.reopen("resume", &session).await;
        let create = second.expect("terminal/create").await;
        second.respond(&create, json!({ "terminalId": "1" })).await;
        assert_eq!(second.next().await.unwrap()["method"], "terminal/wait_for_exit");
        assert_eq!(world.notes(), ["Disconnected"]);
    });
}

#[test]
fn a_joiners_prompt_waits_for_the_turn_and_holds_nobody_up() {
    simulate(async |world| {
        let agent = worker(&world);
        let (_first, session, _) = start(&world, &agent, "count").await;
        let (mut second, mut third) = (client(&world, &agent).await, client(&world, &agent).await);
        second.reopen("resume", &session).await;
        let overtaken = second.prompt(&session, "second").await;
        world.pass(1).await;
        third.reopen("resume", &session).await;
        assert_eq!((second.ending(overtaken).await, world.seconds()), (json!("cancelled"), 1));
        assert_eq!(third.turn(&session, "third").await, "end_turn");
        assert!(third.said().concat().ends_with("198 199 third"));
    });
}

#[test]
fn a_joined_turn_can_be_cancelled_and_no_longer_expires() {
    simulate(async |world| {
        let agent = worker(&world);
        let (first, session, _) = start(&world, &agent, "wait").await;
        drop(first);
        let mut second = client(&world, &agent).await;
        second.reopen("load", &session).await;
        world.pass(600).await;
        assert!(world.notes().is_empty());
        second.cancel(&session).await;
        assert_eq!(end_of_joined_turn(&mut second).await, "cancelled");
        assert_eq!(second.turn(&session, "next").await, "end_turn");
    });
}

#[test]
fn the_agent_opens_the_session_for_a_joiners_first_prompt_and_may_fail_at_that() {
    struct Named(World);

    #[async_trait]
    impl Agent for Named {
        type Session = ();

        async fn open(&self, setup: &Setup) -> Result<()> {
            self.0.note(format!(
                "{:?} at {}",
                setup.session().roots().additional,
                self.0.seconds()
            ));
            if self.0.notes().len() == 2 { Err(Error::other("not now")) } else { Ok(()) }
        }

        async fn prompt(&self, (): &mut (), _: &Turn) -> Result<types::StopReason> {
            self.0.pass(5).await;
            Ok(EndTurn)
        }
    }
    simulate(async |world| {
        let agent =
            keeping(AgentServer::new("agent", "1", Named(world.clone())).additional_directories());
        let (_first, session, _) = start(&world, &agent, "go").await;
        let mut second = client(&world, &agent).await;
        let params =
            json!({ "sessionId": session, "cwd": "/project", "additionalDirectories": ["/more"] });
        second.call("session/resume", params).await;
        world.pass(7).await;
        let refused = second.prompt(&session, "next").await;
        assert_eq!(message(&second.response(refused).await), "not now");
        assert_eq!(second.turn(&session, "next").await, "end_turn");
        assert_eq!(world.notes(), ["[] at 0", "[\"/more\"] at 7", "[\"/more\"] at 7"]);
    });
}

#[test]
fn a_join_waits_for_the_old_clients_change_of_mode() {
    struct SlowToChange(World);

    #[async_trait]
    impl Agent for SlowToChange {
        type Session = ();

        async fn open(&self, _: &Setup) -> Result<()> {
            Ok(())
        }

        async fn prompt(&self, (): &mut (), _: &Turn) -> Result<types::StopReason> {
            pending().await
        }

        async fn configured(
            &self,
            _: &SessionHandle,
            _: &SessionConfigId,
            _: &SessionConfigValue,
        ) -> Result<()> {
            self.0.pass(1).await;
            Ok(())
        }
    }

    simulate(async |world| {
        let modes =
            SessionModeState::new("ask", ["ask", "code"].map(|id| SessionMode::new(id, id)));
        let agent =
            keeping(AgentServer::new("agent", "1", SlowToChange(world.clone())).modes(modes));
        let (mut first, session, _) = start(&world, &agent, "go").await;
        let change = json!({ "sessionId": session, "modeId": "code" });
        let change = first.request("session/set_mode", change).await;
        world.pass(0).await;
        let joined = client(&world, &agent).await.reopen("resume", &session).await;
        assert_eq!(joined["result"]["modes"]["currentModeId"], "code");
        assert_eq!(first.response(change).await["result"], json!({}));
    });
}

#[test]
fn a_joiner_is_told_when_the_turn_moves_on_to_another() {
    simulate(async |world| {
        let agent = worker(&world);
        let (_first, session, _) = start(&world, &agent, "wait").await;
        let (mut second, mut third) = (client(&world, &agent).await, client(&world, &agent).await);
        second.reopen("resume", &session).await;
        third.reopen("resume", &session).await;
        assert!(end_of_joined_turn(&mut second).await["error"].as_str().unwrap().contains("moved"));
    });
}

#[test]
fn a_refused_load_leaves_the_turn_with_its_client() {
    simulate(async |world| {
        let agent = worker(&world);
        let (mut first, session, turn) = start(&world, &agent, "count").await;
        let elsewhere = json!({ "sessionId": session, "cwd": "/other", "mcpServers": [] });
        assert_eq!(
            *code(&client(&world, &agent).await.call("session/load", elsewhere).await),
            -32602
        );
        assert_eq!(first.ending(turn).await, "end_turn");
    });
}

#[test]
fn a_local_clients_turn_is_neither_kept_nor_handed_to_a_remote_one() {
    simulate(async |world| {
        let agent = worker(&world);
        for is_taken in [false, true] {
            let (mut local, session) = world.open(agent.clone()).await;
            let turn = local.prompt(&session, "wait").await;
            world.pass(1).await;
            match is_taken {
                true => drop(client(&world, &agent).await.reopen("load", &session).await),
                false => local.close().await,
            }
            assert_eq!(local.ending(turn).await, "cancelled");
        }
    });
}

#[test]
fn a_drain_refuses_new_turns_and_waits_for_kept_ones_until_they_are_cancelled() {
    simulate(async |world| {
        let agent = worker(&world);
        let (mut first, session, turn) = start(&world, &agent, "count").await;
        drop(start(&world, &agent, "wait").await);
        let (draining, watcher) = (agent.clone(), world.clone());
        world.sim.spawn(Box::pin(async move {
            draining.drain().await;
            watcher.note("drained");
        }));
        assert_eq!(first.ending(turn).await, "end_turn");
        let refused = first.prompt(&session, "more").await;
        assert!(message(&first.response(refused).await).contains("shutting down"));
        agent.cancel_turns(Some(&Principal::new("another")));
        world.pass(1).await;
        assert_eq!(world.notes(), ["stopped"]);
        agent.cancel_turns(None);
        world.pass(1).await;
        assert_eq!(world.notes(), ["stopped", "stopped", "drained"]);
    });
}
