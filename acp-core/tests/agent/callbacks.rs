//! Files and terminals.

use acp_core::types::{ReadTextFileRequest, WriteTextFileRequest};
use acp_core::{ReadFiles, Roots, WriteFiles};

use crate::support::*;

/// Does what the prompt says, and says what came of it.
fn caller(world: &World) -> AgentServer {
    let agent = world.agent(async |turn, _| {
        let outcome = match turn.texts().next().unwrap() {
            "read" => turn.files().read("./a.txt").await,
            "write" => turn.files().write("a.txt", "text").await.map(|()| "written".into()),
            "edit" => turn.files().edit("a.txt", "one", "two").await.map(|diff| diff.new_text),
            _ => turn.terminal(Command::new("sleep")).await?.wait().await.map(|_| "exited".into()),
        };
        turn.say(outcome.unwrap_or_else(|error| format!("{:?}", error.kind()))).await?;
        Ok(EndTurn)
    });
    agent.local_files(FakeDisk(world.clone()))
}

struct FakeDisk(World);

#[async_trait]
impl ReadFiles for FakeDisk {
    async fn read(&self, _: &Roots, _: ReadTextFileRequest) -> Result<String> {
        Ok("disk one".into())
    }
}

#[async_trait]
impl WriteFiles for FakeDisk {
    async fn write(&self, _: &Roots, request: WriteTextFileRequest) -> Result<()> {
        self.0.pass(1).await;
        self.0.note(request.content);
        Ok(())
    }
}

/// Runs a turn, answers its reads with `texts`, and returns the last thing said.
async fn said(client: &mut ScriptedPeer, session: &Value, text: &str, texts: &[&str]) -> String {
    let turn = client.prompt(session, text).await;
    for text in texts {
        let read = client.expect("fs/read_text_file").await;
        assert_eq!(read["params"]["path"], "/project/a.txt");
        client.respond(&read, json!({ "content": text })).await;
    }
    client.response(turn).await;
    client.said().last().unwrap().to_string()
}

/// INIT-4, INIT-8
#[test]
fn the_disk_is_used_only_when_the_client_offers_no_files() {
    simulate(async |world| {
        for (files, text, expected) in [
            (json!({}), "edit", "disk two"),
            (json!({ "writeTextFile": true }), "read", "Unsupported"),
            (json!({ "writeTextFile": true }), "edit", "Unsupported"),
            (json!({ "readTextFile": true }), "write", "Unsupported"),
            (json!({ "readTextFile": true }), "edit", "Unsupported"),
        ] {
            let mut client = ScriptedPeer::client_of(caller(&world), &world.sim);
            let session = client.start_session(json!({ "fs": files })).await;
            assert_eq!(said(&mut client, &session, text, &[]).await, expected);
            assert_eq!(client.turn(&session, "run").await, -32603);
        }
        assert_eq!(world.notes(), ["disk two"]);
    });
}

#[test]
fn a_remote_client_reaches_the_disk_only_where_it_is_allowed() {
    simulate(async |world| {
        for (access, expected) in [
            (RemoteAccess::new(), "Refused"),
            (RemoteAccess::new().allow_root("/project"), "disk one"),
        ] {
            let mut client = ScriptedPeer::client_as(
                Peer::remote(Principal::owner()),
                caller(&world).remote_access(access),
                &world.sim,
            );
            let session = client.start_session(json!({})).await;
            assert_eq!(said(&mut client, &session, "read", &[]).await, expected);
        }
    });
}

#[test]
fn a_read_that_is_late_or_too_large_fails_and_never_falls_back() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.file_bytes = 5;
        let (mut client, session) = world.open(caller(&world).limits(limits)).await;
        assert_eq!(said(&mut client, &session, "read", &["12345"]).await, "12345");
        assert_eq!(said(&mut client, &session, "read", &["123456"]).await, "Limit");
        assert_eq!(
            (said(&mut client, &session, "read", &[]).await, world.seconds()),
            ("TimedOut".into(), 20)
        );
    });
}

#[test]
fn a_bad_frame_fails_the_call_that_it_answers() {
    simulate(async |world| {
        let (mut client, session) = world.open(caller(&world)).await;
        let turn = client.prompt(&session, "read").await;
        let read = client.expect("fs/read_text_file").await;
        client
            .send_text(format!(
                r#"{{"jsonrpc":"2.0","id":{},"result":{{"content":"cut"#,
                read["id"]
            ))
            .await;
        client.response(turn).await;
        assert_eq!((client.said(), world.seconds()), (vec!["Other"], 0));
    });
}

#[test]
fn an_edit_that_finds_the_text_changed_writes_nothing() {
    simulate(async |world| {
        let (mut client, session) = world.open(caller(&world)).await;
        assert_eq!(said(&mut client, &session, "edit", &["one", "one!"]).await, "Other");
        assert!(!client.kinds().contains(&"fs/write_text_file"));
    });
}

#[test]
fn a_write_that_times_out_has_an_unknown_outcome_and_is_not_sent_again() {
    simulate(async |world| {
        let (mut client, session) = world.open(caller(&world)).await;
        assert_eq!(said(&mut client, &session, "write", &[]).await, "OutcomeUnknown");
        assert_eq!(
            client.kinds()[2..],
            ["fs/write_text_file", "$/cancel_request", "agent_message_chunk", "answer"]
        );
    });
}

#[test]
fn cancelled_waits_for_a_write_that_has_begun() {
    simulate(async |world| {
        let (mut client, session) = world.open(caller(&world)).await;
        let turn = client.prompt(&session, "write").await;
        let write = client.expect("fs/write_text_file").await;
        client.cancel(&session).await;
        client.expect("$/cancel_request").await;
        world.pass(1).await;
        client.call("_ping", json!({})).await;
        assert!(client.received().iter().all(|frame| frame["result"]["stopReason"].is_null()));
        client.respond(&write, json!({})).await;
        assert_eq!(client.ending(turn).await, "cancelled");

        let mut client = ScriptedPeer::client_of(caller(&world), &world.sim);
        let session = client.start_session(json!({})).await;
        let turn = client.prompt(&session, "write").await;
        world.pass(0).await;
        client.cancel(&session).await;
        assert_eq!(
            (client.ending(turn).await, world.notes()),
            (json!("cancelled"), vec!["text".into()])
        );
    });
}

/// TERM-1
#[test]
fn a_terminal_is_released_once_however_late_its_creation_is_answered() {
    simulate(async |world| {
        for answered in ["before the cancel", "after the cancel", "after the turn"] {
            let (mut client, session) = world.open(caller(&world)).await;
            let turn = client.prompt(&session, "run").await;
            let create = client.expect("terminal/create").await;
            if answered != "before the cancel" {
                client.cancel(&session).await;
            }
            if answered == "after the turn" {
                assert_eq!(client.ending(turn).await, "cancelled");
                world.pass(3600).await;
            }
            client.respond(&create, json!({ "terminalId": "t" })).await;
            client.cancel(&session).await;
            let release = client.expect("terminal/release").await;
            client.respond(&release, json!({})).await;
            assert_eq!(
                (&release["params"]["terminalId"], client.ending(turn).await),
                (&json!("t"), json!("cancelled"))
            );
            client.call("_ping", json!({})).await;
            assert_eq!(
                client.kinds().iter().filter(|kind| **kind == "terminal/release").count(),
                1
            );
        }
    });
}

#[test]
fn lines_of_a_file_are_asked_for_by_their_range() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            turn.say(turn.files().read_lines("a", 10, 2).await?).await.map(|()| EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        let read = client.expect("fs/read_text_file").await;
        let expected =
            json!({ "sessionId": session, "path": "/project/a", "line": 10, "limit": 2 });
        assert_eq!(read["params"], expected);
        client.respond(&read, json!({ "content": "two\nlines\n" })).await;
        client.response(turn).await;
        assert_eq!(client.said(), ["two\nlines\n"]);
    });
}

#[test]
fn a_late_answer_from_an_earlier_opening_completes_no_call_of_a_later_one() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            turn.terminal(Command::new("make")).await?.wait().await?;
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent.store(MemoryStore::new())).await;
        let mut creates = Vec::new();
        for _ in 0..2 {
            client.call("session/close", json!({ "sessionId": session })).await;
            client.reopen("resume", &session).await;
            client.prompt(&session, "go").await;
            creates.push(client.expect("terminal/create").await);
        }
        client.respond(&creates[0], json!({ "terminalId": "old" })).await;
        let next = client.next().await.unwrap();
        assert_eq!([&next["method"], &next["params"]["terminalId"]], ["terminal/release", "old"]);
    });
}
