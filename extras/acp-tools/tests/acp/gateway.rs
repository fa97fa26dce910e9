//! `acp serve`, `acp connect` and `--url`, with `test-agent`.

use std::process::ChildStderr;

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
    let mut editor = acp(&["connect", &server.url]).spawn().unwrap();
    let mut frames = BufReader::new(editor.stdout.take().unwrap()).lines();
    let mut call = |method: &str, params: Value| {
        let request = json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
        writeln!(editor.stdin.as_mut().unwrap(), "{request}").unwrap();
        let frames = frames.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()));
        frames.flatten().find(|frame| frame.get("id").is_some()).unwrap()
    };
    call("initialize", json!({ "protocolVersion": 1 }));
    let opened = call("session/new", json!({ "cwd": cwd, "mcpServers": [] }));
    let session = opened["result"]["sessionId"].as_str().unwrap();
    let prompt = [json!({ "type": "text", "text": format!("/ask {}", ran.display()) })];
    let question = call("session/prompt", json!({ "sessionId": session, "prompt": prompt }));
    assert_eq!(question["method"], "session/request_permission");
    assert!(editor.wait().unwrap().success());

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
