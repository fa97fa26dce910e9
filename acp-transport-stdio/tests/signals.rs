//! Signals to a process that serves on stdio. That process is this test program, started again.
#![cfg(target_os = "linux")]

use std::io::{self, BufRead, BufReader, Lines, PipeReader, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};
use std::time::Duration;

use acp_core::Limits;
use acp_core::agent::{AgentServer, Turn};
use acp_core::proxy::Proxy;
use acp_core::types::{ContentBlock, StopReason};
use acp_transport_stdio::{Program, relay, serve};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

async fn prompt(turn: Turn) -> acp_core::Result<StopReason> {
    turn.defer(async |turn| {
        turn.say("last words").await.ok();
        eprintln!("cleaned up");
        Ok(())
    });
    let [ContentBlock::Text(command)] = turn.prompt() else { panic!("no command") };
    eprintln!("working");
    match &*command.text {
        "flood" => loop {
            turn.say(&"x".repeat(1 << 20)).await?;
            eprintln!("flooding");
        },
        "block" => loop {
            std::thread::park();
        },
        _ => std::future::pending().await,
    }
}

/// The process under test. Its stderr tells how far it has come.
#[tokio::test]
#[ignore = "the other tests start it"]
async fn program() {
    let Ok(role) = std::env::var("ROLE") else { return };
    let mut limits = Limits::default();
    if role.ends_with("in a hurry") {
        limits.settle = Duration::from_millis(500);
    }
    let server = AgentServer::new("test", "1", prompt).limits(limits.clone());
    match &*role {
        "serve" | "serve in a hurry" => serve(server).await.unwrap(),
        "go on" => {
            serve(server).await.unwrap();
            eprintln!("served");
            std::future::pending().await
        }
        "handle signals" => {
            tokio::spawn(async {
                let mut hang_ups = signal(SignalKind::hangup()).unwrap();
                let _terminations = signal(SignalKind::terminate()).unwrap();
                while hang_ups.recv().await.is_some() {
                    eprintln!("reloaded");
                }
            });
            serve(server).await.unwrap();
            // Longer than a program without a handler would get.
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
        _ => {
            let agent = Program::shell(std::env::var("AGENT").unwrap());
            relay(&Proxy::new().limits(limits), agent).await.ok();
        }
    }
}

struct Process {
    child: Child,
    input: Option<PipeWriter>,
    output: Lines<BufReader<PipeReader>>,
    log: Lines<BufReader<ChildStderr>>,
    /// The process's own end of the input, as the next command of a script would get it.
    stdin: PipeReader,
}

impl Process {
    /// `setup` is a shell command that runs first.
    fn start(role: &str, setup: &str) -> Self {
        let ((stdin, input), (output, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let mut child = Command::new("sh")
            .arg("-c")
            .arg(format!(r#"{setup}; exec "$0" program --exact --ignored --nocapture --quiet"#))
            .arg(std::env::current_exe().unwrap())
            .env("ROLE", role)
            .stdin(stdin.try_clone().unwrap())
            .stdout(stdout)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let log = BufReader::new(child.stderr.take().unwrap()).lines();
        Self { child, input: Some(input), output: BufReader::new(output).lines(), log, stdin }
    }

    fn send(&mut self, method: &str, params: Value) {
        let frame = json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
        writeln!(self.input.as_ref().unwrap(), "{frame}").unwrap();
    }

    fn result(&mut self, method: &str) -> Value {
        let lines = self.output.by_ref().map(Result::unwrap);
        let mut frames = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        frames.find(|frame| frame["id"] == method).unwrap()["result"].take()
    }

    fn new_session(&mut self) -> Value {
        self.send("session/new", json!({ "cwd": "/", "mcpServers": [] }));
        self.result("session/new")["sessionId"].take()
    }

    fn in_a_turn(mut self, command: &str) -> Self {
        self.send("initialize", json!({ "protocolVersion": 1 }));
        let (session, prompt) = (self.new_session(), json!([{ "type": "text", "text": command }]));
        self.send("session/prompt", json!({ "sessionId": session, "prompt": prompt }));
        self.logs("working");
        self
    }

    fn logs(&mut self, expected: &str) {
        assert!(self.log.any(|line| line.unwrap() == expected), "it never logged {expected:?}");
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// However it ends, it must leave the pipe blocking.
    fn end(mut self) -> ExitStatus {
        let status = self.child.wait().unwrap();
        assert!(!fcntl_getfl(&self.stdin).unwrap().contains(OFlags::NONBLOCK));
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn a_signal_settles_the_turn_even_if_it_comes_twice() {
    // This run may itself be in the background or under `nohup`, where the process would ignore these.
    let _not_ignored = [Signal::INT, Signal::HUP].map(|signal| {
        let is_unwanted = std::sync::Arc::new(true.into());
        signal_hook::flag::register_conditional_default(signal.as_raw(), is_unwanted).unwrap()
    });
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let mut process = Process::start("serve", ":").in_a_turn("wait");
        process.signal(signal);
        process.signal(signal);
        process.logs("cleaned up");
        assert_eq!(process.result("session/prompt")["stopReason"], "cancelled");
        assert!(process.end().success());
    }
}

#[test]
fn a_client_that_does_not_read_holds_up_neither_the_clean_up_nor_the_exit() {
    let mut process = Process::start("serve", ":").in_a_turn("flood");
    process.logs("flooding");
    process.signal(Signal::TERM);
    process.logs("cleaned up");
    assert!(process.end().success());
}

#[test]
fn a_process_whose_runtime_is_stuck_is_still_ended() {
    let process = Process::start("serve in a hurry", ":").in_a_turn("block");
    process.signal(Signal::TERM);
    assert_eq!(process.end().signal(), Some(Signal::TERM.as_raw()));
}

#[test]
fn a_program_that_goes_on_is_ended_by_a_signal_during_or_after_serving() {
    for is_serving in [true, false] {
        let mut process = Process::start("go on", ":").in_a_turn("wait");
        if !is_serving {
            process.input = None;
            process.logs("served");
        }
        process.signal(Signal::TERM);
        assert_eq!(process.end().signal(), Some(Signal::TERM.as_raw()));
    }
}

#[test]
fn a_program_stays_in_charge_of_the_signals_that_it_handles() {
    let mut process = Process::start("handle signals", ":").in_a_turn("wait");
    process.signal(Signal::HUP);
    process.logs("reloaded");
    assert!(process.new_session().is_string());
    process.signal(Signal::TERM);
    process.logs("cleaned up");
    assert!(process.end().success());
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let mut process = Process::start("serve", "trap '' HUP INT").in_a_turn("wait");
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t")).unwrap();
    assert_eq!(u128::from_str_radix(ignored, 16).unwrap() & 0b11, 0b11, "SIGHUP is 1 and SIGINT 2");
    process.signal(Signal::HUP);
    assert!(process.new_session().is_string());
}

#[test]
fn a_relay_waits_for_its_agent_to_save() {
    let agent =
        "export AGENT='read line; echo working >&2; cat; sleep 3; echo saved >&2; sleep 0.1'";
    let mut process = Process::start("relay", agent);
    writeln!(process.input.as_ref().unwrap(), r#"{{"jsonrpc":"2.0","method":"_hello"}}"#).unwrap();
    process.logs("working");
    process.signal(Signal::TERM);
    process.logs("saved");
    assert!(process.end().success());
}

/// The relay has stopped reading from its client, so it cannot see the end of that input.
#[test]
fn a_relay_ends_an_agent_that_does_not_read() {
    let agent = "export AGENT='head -c 1 > /dev/null; echo working >&2; sleep 600'";
    let mut process = Process::start("relay in a hurry", agent);
    process.send("initialize", json!({ "protocolVersion": 1, "padding": "x".repeat(1 << 20) }));
    process.logs("working");
    process.signal(Signal::TERM);
    assert!(process.end().success());
}
