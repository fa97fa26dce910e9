//! Tool calls: content that is appended, and calls that are cancelled one by one.

use acp_core::types::{ReadTextFileRequest, WriteTextFileRequest};
use acp_core::{ReadFiles, Roots, WriteFiles};
use futures_util::future::try_join;

use super::support::*;

/// Notes each write, which takes two seconds.
struct SlowDisk(World);

#[async_trait]
impl ReadFiles for SlowDisk {
    async fn read(&self, _: &Roots, _: ReadTextFileRequest) -> Result<String> {
        Ok("on disk".into())
    }
}

#[async_trait]
impl WriteFiles for SlowDisk {
    async fn write(&self, _: &Roots, request: WriteTextFileRequest) -> Result<()> {
        self.0.pass(2).await;
        self.0.note(request.content);
        Ok(())
    }
}

async fn cancel_call(client: &mut ScriptedPeer, session: &Value, id: &str) -> String {
    outline(
        &client.call("tool_call/cancel", json!({ "sessionId": session, "toolCallId": id })).await,
    )
}

#[test]
fn content_is_sent_once_unless_it_is_replaced() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let work = async |output: ToolOutput| {
                output.show("draft").await?;
                output.update(|call| call.with_content(["start".into()])).await?;
                for line in 0..100 {
                    output.show(format!("line {line}.")).await?;
                }
                Err::<(), _>(Error::other("broke"))
            };
            turn.run_tool(Tool::new("Build", &()).id("build"), work).await.ok();
            Ok(EndTurn)
        });
        let (mut client, session) = world.start(&serving(agent.unattended())).await;
        client.run(&session, "go").await;
        let (wire, live) = (json!(client.received()).to_string(), client.calls());
        assert!((0..100).all(|line| wire.matches(&format!("line {line}.")).count() == 1));
        let texts = texts_of(&live["build"]);
        assert_eq!((texts.len(), texts[0], texts[101]), (102, "start", "broke"));
        client.resume(&session, true).await;
        assert_eq!(client.calls(), live);
    });
}

#[test]
fn one_call_is_cancelled_while_the_other_and_the_turn_go_on() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let run = |id| {
                turn.run_tool(Tool::new(id, &()).id(id), async |_| {
                    world.pass(2).await;
                    Ok(())
                })
            };
            turn.say(format!("{:?}", try_join(run("a"), run("b")).await?)).await.map(|()| EndTurn)
        });
        let (mut client, session) = world.start(&serving(agent.unattended())).await;
        client.prompt(&session, "go").await;
        world.news(&mut client).await;
        assert_eq!(cancel_call(&mut client, &session, "unknown").await, "-32602");
        assert_eq!(cancel_call(&mut client, &session, "a").await, "answer");
        assert_eq!(client.idle(&session).await, "end_turn");
        assert_eq!(client.said(), ["(None, Some(()))"]);
        for (id, status) in [("a", "cancelled"), ("b", "completed")] {
            let call = &client.calls()[id];
            assert_eq!((&call["status"], &call["capabilities"]), (&json!(status), &Value::Null));
            assert_eq!(cancel_call(&mut client, &session, id).await, "-32602");
        }
    });
}

#[test]
fn a_write_that_is_under_way_is_finished_and_no_other_begins() {
    for (writes, status) in [(1, "completed"), (2, "cancelled")] {
        simulate(async |world| {
            let agent = world.agent(move |turn, _| async move {
                let work = async |_| {
                    for _ in 0..writes {
                        turn.files().write("a", "written").await?;
                    }
                    Ok(())
                };
                turn.run_tool(Tool::new("Write", &()).id("write"), work).await.map(|_| EndTurn)
            });
            let agent = serving(agent.unattended().local_files(SlowDisk(world.clone())));
            let (mut client, session) = world.start(&agent).await;
            client.prompt(&session, "go").await;
            world.news(&mut client).await;
            assert_eq!(cancel_call(&mut client, &session, "write").await, "answer");
            assert_eq!(client.update_with("/status").await["status"], status);
            assert_eq!((world.notes(), world.seconds()), (vec!["written".into()], 2));
        });
    }
}

/// A simulated blocking job cannot last, so this one runs on a thread.
#[tokio::test]
async fn a_blocking_job_is_waited_for() {
    let (started, has_started) = futures_channel::oneshot::channel();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let ends = std::sync::Mutex::new(Some((started, released)));
    let agent = AgentServer::new("agent", "1", move |turn: Turn| {
        let (started, released) = ends.lock().unwrap().take().unwrap();
        async move {
            let work = async |_| {
                turn.blocking(move || (started.send(()), released.recv())).await?.1.ok();
                turn.say("finished").await?;
                pending::<Result<()>>().await
            };
            turn.run_tool(Tool::new("Block", &()).id("block"), work).await.map(|_| EndTurn)
        }
    });
    let runtime = acp_core::TokioRuntime::current();
    let mut client = ScriptedPeer::client_of(serving(agent.unattended()), &runtime);
    client.call("initialize", hello()).await;
    let session = client.call("session/new", new_session()).await["result"]["sessionId"].clone();
    client.prompt(&session, "go").await;
    has_started.await.unwrap();
    assert_eq!(cancel_call(&mut client, &session, "block").await, "answer");
    client.call("session/list", json!({})).await;
    assert_eq!(client.calls()["block"]["status"], "in_progress");
    drop(release);
    assert_eq!(client.idle(&session).await, "end_turn");
    assert_eq!(
        (client.said(), &client.calls()["block"]["status"]),
        (vec!["finished"], &json!("cancelled"))
    );
}

#[test]
fn a_call_that_was_cancelled_has_failed_for_a_client_of_version_1() {
    simulate(async |world| {
        let agent = serving(worker(&world));
        let (mut client, session) = world.start(&agent).await;
        client.prompt(&session, "ask").await;
        client.expect(ASK).await;
        let mut old = world.join(agent, Peer::local()).await;
        old.reopen("load", &session).await;
        assert_eq!(old.tools()[0].status, Some(types::ToolCallStatus::Failed));
    });
}

#[test]
fn files_are_the_agents_own_and_a_remote_client_needs_leave_to_reach_them() {
    let allowed = || RemoteAccess::new().allow_root("/project");
    for (peer, access, path, expected) in [
        (Peer::local as fn() -> _, RemoteAccess::new(), "a", "on disk"),
        (remote, RemoteAccess::new(), "a", "allow_root"),
        (remote, allowed(), "a", "on disk"),
        (remote, allowed().allow_root("/other"), "/other/a", "outside"),
    ] {
        simulate_once(async |world| {
            let agent = world.agent(async |turn, _| {
                let read = turn.files().read(turn.texts().next().unwrap()).await;
                turn.say(read.unwrap_or_else(|error| error.to_string())).await.map(|()| EndTurn)
            });
            let agent = agent.local_files(SlowDisk(world.clone())).remote_access(access.clone());
            let (mut client, session) = world.start_as(&serving(agent), peer()).await;
            client.run(&session, path).await;
            assert!(client.said()[0].contains(expected), "{:?}", client.said());
        });
    }
}
