//! Real child processes, played by shell scripts.
#![cfg(unix)]

use std::process::Command;
use std::time::Duration;

use acp_core::client::{Client, Connection};
use acp_core::types::AuthMethodTerminal;
use acp_core::{ErrorKind, Limits, Result};
use acp_transport_stdio::{Program, child_transport, spawn};
use futures_util::{SinkExt, StreamExt};

const GREET: &str = r#"read line; echo '{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}'"#;

async fn start(script: &str) -> Result<Connection> {
    spawn(Client::new("test", "1"), Program::new("sh").args(["-c", script])).await
}

#[tokio::test]
async fn a_death_is_reported_with_the_status_and_the_end_of_a_long_stderr() {
    let agent = start(&format!("{GREET}; read line; yes noise | head -n 200000 >&2; printf 'out of \\033coffee' >&2; exit 3")).await;
    let error = agent.unwrap().new_session("/").await.unwrap_err();
    let shown = error.to_string();
    assert!(
        shown.contains("exit status: 3")
            && shown.ends_with("out of \\u{1b}coffee")
            && shown.len() < 1000,
        "{shown}"
    );
    assert_eq!(error.kind(), ErrorKind::Disconnected);
}

#[tokio::test]
async fn a_death_is_noticed_even_if_a_grandchild_keeps_the_pipes() {
    assert!(start("sleep 600 & exit 4").await.unwrap_err().message().contains("exit status: 4"));
}

#[tokio::test]
async fn a_missing_program_and_another_protocol_are_named() {
    let missing = spawn(Client::new("test", "1"), Program::new("no-such-agent")).await;
    assert!(missing.unwrap_err().message().contains("no-such-agent"));
    assert!(
        start(r"read line; printf 'Content-Length: 2\r\n\r\n{}'; cat")
            .await
            .unwrap_err()
            .message()
            .contains("LSP")
    );
}

#[tokio::test]
async fn banners_and_terminal_escapes_are_skipped() {
    start(&format!(r"echo starting; printf '\033]0;title\007loading...'; {GREET}; cat"))
        .await
        .unwrap();
}

/// The grandchild holds a named pipe open, so the end of that is the end of the grandchild.
#[test]
fn closing_or_dropping_the_runtime_ends_a_whole_group_that_ignores_the_end_of_input() {
    for closes in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("alive");
        assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let script = format!("trap '' TERM; exec 3> {fifo:?}; sleep 600 & {GREET}; sleep 600");
        let watcher = std::thread::spawn(move || std::fs::read(fifo));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let agent = runtime.block_on(start(&script)).unwrap();
        if closes {
            runtime.block_on(agent.close())
        } else {
            drop(runtime)
        }
        assert_eq!(watcher.join().unwrap().unwrap(), b"");
    }
}

/// Closes the transport to `script` once that has printed a line. Returns whether it made a file `saved`.
async fn saves(script: &str, settle: Duration) -> bool {
    let (folder, mut limits) = (tempfile::tempdir().unwrap(), Limits::default());
    limits.settle = settle;
    let program = Program::new("sh").args(["-c", script]).cwd(folder.path());
    let mut agent = child_transport(&program, &limits).unwrap();
    agent.next().await.unwrap().unwrap();
    agent.close().await.unwrap();
    folder.path().join("saved").exists()
}

/// The test would not end if the rest of the settling time were waited for.
#[tokio::test]
async fn an_agent_may_take_the_settling_time_to_save_and_need_not_use_it_up() {
    assert!(saves("echo ready; cat; sleep 3; : > saved", Duration::MAX).await);
}

#[tokio::test]
async fn an_agent_that_outstays_the_settling_time_can_still_save_at_sigterm() {
    let script = "trap ': > saved; exit' TERM; sleep 600 & echo ready; wait";
    assert!(saves(script, Duration::ZERO).await);
}

#[tokio::test]
async fn a_missing_folder_and_a_missing_interpreter_are_named() {
    let cause = |program| child_transport(&program, &Limits::default()).err().unwrap().to_string();
    assert!(cause(Program::new("sh").cwd("/no/such/folder")).contains("/no/such/folder"));

    // A file that this process writes can be busy, if another test forks meanwhile.
    let folder = tempfile::tempdir().unwrap();
    let make = "echo '#!/no/such/python' > server; chmod +x server";
    assert!(Command::new("sh").args(["-c", make]).current_dir(&folder).status().unwrap().success());
    let cause = cause(Program::new("./server").cwd(folder.path()));
    assert!(cause.contains("./server") && cause.contains("interpreter"), "{cause}");
}

#[tokio::test]
async fn a_cleared_environment_has_only_what_was_set() {
    // Cargo sets this variable for every test.
    let script = r#"echo "[$CARGO_MANIFEST_DIR|$KEPT]" >&2; exit 1"#;
    let program = Program::new("sh").args(["-c", script]).env("KEPT", "yes");
    for (program, inherits) in [(program.clone(), true), (program.env_clear(), false)] {
        let error = spawn(Client::new("test", "1"), program).await.unwrap_err().to_string();
        assert!(error.ends_with("|yes]") && error.ends_with("[|yes]") != inherits, "{error}");
    }
}

#[test]
fn a_terminal_login_runs_the_same_program_with_the_methods_arguments_and_variables() {
    let method = AuthMethodTerminal::new("tui", "Log in")
        .with_args(["--login".to_owned()])
        .with_env([("WHO", "method"), ("PATH", "/nowhere")]);
    let agent = Program::new("sh").args(["-c", r#"echo "$0 $WHO""#]).env("WHO", "client");
    let output = agent.login_command(&method).unwrap().output().unwrap();
    assert_eq!(output.stdout, b"--login method\n");
    assert!(Program::shell("some-agent").login_command(&method).is_err());
}
