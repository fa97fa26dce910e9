//! `acp chat`, on a pipe and on a terminal.

use std::fs::File;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

use crate::support::*;

#[test]
fn on_a_pipe_each_line_is_a_prompt_and_a_failed_turn_fails_only_the_status() {
    let (status, said, notes) = run(local(&["chat"]), "\u{FEFF}one\r\n\n/fail\ntwo");
    assert_eq!((status, &*said), (1, "one\ntwo\n"), "{notes}");
    assert_eq!(run(local(&["chat"]), "one\n").0, 0);
}

#[test]
fn a_form_is_asked_again_until_it_fits() {
    let fields = r#"{"name":{"type":"string","minLength":2},"size":{"type":"integer","default":3},"ok":{"type":"boolean"},
        "tags":{"type":"array","items":{"anyOf":[{"const":"a","title":"First"},{"const":"b","title":"Second"}]}}}"#;
    let schema = json!({ "properties": "FIELDS", "required": ["name"] });
    let params =
        json!({ "sessionId": "s", "mode": "form", "message": "Who?", "requestedSchema": schema });
    let form = send(json!({ "id": "f", "method": "elicitation/create", "params": params }));
    let keep = r#"read -r line; printf '%s\n' "$line" >&2"#.into();
    let agent = Script::new().on(
        "session/prompt",
        [form.replace(r#""FIELDS""#, &fields.replace('\n', "")), keep, end_turn()],
    );
    for (typed, answer) in [
        (
            "\nA\nmany\n\ny\n2, first\nAda\n\n\n\n",
            r#"{"name":"Ada","size":3,"ok":true,"tags":["b","a"]}"#,
        ),
        ("/decline\n", r#""action":"decline""#),
        ("", r#""action":"cancel""#),
    ] {
        let (_, _, notes) =
            run(agent.under(&["chat", "--permissions", "ask"]), &format!("go\n{typed}"));
        assert!(notes.contains(answer), "{notes}");
    }
}

struct OnATerminal {
    child: Child,
    screen: File,
    _home: tempfile::TempDir,
}

impl OnATerminal {
    fn start(mut command: Command) -> Self {
        let screen =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
        let name = ptsname(&screen, Vec::new()).unwrap();
        let open = || {
            rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
                .unwrap()
        };
        let home = tempfile::tempdir().unwrap();
        command.env("TERM", "xterm").env("HOME", home.path()).env_remove("XDG_STATE_HOME");
        let child = command.stdin(open()).stdout(open()).stderr(open()).spawn().unwrap();
        Self { child, screen: screen.into(), _home: home }
    }

    /// Types `keys` once `words` are shown.
    #[track_caller]
    fn at(&mut self, words: &str, keys: &str) -> &mut Self {
        read_until(&mut self.screen, words);
        self.screen.write_all(keys.as_bytes()).unwrap();
        self
    }
}

#[test]
fn on_a_terminal_commands_are_completed_questions_answered_and_turns_cancelled() {
    let mut chat = OnATerminal::start(local(&["chat"]));
    chat.at("> ", "hello\r")
        .at("hello\r\n", "")
        .at("> ", "/cho\t\r")
        .at("rejects: ", "2\r")
        .at("host\r\n", "");
    // The line before comes back from the history. Its question is then cancelled.
    chat.at("> ", "\x1b[A\r").at("rejects: ", "");
    signal(&chat.child, Signal::INT);
    chat.at("[cancelled]", "")
        .at("> ", "/form\r")
        .at("name: ", "Ada\r")
        .at("[form] sent", "")
        .at("Ada\r\n", "");
    chat.at("> ", "/later 300 unprompted\r")
        .at("unprompted\r\n", "/model\r")
        .at("no `model`", "")
        .at("> ", "\x04");
    assert!(chat.child.wait().unwrap().success());
}

#[test]
fn a_chat_that_is_terminated_gives_the_terminal_its_echo_back() {
    let mut chat = OnATerminal::start(local(&["chat"]));
    chat.at("> ", "");
    assert!(!tcgetattr(&chat.screen).unwrap().local_modes.contains(LocalModes::ECHO));
    signal(&chat.child, Signal::TERM);
    chat.child.wait().unwrap();
    assert!(tcgetattr(&chat.screen).unwrap().local_modes.contains(LocalModes::ECHO));
}

#[test]
fn a_flood_of_output_does_not_keep_a_line_from_being_sent() {
    let created = result(json!({ "sessionId": "s" }));
    let agent = Script::new().on("session/new", ["yes noise >&2 &".into(), created]);
    let mut chat = OnATerminal::start(agent.under(&["chat", "--verbose"]));
    chat.at("noise\r\n> ", "hi\r").at("ok", "");
    signal(&chat.child, Signal::TERM);
    assert_eq!(chat.child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_the_turn() {
    let cancelled = "read -r _; echo cancelled >&2; exec sleep 1000".into();
    let agent = Script::new().on("session/prompt", [say("working"), cancelled]);
    let mut chat = OnATerminal::start(agent.under(&["chat", "--verbose"]));
    chat.at("> ", "go\r").at("working", "");
    signal(&chat.child, Signal::INT);
    chat.at("[stderr] cancelled", "");
    signal(&chat.child, Signal::INT);
    assert_eq!(chat.child.wait().unwrap().code(), Some(130));
}
