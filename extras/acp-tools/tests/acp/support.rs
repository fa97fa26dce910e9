pub(crate) use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
pub(crate) use std::process::{Child, Command, Stdio};

pub(crate) use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
pub(crate) use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const ACP: &str = env!("CARGO_BIN_EXE_acp");
pub(crate) const KEY: &str = "k3y/with+odd=chars";

pub(crate) fn test_agent() -> PathBuf {
    let path = Path::new(ACP).with_file_name("examples/test-agent");
    assert!(path.exists(), "the examples are not built: run `cargo test --workspace`");
    path
}

pub(crate) fn acp(arguments: &[&str]) -> Command {
    let mut command = Command::new(ACP);
    command
        .args(arguments)
        .env("ACP_AUTH_KEY", KEY)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub(crate) fn local(arguments: &[&str]) -> Command {
    let mut command = acp(arguments);
    command.arg("--").arg(test_agent());
    command
}

/// The exit status, stdout and stderr, given `input`.
pub(crate) fn run(mut command: Command, input: &str) -> (i32, String, String) {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

pub(crate) fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// An agent in `sh`, which has a few steps for each method and refuses any other.
pub(crate) struct Script {
    cases: Vec<(&'static str, String)>,
    pub(crate) folder: TempDir,
}

impl Script {
    pub(crate) fn new() -> Self {
        let empty = Self { cases: Vec::new(), folder: tempfile::tempdir().unwrap() };
        empty
            .offering(json!({}))
            .on("session/new", [result(json!({ "sessionId": "s" }))])
            .on("session/prompt", [say("ok"), end_turn()])
    }

    pub(crate) fn offering(self, capabilities: Value) -> Self {
        self.on(
            "initialize",
            [result(json!({ "protocolVersion": 1, "agentCapabilities": capabilities }))],
        )
    }

    pub(crate) fn on(
        mut self,
        method: &'static str,
        steps: impl IntoIterator<Item = String>,
    ) -> Self {
        self.cases.insert(0, (method, steps.into_iter().collect::<Vec<_>>().join("\n")));
        self
    }

    /// The command `acp ARGUMENTS -- AGENT`. With an argument of its own, the agent is a login.
    pub(crate) fn under(&self, arguments: &[&str]) -> Command {
        let (folder, refusal) = (self.folder.path().display(), error(-32601));
        let cases: String = self
            .cases
            .iter()
            .map(|(method, steps)| format!("*'\"method\":\"{method}\"'*)\n{steps}\n;;\n"))
            .collect();
        let script = format!(
            r#"folder={folder}
            [ $# = 0 ] || {{ echo "$1 $WHO" | tee "$folder/login"; exit; }}
            while read -r line; do
                printf '%s\n' "$line" >> "$folder/received"
                id=$(printf '%s' "$line" | cut -c1-99 | sed -n 's/^{{\("jsonrpc":"2.0",\)\?"id":\([^,]*\),.*/\2/p')
                case $line in {cases} *'"method"'*) [ -z "$id" ] || {refusal};; esac
            done"#
        );
        let file = self.folder.path().join("agent.sh");
        std::fs::write(&file, script).unwrap();
        let mut command = acp(arguments);
        command.args(["--", "sh"]).arg(file);
        command
    }

    /// The params of each call of `method` that it has had.
    pub(crate) fn params(&self, method: &str) -> Vec<Value> {
        let received = std::fs::read_to_string(self.folder.path().join("received")).unwrap();
        let frames = received.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        frames
            .filter(|frame| frame["method"] == method)
            .map(|mut frame| frame["params"].take())
            .collect()
    }
}

/// The step that writes `frame`, with the request's id for `"ID"`.
pub(crate) fn send(mut frame: Value) -> String {
    frame["jsonrpc"] = json!("2.0");
    format!("printf '%s\\n' '{}'", frame.to_string().replace(r#""ID""#, r#"'"$id"'"#))
}

pub(crate) fn result(result: Value) -> String {
    send(json!({ "id": "ID", "result": result }))
}

pub(crate) fn error(code: i32) -> String {
    send(json!({ "id": "ID", "error": { "code": code, "message": "no" } }))
}

pub(crate) fn end_turn() -> String {
    result(json!({ "stopReason": "end_turn" }))
}

pub(crate) fn update(update: Value) -> String {
    send(json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } }))
}

pub(crate) fn say(text: &str) -> String {
    update(
        json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }),
    )
}

/// Reads until `words` have come, and returns all up to there.
#[track_caller]
pub(crate) fn read_until(source: &mut impl Read, words: &str) -> String {
    let (mut read, mut byte) = (Vec::new(), [0]);
    while !read.ends_with(words.as_bytes()) {
        assert!(
            source.read_exact(&mut byte).is_ok(),
            "no {words:?} in {:?}",
            String::from_utf8_lossy(&read)
        );
        read.push(byte[0]);
    }
    String::from_utf8(read).unwrap()
}
