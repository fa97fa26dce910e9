//! The editor agent as a real process, whose turns are disturbed.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

/// Dropping it is `kill -9`.
struct Agent {
    child: Child,
    frames: Lines<BufReader<ChildStdout>>,
}

impl Agent {
    fn start(folder: &Path) -> Self {
        Self::start_under(1, folder)
    }

    fn start_under(version: u8, folder: &Path) -> Self {
        let program = std::env::current_exe()
            .unwrap()
            .ancestors()
            .nth(2)
            .unwrap()
            .join("examples/editor-agent");
        let mut child = Command::new(program)
            .args((version == 2).then_some("--v2"))
            .arg("--store")
            .arg(folder.join("s.db"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut agent =
            Self { frames: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        agent.call("initialize", json!({ "protocolVersion": version }));
        agent
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// The frames that a request leads to, as far as they are taken. Every tool is allowed.
    fn request(&mut self, method: &str, params: Value) -> impl Iterator<Item = Value> + use<'_> {
        self.send(json!({ "id": 1, "method": method, "params": params }));
        let mut is_answered = false;
        std::iter::from_fn(move || {
            let frame: Value =
                serde_json::from_str(&(!is_answered).then(|| self.frames.next())??.unwrap())
                    .unwrap();
            if frame["method"] == "session/request_permission" {
                self.send(json!({ "id": frame["id"], "result": { "outcome": { "outcome": "selected", "optionId": "allow" } } }));
            }
            is_answered = frame.get("method").is_none();
            Some(frame)
        })
    }

    /// The next frame that has `text`.
    fn read_to(&mut self, text: &str) -> Value {
        let found = self.frames.by_ref().map(Result::unwrap).find(|frame| frame.contains(text));
        serde_json::from_str(&found.unwrap()).unwrap()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params).last().unwrap()["result"].clone()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// The agent runs on while the test reads, so the kill falls at a different point each time.
#[test]
fn whenever_it_is_killed_answered_turns_survive_and_no_tool_call_stays_open() {
    let folder = tempfile::tempdir().unwrap();
    let mut setup = Agent::start(folder.path())
        .call("session/new", json!({ "cwd": folder.path(), "mcpServers": [] }));
    setup["cwd"] = json!(folder.path());
    let (mut answered, mut failed_calls) = (Vec::new(), 0);
    for round in 0..40 {
        let mut agent = Agent::start(folder.path());
        let replay: Vec<_> = agent.request("session/load", setup.clone()).collect();
        assert!(replay.last().unwrap()["result"].is_object(), "{replay:?}");
        let updates: Vec<_> = replay.iter().map(|frame| &frame["params"]["update"]).collect();

        let texts: Vec<_> =
            updates.iter().filter_map(|update| update["content"]["text"].as_str()).collect();
        assert!(
            answered
                .iter()
                .all(|prompt: &String| texts.windows(2).any(|pair| pair == [prompt, "written"])),
            "{texts:?}"
        );
        let statuses = updates.iter().filter_map(|update| {
            Some((update["toolCallId"].as_str()?, update["status"].as_str()?))
        });
        let statuses: std::collections::HashMap<_, _> = statuses.collect();
        assert!(
            statuses.values().all(|status| ["completed", "failed"].contains(status)),
            "{statuses:?}"
        );
        failed_calls += statuses.values().filter(|status| **status == "failed").count();

        let text = format!("/write a.txt {round}");
        let prompt = json!({ "sessionId": setup["sessionId"], "prompt": [{ "type": "text", "text": text }] });
        if agent
            .request("session/prompt", prompt)
            .take(round % 8)
            .any(|frame| frame["result"]["stopReason"] == "end_turn")
        {
            answered.push(text);
        }
    }
    assert!(!answered.is_empty() && failed_calls > 0, "the kills missed a case");
}

#[test]
fn whenever_it_is_killed_a_prompt_that_is_retried_enters_the_conversation_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut agent = Agent::start_under(2, folder.path());
    let session = agent.call("session/new", json!({ "cwd": folder.path() }))["sessionId"].clone();
    let mut resume = json!({ "sessionId": session, "cwd": folder.path() });
    let mut messages = Vec::new();
    for round in 0..12 {
        let text = json!([{ "type": "text", "text": format!("/write a.txt {round}") }]);
        let prompt =
            json!({ "sessionId": session, "prompt": text, "idempotencyKey": round.to_string() });
        agent.send(json!({ "id": 2, "method": "session/prompt", "params": prompt }));
        // A turn gets as far as its question, which is at least four frames.
        agent.frames.by_ref().take(round % 4).for_each(drop);
        drop(agent);
        agent = Agent::start_under(2, folder.path());
        agent.call("session/resume", resume.clone());
        messages.push(agent.call("session/prompt", prompt)["messageId"].clone());
        agent.call("session/close", resume.clone());
        agent.call("session/resume", resume.clone());
    }
    resume["replayFrom"] = json!({ "type": "start" });
    let replay: Vec<_> = agent.request("session/resume", resume).collect();
    let updates = replay.iter().map(|frame| &frame["params"]["update"]);
    let prompts = updates.filter(|update| update["sessionUpdate"] == "user_message");
    assert!(prompts.map(|update| &update["messageId"]).eq(&messages), "{replay:?}");
}

#[test]
fn a_write_fails_if_the_file_has_changed_since_it_was_shown() {
    let folder = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(folder.path());
    let session = agent.call("session/new", json!({ "cwd": folder.path(), "mcpServers": [] }));
    let file = folder.path().join("a.txt");
    // The first is shown as a new file, and the second as a change.
    for typed in ["one", "two"] {
        let prompt = json!({ "sessionId": session["sessionId"], "prompt": [{ "type": "text", "text": "/write a.txt new" }] });
        agent.send(json!({ "id": 1, "method": "session/prompt", "params": prompt }));
        let question = agent.read_to("session/request_permission");
        std::fs::write(&file, typed).unwrap();
        agent.send(json!({ "id": question["id"], "result": { "outcome": { "outcome": "selected", "optionId": "allow" } } }));
        let said = agent.read_to("agent_message_chunk").to_string();
        agent.read_to("end_turn");
        assert!(said.contains("has changed"), "{said}");
        assert_eq!(std::fs::read_to_string(&file).unwrap(), typed);
    }
}

#[test]
fn a_file_whose_diff_fits_no_frame_can_be_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(folder.path());
    let session = agent.call("session/new", json!({ "cwd": folder.path(), "mcpServers": [] }));
    // Each of these takes six bytes in JSON.
    std::fs::write(folder.path().join("a.txt"), vec![1; 11 << 20]).unwrap();
    let prompt = json!({ "sessionId": session["sessionId"], "prompt": [{ "type": "text", "text": "/write a.txt new" }] });
    agent.call("session/prompt", prompt);
    assert_eq!(folder.path().join("a.txt").metadata().unwrap().len(), 3);
}
