//! Links on a real disk.
#![cfg(unix)]

use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::{Arc, Mutex};

use acp_core::agent::{AgentServer, Peer, Principal, RemoteAccess, Turn};
use acp_core::store::MemoryStore;
use acp_core::types::{ReadTextFileRequest, StopReason, WriteTextFileRequest};
use acp_core::{ReadFiles, Result, Roots, TokioRuntime, WriteFiles, async_trait};
use acp_testkit::{ScriptedPeer, Value, json};
use futures_util::future::try_join_all;

/// Whatever the path, the same text. It confines nothing, and lets other tasks run in each access.
#[derive(Default)]
struct OneFile(Mutex<String>);

#[async_trait]
impl ReadFiles for OneFile {
    async fn read(&self, _: &Roots, _: ReadTextFileRequest) -> Result<String> {
        Ok(self.0.lock().unwrap().clone())
    }
}

#[async_trait]
impl WriteFiles for OneFile {
    async fn write(&self, _: &Roots, request: WriteTextFileRequest) -> Result<()> {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        *self.0.lock().unwrap() = request.content;
        Ok(())
    }
}

/// Capitalizes the letter `a` through the prompt's first path, `b` through its second, and so on.
fn agent(file: &Arc<OneFile>) -> AgentServer {
    *file.0.lock().unwrap() = "a b".into();
    let prompt = async |turn: Turn| {
        let paths = turn.texts().flat_map(|text| text.split(' ')).zip([["a", "A"], ["b", "B"]]);
        try_join_all(paths.map(|(path, [old, new])| turn.files().edit(path, old, new))).await?;
        Ok(StopReason::EndTurn)
    };
    AgentServer::new("agent", "1", prompt).local_files(file.clone()).store(MemoryStore::new())
}

/// Has the folders `own` and `sibling`, and `alias` leads to `own`.
fn tree() -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    ["own", "sibling"].into_iter().for_each(|it| std::fs::create_dir(top.path().join(it)).unwrap());
    symlink("own", top.path().join("alias")).unwrap();
    top
}

async fn open(agent: AgentServer, peer: Peer, cwd: &Path) -> (ScriptedPeer, Value) {
    let mut client = ScriptedPeer::client_as(peer, agent, &TokioRuntime::current());
    client.call("initialize", json!({ "protocolVersion": 1 })).await;
    let created = client.call("session/new", json!({ "cwd": cwd })).await;
    (client, created["result"]["sessionId"].clone())
}

/// LIST-1, SESS-5
#[tokio::test]
async fn a_folder_or_a_file_under_two_names_is_one() {
    let (top, file) = (tree(), Arc::default());
    let (mut client, session) = open(agent(&file), Peer::local(), &top.path().join("alias")).await;
    for (name, is_same) in [("sibling", false), ("own", true)] {
        let setup = json!({ "sessionId": session, "cwd": top.path().join(name) });
        let listed = client.call("session/list", setup.clone()).await;
        assert_eq!(listed["result"]["sessions"][0]["sessionId"] == session, is_same);
        assert_eq!(client.call("session/load", setup).await["result"].is_object(), is_same);
    }
    let turn = client.prompt(&session, "f ../alias/f").await;
    client.response(turn).await;
    assert_eq!(*file.0.lock().unwrap(), "A B");
}

#[tokio::test]
async fn a_remote_session_follows_no_link_out_of_its_roots() {
    let top = tree();
    for (link, target) in [("out", "../sibling"), ("dangling", "../sibling/new"), ("here", ".")] {
        symlink(target, top.path().join("own").join(link)).unwrap();
    }
    for (cwd, path, is_reached) in [
        ("own", "here/f", true),
        ("alias", "new/f", true),
        ("own", "out/f", false),
        ("own", "out/new/f", false),
        ("own", "dangling", false),
        ("own", "../sibling/f", false),
        ("own", "/etc/f", false),
    ] {
        let agent =
            agent(&Arc::default()).remote_access(RemoteAccess::new().allow_root(top.path()));
        let (mut client, session) =
            open(agent, Peer::remote(Principal::owner()), &top.path().join(cwd)).await;
        let turn = client.prompt(&session, path).await;
        assert_eq!(client.response(turn).await["result"].is_object(), is_reached, "{path}");
    }
}

#[tokio::test]
async fn edits_through_two_hard_links_take_turns() {
    let (top, file) = (tree(), Arc::default());
    std::fs::write(top.path().join("f"), "").unwrap();
    std::fs::hard_link(top.path().join("f"), top.path().join("twin")).unwrap();
    let (mut client, session) = open(agent(&file), Peer::local(), top.path()).await;
    let turn = client.prompt(&session, "f twin").await;
    client.response(turn).await;
    assert_eq!(*file.0.lock().unwrap(), "A B");
}
