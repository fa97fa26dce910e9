//! `acp serve`, `acp connect` and `--url`, with `test-agent`.

use std::io::Lines;
use std::process::{ChildStderr, ChildStdout};

use crate::support::*;

struct Server {
    child: Child,
    log: BufReader<ChildStderr>,
    url: String,
}

impl Server {
    fn start(scheme: &str, mut command: Command) -> Self {
        let mut child = command.env("ACP_AUTH_KEY", KEY).stderr(Stdio::piped()).spawn().unwrap();
        let (mut log, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        log.read_line(&mut line).unwrap();
        let rest = line.trim().strip_prefix("listening on ws").expect(&line);
        Self { child, log, url: format!("{scheme}{rest}") }
    }

    fn gateway(scheme: &str) -> Self {
        Self::start(scheme, local(&["serve", "--listen", "127.0.0.1:0"]))
    }

    fn gateway_v2(scheme: &str, flags: &[&str]) -> Self {
        let mut command = local(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat());
        command.arg("--v2");
        Self::start(scheme, command)
    }
}

/// Speaks to a server through `acp connect`, frame by frame. A request's id is its method.
struct Editor {
    child: Child,
    frames: Lines<BufReader<ChildStdout>>,
}

impl Editor {
    fn connect(server: &Server, version: u16) -> Self {
        let mut child = acp(&["connect", &server.url]).spawn().unwrap();
        let mut editor =
            Self { frames: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        let info = json!({ "name": "editor", "version": "1" });
        let hello = editor.call("initialize", json!({ "protocolVersion": version, "info": info }));
        assert_eq!(hello["protocolVersion"], version);
        editor
    }

    fn write(&mut self, mut frame: Value) {
        frame["jsonrpc"] = json!("2.0");
        writeln!(self.child.stdin.as_mut().unwrap(), "{frame}").unwrap();
    }

    fn send(&mut self, method: &str, params: Value) {
        self.write(json!({ "id": method, "method": method, "params": params }));
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.until(|frame| frame["id"] == method)["result"].take()
    }

    fn new_session(&mut self, cwd: &str) -> String {
        let opened = self.call("session/new", json!({ "cwd": cwd, "mcpServers": [] }));
        opened["sessionId"].as_str().unwrap().into()
    }

    fn prompt(&mut self, session: &str, text: &str) {
        let prompt = [json!({ "type": "text", "text": text })];
        self.send("session/prompt", json!({ "sessionId": session, "prompt": prompt }));
    }

    #[track_caller]
    fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut frames = self.frames.by_ref().map(|it| serde_json::from_str(&it.unwrap()).unwrap());
        frames.find(is_wanted).expect("the connection has ended")
    }

    /// That of the next idle state, in version 2.
    #[track_caller]
    fn stop_reason(&mut self) -> Value {
        let mut idle = self.until(|frame| frame["params"]["update"]["state"] == "idle");
        idle["params"]["update"]["stopReason"].take()
    }

    fn quit(mut self) {
        assert!(self.child.wait().unwrap().success());
    }
}

fn is_question(frame: &Value) -> bool {
    frame["method"] == "session/request_permission"
}

fn kind(frame: &Value) -> &str {
    frame["params"]["update"]["sessionUpdate"].as_str().unwrap_or_default()
}

/// Each test runs on WebSocket and on Streamable HTTP, and is given the scheme.
macro_rules! on_both_transports {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn on_websocket() {
                super::$test("ws");
            }

            #[test]
            fn on_http() {
                super::$test("http");
            }
        }
    )*};
}

on_both_transports!(
    a_remote_agent_keeps_sessions_reads_only_shared_files_and_passes_the_check,
    an_editor_that_quits_leaves_its_kept_turn_and_its_question_to_the_next_prompt,
    ctrl_c_cancels_a_joined_turn_and_sends_no_prompt,
    at_sigterm_a_gateway_lets_a_turn_finish_within_its_drain,
    an_editor_reaches_an_agent_through_connect_and_serve_which_keeps_its_key,
    serve_settles_turns_at_sigterm_and_refuses_unsafe_settings,
    in_version_2_a_takeover_and_an_editor_that_quits_stop_a_gateways_turn,
    in_version_2_a_gateway_lets_a_turn_finish_only_within_its_drain,
    in_version_2_an_editor_joins_the_kept_turn_of_one_that_has_quit,
);

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn a_remote_agent_keeps_sessions_reads_only_shared_files_and_passes_the_check(scheme: &str) {
    let mut agent = Command::new(test_agent());
    agent.args(["--listen", "127.0.0.1:0"]);
    let server = Server::start(scheme, agent);
    let prompt =
        |arguments: &[&str]| run(acp(&[&["prompt", "--url", &server.url], arguments].concat()), "");

    let (_, refused, notes) = prompt(&["/read Cargo.toml"]);
    let session = notes.trim().strip_prefix("[session] ").unwrap();
    assert!(refused.starts_with("error: "));
    assert!(
        prompt(&["/read Cargo.toml", "--share-workspace", "--session", session])
            .1
            .starts_with("[package]")
    );
    assert_eq!(run(acp(&["check", "--slow-prompt", "/sleep 3000", "--url", &server.url]), "").0, 0);
}

fn an_editor_that_quits_leaves_its_kept_turn_and_its_question_to_the_next_prompt(scheme: &str) {
    let mut agent = Command::new(test_agent());
    agent.args(["--listen", "127.0.0.1:0", "--keep-turns", "1m"]);
    let (server, folder) = (Server::start(scheme, agent), tempfile::tempdir().unwrap());
    let (cwd, ran) = (folder.path().to_str().unwrap(), folder.path().join("ran"));
    let mut editor = Editor::connect(&server, 1);
    let session = &editor.new_session(cwd);
    editor.prompt(session, &format!("/ask {}", ran.display()));
    editor.until(is_question);
    editor.quit();

    let next = ["prompt", "next", "--url", &server.url, "--session", session, "--cwd", cwd];
    let (status, said, notes) = run(acp(&[&next[..], &["--permissions", "allow"]].concat()), "");
    assert_eq!((status, &*said, ran.exists()), (0, "allowed\nnext\n", true), "{notes}");
    assert!(notes.contains("[joined] It has ended with `end_turn`"), "{notes}");
}

fn ctrl_c_cancels_a_joined_turn_and_sends_no_prompt(scheme: &str) {
    let mut agent = Command::new(test_agent());
    agent.args(["--listen", "127.0.0.1:0", "--keep-turns", "1m"]);
    let server = Server::start(scheme, agent);
    let prompt = |arguments: &[&str]| {
        let mut child =
            acp(&[&["prompt", "--url", &server.url], arguments].concat()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        child
    };
    let first = prompt(&["/steps 100000 10"]);
    let second = prompt(&["next", "--continue"]);
    signal(&second, Signal::INT);
    let [first, second] = [first, second].map(|child| child.wait_with_output().unwrap());
    assert!(String::from_utf8_lossy(&first.stderr).contains("its turn has moved"));
    assert!(String::from_utf8_lossy(&second.stderr).contains("It has ended with `cancelled`"));
    assert!(!String::from_utf8_lossy(&second.stdout).contains("next"));
}

fn at_sigterm_a_gateway_lets_a_turn_finish_within_its_drain(scheme: &str) {
    let mut server =
        Server::start(scheme, local(&["serve", "--listen", "127.0.0.1:0", "--drain", "1m"]));
    let mut client = acp(&["prompt", "/steps 5 100", "--url", &server.url]).spawn().unwrap();
    client.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    signal(&server.child, Signal::TERM);
    assert!(client.wait_with_output().unwrap().status.success());
    assert!(server.child.wait().unwrap().success());
}

fn an_editor_reaches_an_agent_through_connect_and_serve_which_keeps_its_key(scheme: &str) {
    let mut server = Server::gateway(scheme);
    let (status, said, _) = run(
        acp(&[
            "prompt",
            "/spawn sh -c 'kill -9 $PPID'",
            "--",
            "env",
            &format!("ACP_AUTH_KEY={KEY}"),
            ACP,
            "connect",
            &server.url,
        ]),
        "",
    );
    assert_eq!((status, &*said), (1, ""));
    let mut report = String::new();
    (0..3).for_each(|_| drop(server.log.read_line(&mut report)));
    assert!(report.contains("SIGKILL") && report.contains("stray"), "{report}");

    let prober = Server::start(
        scheme,
        acp(&["serve", "--listen", "127.0.0.1:0", "--", "sh", "-c", "exit ${#ACP_AUTH_KEY}"]),
    );
    let (_, _, cause) = run(acp(&["prompt", "hi", "--url", &prober.url]), "");
    assert!(cause.contains("exit status: 0"), "{cause}");
}

fn serve_settles_turns_at_sigterm_and_refuses_unsafe_settings(scheme: &str) {
    let mut server = Server::gateway(scheme);
    let mut client = acp(&["prompt", "/tick /dev/null", "--url", &server.url]).spawn().unwrap();
    client.stdout.as_mut().unwrap().read_exact(&mut [0; 4]).unwrap();
    signal(&server.child, Signal::TERM);
    assert!(
        String::from_utf8(client.wait_with_output().unwrap().stderr)
            .unwrap()
            .contains("`cancelled`")
    );
    assert!(server.child.wait().unwrap().success());

    assert!(run(local(&["serve", "--listen", "0.0.0.0:0"]), "").2.contains("--tls-ends-at-proxy"));
    let mut blank = local(&["serve"]);
    blank.env("ACP_AUTH_KEY", " ");
    assert!(run(blank, "").2.contains("ACP_AUTH_KEY: the key is empty"));
}

fn in_version_2_a_takeover_and_an_editor_that_quits_stop_a_gateways_turn(scheme: &str) {
    let server = Server::gateway_v2(scheme, &[]);
    let mut editor = Editor::connect(&server, 2);
    let session = editor.new_session("/");
    editor.prompt(&session, "/ask /dev/null");
    let question = editor.until(is_question);

    // The second agent has a store of its own, so the resume fails and the session goes back.
    let mut other = Editor::connect(&server, 2);
    other.send("session/resume", json!({ "sessionId": session, "cwd": "/" }));
    let withdrawn = editor.until(|frame| frame["method"] == "$/cancel_request");
    assert_eq!(withdrawn["params"]["requestId"], question["id"]);
    assert_eq!(editor.stop_reason(), "cancelled");
    assert_eq!(other.until(|frame| frame["id"] == "session/resume")["error"]["code"], -32002);

    editor.prompt(&session, "/tick /dev/null");
    editor.until(|frame| kind(frame) == "agent_message_chunk");
    drop(editor.child.stdin.take());
    assert_eq!(editor.stop_reason(), "cancelled");
    [editor, other].into_iter().for_each(Editor::quit);
}

fn in_version_2_a_gateway_lets_a_turn_finish_only_within_its_drain(scheme: &str) {
    for (drain, prompt, expected) in
        [("1m", "/steps 5 100", "end_turn"), ("0s", "/tick /dev/null", "cancelled")]
    {
        let mut server = Server::gateway_v2(scheme, &["--drain", drain]);
        let mut editor = Editor::connect(&server, 2);
        let session = editor.new_session("/");
        editor.prompt(&session, prompt);
        editor.until(|frame| kind(frame) == "agent_message_chunk");
        signal(&server.child, Signal::TERM);
        assert_eq!(editor.stop_reason(), expected);
        assert!(server.child.wait().unwrap().success());
        editor.child.wait().unwrap();
    }
}

fn in_version_2_an_editor_joins_the_kept_turn_of_one_that_has_quit(scheme: &str) {
    for first_version in [1, 2] {
        let mut agent = Command::new(test_agent());
        agent.args(["--listen", "127.0.0.1:0", "--keep-turns", "1m", "--v2"]);
        let server = Server::start(scheme, agent);
        let mut first = Editor::connect(&server, first_version);
        let session = first.new_session("/");
        first.prompt(&session, "/ask /dev/null");
        first.until(is_question);
        first.quit();

        let mut editor = Editor::connect(&server, 2);
        let resume = json!({ "sessionId": session, "cwd": "/", "replayFrom": { "type": "start" } });
        editor.send("session/resume", resume);
        for expected in ["user_message", "replay_complete", "state_update"] {
            editor.until(|frame| kind(frame).starts_with(expected));
        }
        editor.until(|frame| frame["id"] == "session/resume");
        let question = editor.until(is_question);
        let outcome = json!({ "outcome": "selected", "optionId": "reject" });
        editor.write(json!({ "id": question["id"], "result": { "outcome": outcome } }));
        assert_eq!(editor.stop_reason(), "end_turn");
        editor.quit();
    }
}
