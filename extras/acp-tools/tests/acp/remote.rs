//! `acp serve` and its clients as real processes, with a shell script for the agent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process};

/// Answers `initialize` and `session/new`, and reads the prompt.
const UP_TO_THE_PROMPT: &str = r#"
    read -r _; echo '{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}'
    read -r _; echo '{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}'
    read -r _"#;
const SAY_HI: &str = r#"echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"hi"}}}}'"#;
const END_TURN: &str = r#"echo '{"jsonrpc":"2.0","id":2,"result":{"stopReason":"end_turn"}}'"#;

fn acp(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_acp"));
    command
        .args(arguments)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
    command.env("ACP_AUTH_KEY", "k3y");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Stdout and stderr. The input stays open, as an editor's does.
fn output(command: &mut Command) -> (String, String) {
    let mut child = command.spawn().unwrap();
    let _input = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

struct Gateway {
    child: Child,
    url: String,
}

impl Gateway {
    fn start(script: &[&str], folder: &Path) -> Self {
        let script = script.join("\n");
        let mut command = acp(&["serve", "--listen", "127.0.0.1:0", "--", "sh", "-c", &script]);
        let (mut child, mut line) = (command.current_dir(folder).spawn().unwrap(), String::new());
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { child, url: line.trim().strip_prefix("listening on ").expect(&line).into() }
    }

    fn answering() -> Self {
        Self::start(&[UP_TO_THE_PROMPT, SAY_HI, END_TURN, "cat >/dev/null"], Path::new("."))
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// An HTTP proxy for one connection, which answers `status` and then leads to `gateway`, whatever
/// was asked for. Returns its address, and the head of the request.
fn http_proxy(status: &'static str, gateway: &Gateway) -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let gateway = TcpStream::connect(gateway.url.split('/').nth(2).unwrap()).unwrap();
    let proxy = thread::spawn(move || {
        let (client, mut head) = (listener.accept().unwrap().0, String::new());
        let mut reader = BufReader::new(&client);
        while reader.read_line(&mut head).unwrap() > "\r\n".len() {}
        write!(&client, "HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").unwrap();
        thread::scope(|scope| {
            for (mut from, mut to) in [(&client, &gateway), (&gateway, &client)] {
                scope.spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        });
        head
    });
    (address, proxy)
}

#[test]
fn a_client_tunnels_through_the_proxy_with_its_credentials() {
    let gateway = Gateway::answering();
    let (address, proxy) = http_proxy("200 Connection established", &gateway);
    let mut prompt = acp(&["prompt", "go", "--url", "ws://agent.test:8765/acp"]);
    let (said, notes) = output(prompt.env("https_proxy", format!("http://ann:p%40ss@{address}")));
    assert_eq!(said, "hi\n", "{notes}");
    assert_eq!(
        proxy.join().unwrap(),
        "CONNECT agent.test:8765 HTTP/1.1\r\nHost: agent.test:8765\r\n\
         Proxy-Authorization: Basic YW5uOnBAc3M=\r\n\r\n"
    );
}

#[test]
fn a_plain_request_is_given_to_the_proxy_itself_with_the_whole_url() {
    let gateway = Gateway::answering();
    let (address, proxy) = http_proxy("407 No", &gateway);
    let mut prompt = acp(&["prompt", "go", "--url", "http://agent.test:8765/acp"]);
    let (_, notes) = output(prompt.env("http_proxy", format!("http://ann:p%40ss@{address}")));
    assert!(notes.contains("407"), "{notes}");
    let head = proxy.join().unwrap();
    assert!(head.starts_with("POST http://agent.test:8765/acp HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("Proxy-Authorization: Basic YW5uOnBAc3M=\r\n"), "{head}");
}

#[test]
fn a_wrong_key_fails_no_rule_of_the_check() {
    let gateway = Gateway::answering();
    for url in [gateway.url.clone(), gateway.url.replacen("ws", "http", 1)] {
        let (report, notes) = output(acp(&["check", "--url", &url]).env("ACP_AUTH_KEY", "wrong"));
        assert!(report.is_empty() && notes.contains("401"), "{report}{notes}");
    }
}

#[test]
fn a_proxys_refusal_is_reported_without_its_credentials() {
    let gateway = Gateway::answering();
    let (address, _proxy) = http_proxy("407 No", &gateway);
    let mut connect = acp(&["connect", "wss://agent.test/acp"]);
    connect.env("HTTPS_PROXY", format!("http://ann:s3cret@{address}")).env("RUST_LOG", "trace");
    let (_, notes) = output(&mut connect);
    assert!(notes.contains("the proxy in HTTPS_PROXY failed: it answered 407"), "{notes}");
    assert!(!notes.contains("s3cret") && !notes.contains("YW5uOnMzY3JldA"), "{notes}");
}

#[test]
fn a_child_that_dies_closes_its_connection_with_1011() {
    let gateway = Gateway::start(&["exit 3"], Path::new("."));
    let (_, notes) = output(&mut acp(&["connect", &gateway.url]));
    assert!(notes.contains(r#"code 1011: "the agent failed""#), "{notes}");
}

#[test]
fn a_key_that_no_header_can_carry_is_refused_at_the_start_by_name() {
    let (_, notes) =
        output(acp(&["serve", "--listen", "127.0.0.1:0", "--", "sh"]).env("ACP_AUTH_KEY", "clé"));
    assert!(notes.contains("ACP_AUTH_KEY: the key cannot be sent in a header"), "{notes}");
}

#[test]
fn at_sigterm_a_slow_turn_is_answered_and_the_child_then_saves() {
    let folder = tempfile::tempdir().unwrap();
    let settle = r#"read -r _; sleep 3; echo '{"jsonrpc":"2.0","id":2,"result":{"stopReason":"cancelled"}}'"#;
    let save = "cat >/dev/null; sleep 1; touch saved";
    let mut gateway = Gateway::start(&[UP_TO_THE_PROMPT, SAY_HI, settle, save], folder.path());
    let mut client = acp(&["prompt", "go", "--url", &gateway.url]).spawn().unwrap();
    client.stdout.as_mut().unwrap().read_exact(&mut [0; "hi".len()]).unwrap();

    kill_process(Pid::from_child(&gateway.child), Signal::TERM).unwrap();
    let notes = String::from_utf8(client.wait_with_output().unwrap().stderr).unwrap();
    assert!(notes.contains("`cancelled`"), "{notes}");
    assert!(gateway.child.wait().unwrap().success() && folder.path().join("saved").exists());
}
