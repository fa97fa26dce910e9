//! Files and terminals that a client serves.

use acp_core::types::*;
use acp_core::{ReadFiles, Roots};

use crate::support::*;

#[derive(Clone, Default)]
struct Fake(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl ReadFiles for Fake {
    async fn read(&self, roots: &Roots, request: ReadTextFileRequest) -> Result<String> {
        match request.path.to_str() {
            Some("/slow") => std::future::pending().await,
            Some("/panic") => std::panic::resume_unwind(Box::new(())),
            _ => Ok(roots.cwd.display().to_string()),
        }
    }
}

#[async_trait]
impl Terminals for Fake {
    async fn create(
        &self,
        _: &Roots,
        request: CreateTerminalRequest,
    ) -> Result<Box<dyn RunningTerminal>> {
        self.0.lock().unwrap().push(format!(
            "{:?} {:?}",
            request.cwd.unwrap(),
            request.output_byte_limit.unwrap()
        ));
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl RunningTerminal for Fake {
    async fn output(&self) -> Result<TerminalOutputResponse> {
        Ok(TerminalOutputResponse::new("", false))
    }

    async fn wait(&self) -> Result<TerminalExitStatus> {
        std::future::pending().await
    }

    async fn kill(&self) -> Result<()> {
        self.0.lock().unwrap().push("killed".into());
        Ok(())
    }
}

/// CANCEL-7, GAP-4
#[test]
fn callbacks_run_side_by_side_and_each_is_answered() {
    simulate(async |sim| {
        let (_connection, _session, mut agent) =
            open(&sim, client().read_files(Fake::default())).await;
        let slow =
            agent.request("fs/read_text_file", json!({ "sessionId": "s", "path": "/slow" })).await;
        for (method, session, path, expected) in [
            ("fs/read_text_file", "s", "/a", Value::Null),
            ("fs/read_text_file", "s", "/panic", json!(-32603)),
            ("fs/read_text_file", "other", "/a", json!(-32002)),
            ("fs/write_text_file", "s", "/a", json!(-32601)),
        ] {
            let answer = agent
                .call(method, json!({ "sessionId": session, "path": path, "content": "" }))
                .await;
            assert_eq!(answer["error"]["code"], expected);
        }
        agent.notify("$/cancel_request", json!({ "requestId": slow })).await;
        assert_eq!(agent.response(slow).await["error"]["code"], -32800);
    });
}

#[test]
fn an_agent_may_read_while_it_creates_the_session() {
    simulate(async |sim| {
        let (connection, mut agent) =
            connect(&sim, client().read_files(Fake::default()), json!({})).await;
        let create = async {
            let request = agent.expect("session/new").await;
            let read = agent
                .call(
                    "fs/read_text_file",
                    json!({ "sessionId": "s", "path": "/project/AGENTS.md" }),
                )
                .await;
            agent.respond(&request, json!({ "sessionId": "s" })).await;
            read
        };
        assert_eq!(
            join(connection.new_session("/project"), create).await.1["result"]["content"],
            "/project"
        );
    });
}

/// TERM-2
#[test]
fn a_terminal_is_bounded_and_ends_with_its_release_or_its_connection() {
    simulate(async |sim| {
        let fake = Fake::default();
        let (_connection, _session, mut agent) = open(&sim, client().terminals(fake.clone())).await;
        let created =
            agent.call("terminal/create", json!({ "sessionId": "s", "command": "a" })).await;
        agent
            .call(
                "terminal/create",
                json!({ "sessionId": "s", "command": "b", "outputByteLimit": u64::MAX }),
            )
            .await;
        let first = json!({ "sessionId": "s", "terminalId": created["result"]["terminalId"] });
        agent.call("terminal/release", first.clone()).await;
        assert_eq!(agent.call("terminal/output", first).await["error"]["code"], -32002);
        drop(agent);
        pass(&sim, 0).await;
        assert_eq!(
            *fake.0.lock().unwrap(),
            [r#""/project" 1048576"#, r#""/project" 16777216"#, "killed", "killed"]
        );
    });
}

#[test]
fn a_dropped_sessions_command_does_not_run_in_the_folder_of_the_next() {
    simulate(async |sim| {
        let fake = Fake::default();
        let (connection, session, mut agent) = open(&sim, client().terminals(fake.clone())).await;
        session.prompt("clean up").await.unwrap();
        drop(session);
        let serve = async {
            let request = agent.expect("session/new").await;
            let late = json!({ "sessionId": "s", "command": "make clean" });
            let refusal = agent.call("terminal/create", late).await;
            agent.respond(&request, json!({ "sessionId": "other" })).await;
            refusal
        };
        let (_other, refusal) = join(connection.new_session("/elsewhere"), serve).await;
        assert_eq!(*fake.0.lock().unwrap(), [""; 0]);
        assert_eq!(refusal["error"]["code"], -32002);
    });
}
