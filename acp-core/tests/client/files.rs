//! The order and the paths of the files that a client serves.

use acp_core::types::*;
use acp_core::{Error, ReadFiles, Roots, WriteFiles};

use crate::support::*;

/// A write takes a second for each byte. No file can be read.
#[derive(Clone)]
struct SlowDisk(Sim, Arc<Mutex<Vec<String>>>);

impl SlowDisk {
    fn new(sim: &Sim) -> Self {
        Self(sim.clone(), Arc::default())
    }

    fn written(&self) -> Vec<String> {
        self.1.lock().unwrap().clone()
    }
}

#[async_trait]
impl WriteFiles for SlowDisk {
    async fn write(&self, _: &Roots, request: WriteTextFileRequest) -> Result<()> {
        pass(&self.0, request.content.len() as u64).await;
        self.1.lock().unwrap().push(format!("{} {}", request.path.display(), request.content));
        Ok(())
    }
}

#[async_trait]
impl ReadFiles for SlowDisk {
    async fn read(&self, _: &Roots, request: ReadTextFileRequest) -> Result<String> {
        Err(Error::not_found(request.path.display().to_string()))
    }
}

async fn write(agent: &mut ScriptedPeer, path: &str, content: &str) -> i64 {
    let params = json!({ "sessionId": "s", "path": path, "content": content });
    agent.request("fs/write_text_file", params).await
}

/// CANCEL-7
#[test]
fn writes_to_one_file_keep_their_order_and_a_withdrawn_one_never_starts() {
    simulate(async |sim| {
        let disk = SlowDisk::new(&sim);
        let (_connection, _session, mut agent) =
            open(&sim, client().write_files(disk.clone())).await;
        let started = write(&mut agent, "/project/a", "slow").await;
        let withdrawn = write(&mut agent, "/project/a", "no").await;
        let last = write(&mut agent, "./a", "z").await;
        write(&mut agent, "/project/b", "b").await;
        pass(&sim, 0).await;
        for id in [started, withdrawn] {
            agent.notify("$/cancel_request", json!({ "requestId": id })).await;
        }
        agent.response(last).await;
        assert_eq!(disk.written(), ["/project/b b", "/project/a slow", "/project/a z"]);
        assert_eq!(agent.response(started).await["result"], json!({}));
        assert_eq!(agent.response(withdrawn).await["error"]["code"], -32800);
    });
}

#[test]
fn closing_waits_for_the_write_that_has_started_and_starts_no_other() {
    simulate(async |sim| {
        let disk = SlowDisk::new(&sim);
        let (connection, _session, mut agent) =
            open(&sim, client().write_files(disk.clone())).await;
        write(&mut agent, "/a", "started").await;
        write(&mut agent, "/a", "waiting").await;
        pass(&sim, 0).await;
        join(connection.close(), async { while agent.next().await.is_some() {} }).await;
        assert_eq!(disk.written(), ["/a started"]);
        pass(&sim, 60).await;
        assert_eq!(disk.written().len(), 1);
    });
}

#[test]
fn a_missing_file_is_an_error_except_to_the_agent_that_cannot_bear_one() {
    for (name, expected) in [
        ("other", json!({ "error": { "code": -32002, "message": "/project/new.txt" } })),
        ("gemini-cli", json!({ "result": { "content": "" } })),
    ] {
        simulate(async |sim| {
            let hello = json!({ "protocolVersion": 1, "agentInfo": { "name": name } });
            let (connection, mut agent) =
                greet(&sim, client().read_files(SlowDisk::new(&sim)), hello).await;
            let _session = start(&connection, &mut agent, json!({ "sessionId": "s" })).await;
            let read = json!({ "sessionId": "s", "path": "new.txt" });
            let answer = agent.call("fs/read_text_file", read).await;
            assert_eq!(
                [&answer["error"], &answer["result"]],
                [&expected["error"], &expected["result"]]
            );
        });
    }
}

#[test]
fn a_canonical_windows_folder_is_sent_as_programs_expect_it() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), json!({})).await;
        for (folder, sent) in [(r"\\?\C:\a", r"C:\a"), (r"\\?\UNC\host\a", r"\\host\a")] {
            let answered = answer(&mut agent, "session/new", json!({ "sessionId": sent }));
            assert_eq!(join(connection.new_session(folder), answered).await.1["cwd"], sent);
        }
    });
}
