//! Terminals as real processes.
#![cfg(unix)]

use std::io::Read;

use acp_core::Roots;
use acp_core::client::{RunningTerminal, Terminals};
use acp_core::types::{CreateTerminalRequest, EnvVariable};
use acp_workspace::Processes;

async fn start(request: CreateTerminalRequest) -> Box<dyn RunningTerminal> {
    Processes.create(&Roots::new("/", []), request).await.unwrap()
}

async fn finish(request: CreateTerminalRequest) -> (String, bool, Option<u32>) {
    let terminal = start(request).await;
    let (status, output) = (terminal.wait().await.unwrap(), terminal.output().await.unwrap());
    (output.output, output.truncated, status.exit_code)
}

#[tokio::test]
async fn a_command_without_arguments_may_be_a_shell_line_and_arguments_never_are() {
    let line = CreateTerminalRequest::new("s", "echo $A; pwd >&2; cat; exit 3")
        .with_env([EnvVariable::new("A", "a")]);
    assert_eq!(finish(line).await, ("a\n/\n".into(), false, Some(3)));
    let literal = CreateTerminalRequest::new("s", "echo").with_args(["$A; ls".into()]);
    assert_eq!(finish(literal).await.0, "$A; ls\n");
}

#[tokio::test]
async fn a_shell_line_runs_in_bash_where_there_is_one_whatever_its_own_path() {
    let has_bash = std::process::Command::new("bash").args(["-c", ":"]).status().is_ok();
    let line = CreateTerminalRequest::new("s", r#"echo "${0##*/}""#)
        .with_env([EnvVariable::new("PATH", "/nowhere")]);
    assert_eq!(finish(line).await.0, if has_bash { "bash\n" } else { "sh\n" });
}

#[tokio::test]
async fn output_is_bounded_even_without_a_limit() {
    let (output, is_truncated, _) =
        finish(CreateTerminalRequest::new("s", "yes | head -c 3000000; printf end")).await;
    assert!(is_truncated && output.len() == 1 << 20 && output.ends_with("y\nend"));
}

/// The command waits for a named pipe, so its first words can only have come while it ran.
#[tokio::test]
async fn a_follower_gets_the_output_as_it_comes_and_a_late_one_gets_all() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("go");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    // The pause splits a character.
    let line = format!(r"printf 'a\342\202'; cat {fifo:?}; printf '\254b'");
    let (terminal, mut position) = (start(CreateTerminalRequest::new("s", line)).await, 0);
    assert_eq!(terminal.follow(&mut position).await.unwrap().unwrap(), "a");
    std::fs::write(fifo, "").unwrap();
    assert_eq!(terminal.follow(&mut position).await.unwrap().unwrap(), "€b");
    assert_eq!(terminal.follow(&mut position).await.unwrap(), None);
    assert_eq!(terminal.output().await.unwrap().exit_status.unwrap().exit_code, Some(0));
    assert_eq!(terminal.follow(&mut 0).await.unwrap().unwrap(), "a€b");
}

/// TERM-4. A background job holds a named pipe open, so the end of that is the end of the job.
#[tokio::test]
async fn killing_or_dropping_ends_the_whole_group() {
    for kills in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("alive");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let terminal =
            start(CreateTerminalRequest::new("s", format!("sleep 600 > {fifo:?} & wait"))).await;
        let mut alive = std::fs::File::open(fifo).unwrap();
        assert_eq!(terminal.output().await.unwrap().exit_status, None);
        let kept = kills.then_some(terminal);
        if let Some(terminal) = &kept {
            terminal.kill().await.unwrap();
            assert_eq!(
                terminal.output().await.unwrap().exit_status.unwrap().signal.unwrap(),
                "SIGKILL"
            );
        }
        assert_eq!(alive.read(&mut [0]).unwrap(), 0);
    }
}
