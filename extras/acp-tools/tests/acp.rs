//! The command as a real process, against `test-agent`.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

const ACP: &str = env!("CARGO_BIN_EXE_acp");
const KEY: &str = "k3y/with+odd=chars";

fn test_agent() -> PathBuf {
    let path = Path::new(ACP).with_file_name("examples/test-agent");
    assert!(path.exists(), "the examples are not built: run `cargo test --workspace`");
    path
}

fn acp(arguments: &[&str]) -> Command {
    let mut command = Command::new(ACP);
    command
        .args(arguments)
        .env("ACP_AUTH_KEY", KEY)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn local(arguments: &[&str]) -> Command {
    let mut command = acp(arguments);
    command.arg("--").arg(test_agent());
    command
}

/// The exit status, stdout and stderr, given `input`.
fn run(mut command: Command, input: &str) -> (i32, String, String) {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

struct Server {
    child: Child,
    log: BufReader<ChildStderr>,
    url: String,
}

impl Server {
    fn start(mut command: Command) -> Self {
        let mut child = command.env("ACP_AUTH_KEY", KEY).stderr(Stdio::piped()).spawn().unwrap();
        let (mut log, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        log.read_line(&mut line).unwrap();
        Self { child, log, url: line.trim().strip_prefix("listening on ").expect(&line).into() }
    }

    fn gateway() -> Self {
        Self::start(local(&["serve", "--listen", "127.0.0.1:0"]))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn prompt_prints_the_answer_as_harmless_text_or_as_json() {
    assert_eq!(run(local(&["prompt", "你好\x1b[2J"]), "").1, "你好\\u{1b}[2J\n");
    let (status, lines, _) = run(local(&["prompt", "/stream 2 1", "--json"]), "");
    let events = lines
        .lines()
        .filter(|line| !line.contains("availableCommands"))
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["event"].to_string());
    assert_eq!(
        (status, events.collect::<String>()),
        (0, r#""session""update""update""end""#.into())
    );
    let (status, _, cause) = run(local(&["prompt", "/fail"]), "");
    assert!(status == 1 && cause.contains("as it was asked to"));
}

#[test]
fn prompt_denies_by_default_and_shows_the_input_when_it_asks() {
    let folder = tempfile::tempdir().unwrap();
    let ask = format!("/ask {}/made", folder.path().display());
    for (flags, input, said) in [
        (&[][..], "", "denied\n"),
        (&["--permissions", "ask"], "", "denied\n"),
        (&["--permissions", "ask"], "1\n", "allowed\n"),
    ] {
        assert!(!folder.path().join("made").exists());
        let (_, stdout, stderr) = run(local(&[&["prompt", &ask], flags].concat()), input);
        assert_eq!((&*stdout, stderr.contains("input: [")), (said, !flags.is_empty()));
    }
}

/// Runs `acp prompt` against an agent that, after each line that it reads, prints the next of
/// `replies`. What it has read is in the result, ahead of the command's stderr.
fn scripted(policy: &str, replies: &[&[&str]]) -> (i32, String) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut script = String::new();
    for frames in [&[r#""id":0,"result":{"protocolVersion":1}"#][..]].iter().chain(replies) {
        script += &format!("read -r line; echo \"$line\" >> {:?};", log.path());
        frames.iter().for_each(|it| script += &format!(r#"echo '{{"jsonrpc":"2.0",{it}}}';"#));
    }
    let (status, _, notes) =
        run(acp(&["prompt", "go", "--permissions", policy, "--", "sh", "-c", &script]), "");
    (status, std::fs::read_to_string(log).unwrap() + &notes)
}

#[test]
fn deny_leaves_a_mode_that_does_not_ask_and_fails_at_an_unasked_edit() {
    let created = r#""id":1,"result":{"sessionId":"s","modes":{"currentModeId":"auto","availableModes":[{"id":"auto","name":""},{"id":"ask","name":""}]}}"#;
    let update = |body: &str| {
        format!(
            r#""method":"session/update","params":{{"sessionId":"s","update":{{"toolCallId":"t",{body}}}}}"#
        )
    };
    let announced =
        update(r#""sessionUpdate":"tool_call","title":"Remove main.rs","kind":"delete""#);
    let completed = update(r#""sessionUpdate":"tool_call_update","status":"completed""#);
    let ended = r#""id":3,"result":{"stopReason":"end_turn"}"#;
    let (status, log) = scripted(
        "deny",
        &[&[created], &[r#""id":2,"result":{}"#], &[&announced, &completed], &[ended]],
    );
    for expected in
        [r#""modeId":"ask""#, "session/cancel", "[mode] ask", "was cancelled: Remove main.rs"]
    {
        assert!(status == 1 && log.contains(expected), "{log}");
    }
}

#[test]
fn deny_sends_no_prompt_to_an_agent_that_stays_in_its_mode() {
    let options = r#""configOptions":[{"id":"m","name":"","category":"mode","type":"select","currentValue":"auto","options":[{"value":"auto","name":""},{"value":"ask","name":""}]}]"#;
    let created = format!(r#""id":1,"result":{{"sessionId":"s",{options}}}"#);
    let unchanged = format!(r#""id":2,"result":{{{options}}}"#);
    let ended = r#""id":3,"result":{"stopReason":"end_turn"}"#;
    let (status, log) = scripted("deny", &[&[&created], &[&unchanged], &[ended]]);
    assert!(
        status == 1 && log.contains("stays in \"auto\"") && !log.contains("session/prompt"),
        "{log}"
    );
}

#[test]
fn allow_never_widens_to_always_and_says_so() {
    let question = r#""id":"q","method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t"},"options":[{"optionId":"yes","name":"","kind":"allow_always"},{"optionId":"no","name":"","kind":"reject_always"}]}"#;
    let (created, ended) =
        (r#""id":1,"result":{"sessionId":"s"}"#, r#""id":2,"result":{"stopReason":"end_turn"}"#);
    let (_, log) = scripted("allow", &[&[created], &[question], &[ended]]);
    assert!(log.contains(r#""optionId":"no""#) && log.contains("only to allow always"), "{log}");
}

#[test]
fn a_subagent_is_answered_and_watched_like_its_parent() {
    let update = |session: &str, body: &str| {
        format!(
            r#""method":"session/update","params":{{"sessionId":"{session}","update":{{{body}}}}}"#
        )
    };
    let announced = update("s", r#""sessionUpdate":"subagent_update","sessionId":"kid""#);
    let question = |session: &str| {
        format!(
            r#""id":"q","method":"session/request_permission","params":{{"sessionId":"{session}","toolCall":{{"toolCallId":"t"}},"options":[{{"optionId":"yes","name":"","kind":"allow_once"}}]}}"#
        )
    };
    let edited = update(
        "kid",
        r#""sessionUpdate":"tool_call","toolCallId":"t","title":"Edit","kind":"edit","status":"completed""#,
    );
    let (created, ended) =
        (r#""id":1,"result":{"sessionId":"s"}"#, r#""id":2,"result":{"stopReason":"end_turn"}"#);

    let (_, log) = scripted("allow", &[&[created], &[&announced, &question("kid")], &[ended]]);
    assert!(log.contains(r#""optionId":"yes""#), "{log}");
    // The parent's question is about another call of the same id.
    let (status, log) =
        scripted("deny", &[&[created], &[&announced, &question("s")], &[&edited], &[ended]]);
    assert!(status == 1 && log.contains("was cancelled: Edit"), "{log}");
}

#[test]
fn ctrl_c_cancels_the_turn_and_waits_for_its_clean_up() {
    let folder = tempfile::tempdir().unwrap();
    let mut child = local(&["prompt", &format!("/cleanup 50 {}/clean", folder.path().display())])
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; "working".len()]).unwrap();
    signal(&child, Signal::INT);
    assert!(child.wait().unwrap().code() == Some(130) && folder.path().join("clean").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_up_ends_a_prompt_except_under_nohup() {
    for (launcher, status) in [("env", 1), ("nohup", 0)] {
        // The tests themselves may run under nohup.
        let mut command = Command::new("env");
        command.args(["--default-signal=HUP", launcher]);
        command.args([ACP, "prompt", "/spawn sh -c 'kill -HUP $ACP_PID; sleep 1'", "--"]);
        command.args(["sh", "-c", r#"ACP_PID=$PPID exec "$0""#]).arg(test_agent());
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
    }
}

#[test]
fn prompt_says_how_to_log_in() {
    let hello =
        r#"{"id":0,"result":{"protocolVersion":1,"authMethods":[{"id":"key","name":"API key"}]}}"#;
    let script = format!(
        r#"read a; echo '{hello}'; read b; echo '{{"id":1,"error":{{"code":-32000,"message":"no"}}}}'; cat"#
    );
    assert!(
        run(acp(&["prompt", "hi", "--", "sh", "-c", &script]), "")
            .2
            .contains("--login key   API key")
    );
}

#[test]
fn a_remote_agent_keeps_sessions_reads_only_shared_files_and_passes_the_check() {
    let mut agent = Command::new(test_agent());
    agent.args(["--listen", "127.0.0.1:0"]);
    let server = Server::start(agent);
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

#[test]
fn check_passes_test_agent_and_fails_what_is_no_agent() {
    let (status, report, _) = run(local(&["check", "--json", "--slow-prompt", "/sleep 3000"]), "");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let verdict = |id: &str| {
        &report["rules"].as_array().unwrap().iter().find(|rule| rule["id"] == id).unwrap()["verdict"]
    };
    assert_eq!(
        (status, verdict("CANCEL-2").as_str(), verdict("PERM-2").as_str()),
        (0, Some("pass"), Some("skipped"))
    );
    let (status, report, _) = run(acp(&["check", "--", "echo", "hello"]), "");
    assert!(status == 1 && report.contains("FAIL    STDIO-3"), "{report}");
}

#[test]
fn an_editor_reaches_an_agent_through_connect_and_serve_which_keeps_its_key() {
    let mut server = Server::gateway();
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

    let prober = Server::start(acp(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--",
        "sh",
        "-c",
        "exit ${#ACP_AUTH_KEY}",
    ]));
    let (_, _, cause) = run(acp(&["prompt", "hi", "--url", &prober.url]), "");
    assert!(cause.contains("exit status: 0"), "{cause}");
}

#[test]
fn serve_settles_turns_at_sigterm_and_refuses_unsafe_settings() {
    let mut server = Server::gateway();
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
