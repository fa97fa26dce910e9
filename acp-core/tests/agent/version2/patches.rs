//! Diffs, which version 2 sends as patches.

use acp_core::types::{Diff, ToolCall};

use super::support::*;

/// Shows a change to lines 2 and 900 of a long file, and a new file.
fn editor(world: &World) -> AgentServer {
    world.agent(async |turn, _| {
        let old: String = (1..=1000).map(|line| format!("line {line}\n")).collect();
        let new = old.replace("line 2\n", "").replace("line 900\n", "changed\n");
        let diffs =
            [Diff::new("/project/a", new).with_old_text(old), Diff::new("/project/b c", "new")];
        let call = ToolCall::new("edit", "Edit").with_content(diffs.map(Into::into));
        turn.update(call).await.map(|()| EndTurn)
    })
}

/// The lines of all patches that say where a change is.
fn places(client: &ScriptedPeer) -> Vec<String> {
    let call = client.calls().remove("edit").unwrap();
    let patches = call["content"].as_array().unwrap().iter().map(|it| &it["patch"]["text"]);
    let lines = patches.flat_map(|patch| patch.as_str().unwrap().lines());
    lines.filter(|line| line.starts_with("@@")).map(Into::into).collect()
}

#[test]
fn a_patch_has_the_files_own_line_numbers_also_once_the_history_has_cut_it_down() {
    simulate_once(async |world| {
        let (mut client, session) = world.start(&serving(editor(&world))).await;
        client.run(&session, "go").await;
        let expected = ["@@ -1,5 +1,4 @@", "@@ -897,7 +896,7 @@", "@@ -0,0 +1 @@"];
        assert_eq!(places(&client), expected);
        let added = &client.calls()["edit"]["content"][1];
        assert_eq!(added["changes"][0]["operation"], "add");
        assert_eq!(added["changes"][0]["path"], "/project/b c");
        client.resume(&session, true).await;
        assert_eq!(places(&client), expected);
        assert!(!json!(client.received()).to_string().contains("firstLines"));
    });
}

#[test]
fn a_client_of_version_1_gets_plain_texts() {
    simulate_once(async |world| {
        let (mut client, session) = world.open(editor(&world).store(MemoryStore::new())).await;
        client.turn(&session, "go").await;
        client.reopen("load", &session).await;
        let content = client.updates("tool_call")[1]["update"]["content"].as_array().unwrap();
        assert_eq!(content.len(), 3);
        assert!(content.iter().all(|diff| diff["newText"].is_string() && diff["_meta"].is_null()));
    });
}
