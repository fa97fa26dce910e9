//! The agent as a real process, on each kind of standard stream.
#![cfg(unix)]

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::pty;
use serde_json::{Value, json};

const INITIALIZE: &str =
    r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}"#;
const NEW: &str =
    r#"{"jsonrpc":"2.0","id":2,"method":"session/new","params":{"cwd":"/","mcpServers":[]}}"#;

fn agent() -> Command {
    let test = std::env::current_exe().unwrap();
    let mut command = Command::new(test.ancestors().nth(2).unwrap().join("examples/test-agent"));
    command.stderr(Stdio::null());
    command
}

/// Returns what was said. Any line that is not JSON fails the test.
fn converse(mut input: impl Write, output: impl Read, prompt: &str) -> String {
    let mut frames = BufReader::new(output)
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    writeln!(input, "{INITIALIZE}\n{NEW}").unwrap();
    let params = json!({ "sessionId": frames.nth(1).unwrap()["result"]["sessionId"], "prompt": [{ "type": "text", "text": prompt }] });
    writeln!(
        input,
        "{}",
        json!({ "jsonrpc": "2.0", "id": 3, "method": "session/prompt", "params": params })
    )
    .unwrap();
    frames
        .take_while(|frame| frame.get("id").is_none())
        .filter_map(|frame| frame["params"]["update"]["content"]["text"].as_str().map(String::from))
        .collect()
}

/// STDIO-1, STDIO-3
#[test]
fn on_pipes_neither_a_print_nor_a_child_touches_the_protocol() {
    let mut child = agent()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(
        converse(
            child.stdin.take().unwrap(),
            child.stdout.take().unwrap(),
            "/spawn sh -c 'cat; echo noise'"
        ),
        "ran"
    );
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &*ended.stderr), (Some(0), &b"stray\nnoise\n"[..]));
}

#[test]
fn on_sockets_it_works_and_leaves_them_blocking() {
    let ((input, stdin), (output, stdout)) =
        (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
    let mut child = agent()
        .stdin(OwnedFd::from(stdin.try_clone().unwrap()))
        .stdout(OwnedFd::from(stdout))
        .spawn()
        .unwrap();
    assert_eq!(converse(input, output, "你好 🎉"), "你好 🎉");
    assert!(
        child.wait().unwrap().success() && !fcntl_getfl(&stdin).unwrap().contains(OFlags::NONBLOCK)
    );
}

/// GAP-17, GAP-20
#[test]
fn on_files_it_answers_all_that_was_there() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    let oversized = format!(r#"{{"id":9,"method":"_x","params":["{}"]}}"#, "x".repeat(64 << 20));
    std::fs::write(
        &input,
        [
            format!("\u{FEFF}{INITIALIZE}\r\n\r\n{oversized}\n").as_bytes(),
            b"\xFF\n",
            NEW.as_bytes(),
        ]
        .concat(),
    )
    .unwrap();
    assert!(
        agent()
            .stdin(File::open(input).unwrap())
            .stdout(File::create(&output).unwrap())
            .status()
            .unwrap()
            .success()
    );

    let frames = std::fs::read_to_string(output).unwrap();
    let frames = frames.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let answers = frames.filter(|frame| frame.get("method").is_none());
    let outcomes: Value =
        answers.map(|frame| json!([frame["id"], frame["error"]["code"]])).collect();
    assert_eq!(outcomes, json!([[1, null], [9, -31000], [null, -32700], [2, null]]));
}

/// The side that a person has, and the side that the program gets. Nothing typed is echoed.
fn terminal() -> (File, File) {
    let person = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
    rustix::io::fcntl_setfd(&person, rustix::io::FdFlags::CLOEXEC).unwrap();
    pty::grantpt(&person).and_then(|()| pty::unlockpt(&person)).unwrap();
    let program = File::options()
        .read(true)
        .write(true)
        .open(pty::ptsname(&person, []).unwrap().to_str().unwrap())
        .unwrap();
    let mut modes = rustix::termios::tcgetattr(&program).unwrap();
    modes.local_modes.remove(rustix::termios::LocalModes::ECHO);
    rustix::termios::tcsetattr(&program, rustix::termios::OptionalActions::Now, &modes).unwrap();
    (person.into(), program)
}

#[test]
fn on_a_terminal_it_says_what_it_waits_for_and_ends_at_ctrl_d() {
    let (mut person, program) = terminal();
    let child = agent()
        .stdin(program.try_clone().unwrap())
        .stdout(program)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(converse(&person, &person, "hello"), "hello");
    person.write_all(b"\x04").unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success() && String::from_utf8_lossy(&ended.stderr).contains(INITIALIZE));
}

#[test]
fn a_blocked_read_does_not_delay_the_exit() {
    let ((mut person, program), (reader, stdout)) = (terminal(), std::io::pipe().unwrap());
    let mut child = agent().stdin(program).stdout(stdout).spawn().unwrap();
    drop(reader);
    writeln!(person, "{INITIALIZE}").unwrap();
    assert!(child.wait().unwrap().success());
}
