//! Changes to files: none is lost, and each is reported as it went.

use std::sync::Mutex;

use acp_core::types::ToolCallStatus::{Completed, Failed};
use acp_core::types::{ReadTextFileRequest, ToolCallContent, WriteTextFileRequest};
use acp_core::{ReadFiles, Roots, WriteFiles};
use futures_util::FutureExt;
use futures_util::future::try_join_all;

use crate::support::*;

const WRITE: &str = "fs/write_text_file";

/// Whatever the path, the same text. Each access takes a second.
#[derive(Clone)]
struct OneFile(World, Arc<Mutex<String>>);

impl OneFile {
    fn new(world: &World, text: &str) -> Self {
        Self(world.clone(), Arc::new(Mutex::new(text.into())))
    }

    fn text(&self) -> String {
        self.1.lock().unwrap().clone()
    }
}

#[async_trait]
impl ReadFiles for OneFile {
    async fn read(&self, _: &Roots, _: ReadTextFileRequest) -> Result<String> {
        self.0.pass(1).await;
        Ok(self.text())
    }
}

#[async_trait]
impl WriteFiles for OneFile {
    async fn write(&self, _: &Roots, request: WriteTextFileRequest) -> Result<()> {
        self.0.pass(1).await;
        *self.1.lock().unwrap() = request.content;
        Ok(())
    }
}

async fn without_files(world: &World, agent: impl Into<Arc<AgentServer>>) -> (ScriptedPeer, Value) {
    let mut client = ScriptedPeer::client_of(agent, &world.sim);
    let session = client.start_session(json!({})).await;
    (client, session)
}

#[test]
fn overlapping_edits_from_any_turn_or_connection_are_all_kept() {
    simulate(async |world| {
        let file = OneFile::new(&world, "a b c d");
        let agent = world.agent(async |turn, _| {
            let words = turn.texts().next().unwrap().split(' ').zip(["f", "../project/./f"]);
            let edits = words.map(async |(word, path)| {
                turn.files().edit(path, word, &word.to_uppercase()).await
            });
            try_join_all(edits).await.map(|_| EndTurn)
        });
        let agent = Arc::new(agent.local_files(file.clone()));
        let (mut first, one) = without_files(&world, agent.clone()).await;
        let (mut second, other) = without_files(&world, agent).await;
        let turn = first.prompt(&one, "a b").await;
        assert_eq!(second.turn(&other, "c d").await, "end_turn");
        assert_eq!((first.ending(turn).await, file.text()), (json!("end_turn"), "A B C D".into()));
    });
}

#[test]
fn a_parked_edit_holds_nothing_up_and_a_dropped_one_changes_nothing() {
    simulate(async |world| {
        let file = OneFile::new(&world, "a b c");
        let agent = world.agent(async |turn, _| {
            let mut parked = Box::pin(turn.files().edit("f", "a", "A"));
            assert!(parked.as_mut().now_or_never().is_none());
            assert!(turn.files().edit("f", "b", "B").now_or_never().is_none());
            turn.files().edit("f", "c", "C").await.map(|_| EndTurn)
        });
        let (mut client, session) = without_files(&world, agent.local_files(file.clone())).await;
        assert_eq!(
            (client.turn(&session, "").await, file.text()),
            (json!("end_turn"), "A b C".into())
        );
    });
}

#[test]
fn a_write_waits_until_the_client_has_answered_a_cancelled_one() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            turn.files().write("f", turn.texts().collect::<String>()).await.map(|()| EndTurn)
        });
        let (mut client, first) = world.open(agent).await;
        let second = client.call("session/new", new_session()).await["result"]["sessionId"].clone();
        client.prompt(&first, "early").await;
        let early = client.expect(WRITE).await;
        client.cancel(&first).await;
        client.prompt(&second, "late").await;
        world.pass(1).await;
        client.call("_ping", json!({})).await;
        assert_eq!(client.kinds().iter().filter(|kind| **kind == WRITE).count(), 1);
        client.respond(&early, json!({})).await;
        assert_eq!(client.expect(WRITE).await["params"]["content"], "late");
    });
}

#[test]
fn a_planned_edit_survives_our_own_edits_and_no_other_change() {
    simulate(async |world| {
        let file = OneFile::new(&world, "a b c");
        let typed = file.clone();
        let agent = world.agent(move |turn, world| {
            let typed = typed.clone();
            async move {
                let plan = async |word: &str| turn.files().plan_edit("f", word, "-").await;
                let (a, b, c) = (plan("a").await?, plan("b").await?, plan("c").await?);
                world.note(b.diff().new_text);
                try_join_all([a.apply(), b.apply()]).await?;
                typed.1.lock().unwrap().push('!');
                c.apply().await.map(|_| EndTurn)
            }
        });
        let (mut client, session) = without_files(&world, agent.local_files(file.clone())).await;
        let turn = client.prompt(&session, "").await;
        assert!(message(&client.response(turn).await).contains("changed since the edit was shown"));
        assert_eq!((world.notes(), file.text()), (vec!["a - c".into()], "- - c!".into()));
    });
}

#[test]
fn a_planned_write_replaces_only_the_text_that_was_shown() {
    simulate(async |world| {
        let file = OneFile::new(&world, "old");
        let agent = world.agent(async |turn, world| {
            let plan = async |text: &str| turn.files().plan_write("f", text).await;
            let (first, second) = (plan("first").await?, plan("second").await?);
            world.note(first.diff().old_text.unwrap());
            first.apply().await?;
            second.apply().await.map(|_| EndTurn)
        });
        let (mut client, session) = without_files(&world, agent.local_files(file.clone())).await;
        let turn = client.prompt(&session, "").await;
        assert!(message(&client.response(turn).await).contains("changed since the edit was shown"));
        assert_eq!((world.notes(), file.text()), (vec!["old".into()], "first".into()));
    });
}

#[test]
fn a_diff_that_passes_the_frame_limit_does_not_fail_its_edit() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.frame_bytes = 5000;
        let lines = "line\n".repeat(1000);
        let file = OneFile::new(&world, &format!("{lines}old\n{lines}"));
        let agent = world.agent(async |turn, _| {
            for (old, new) in [("old", "new".to_owned()), ("new", "wide ".repeat(2000))] {
                let call = turn.tool_call(Tool::new("Edit", &())).await?;
                let edit = async |output: ToolOutput| {
                    output.show(turn.files().edit("f", old, &new).await?).await
                };
                call.run_unasked(edit).await?;
            }
            Ok(EndTurn)
        });
        let (mut client, session) =
            without_files(&world, agent.local_files(file).limits(limits)).await;
        assert_eq!(client.turn(&session, "").await, "end_turn");
        let [small, large] = &client.tools()[..] else { panic!() };
        let [ToolCallContent::Diff(diff)] = &small.content[..] else { panic!("{small:?}") };
        assert_eq!(diff.new_text, "line\nline\nline\nnew\nline\nline\nline\n");
        assert_eq!(large.content, [r#"The change to "/project/f" is too large to show."#.into()]);
        assert_eq!([&small.status, &large.status], [&Some(Completed); 2]);
    });
}

#[test]
fn after_a_cancel_a_tool_is_completed_only_if_it_ended_with_a_confirmed_write() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let tools = ["goes on", "confirmed", "refused"].map(async |name| {
                let call = turn.tool_call(Tool::new(name, &())).await?;
                call.run_unasked(async |_| {
                    turn.files().write(name, name).await?;
                    turn.files().read(name).await
                })
                .await
            });
            try_join_all(tools).await.map(|_| EndTurn)
        });
        let (mut client, session) = world.open(agent.store(MemoryStore::new())).await;
        let turn = client.prompt(&session, "").await;
        let mut writes = std::collections::BTreeMap::new();
        while writes.len() < 3 {
            let write = client.expect(WRITE).await;
            writes.insert(write["params"]["content"].as_str().unwrap().to_owned(), write);
        }
        client.respond(&writes["goes on"], json!({})).await;
        client.expect("fs/read_text_file").await;
        client.cancel(&session).await;
        world.pass(1).await;
        client.respond(&writes["confirmed"], json!({})).await;
        client.send(json!({ "id": writes["refused"]["id"], "error": { "code": -32800, "message": "no" } })).await;
        assert_eq!(client.ending(turn).await, "cancelled");
        let mut endings: Vec<_> =
            client.tools().into_iter().map(|it| (it.title, it.status.unwrap())).collect();
        endings.sort_by(|a, b| a.0.cmp(&b.0));
        assert_eq!(
            endings,
            [
                ("confirmed".into(), Completed),
                ("goes on".into(), Failed),
                ("refused".into(), Failed)
            ]
        );
    });
}
