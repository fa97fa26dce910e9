//! A connection is recorded, and each side is played again.

use std::io::{self, Write};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_core::agent::{AgentServer, Peer, Tool, Turn};
use acp_core::client::{Client, Connection, Event, Session};
use acp_core::transport::in_memory;
use acp_core::types::{SessionMode, SessionModeState, StopReason};
use acp_core::{Result, Runtime};
use acp_testkit::recording::{Recorder, Recording};
use acp_testkit::{ScriptedPeer, Sim, Value, json};
use futures_util::future::{Either, join, select};

#[derive(Clone, Default)]
struct File(Arc<Mutex<Vec<u8>>>);

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Asks, and says the answer and its folder. Told to wait, it does so once it has spoken.
fn agent() -> AgentServer {
    let prompt = async |turn: Turn| {
        let ran = turn.run_tool(Tool::new("Look", &()), async |_| Ok(())).await?;
        turn.say(if ran.is_some() { "allowed in " } else { "denied in " }).await?;
        turn.say(turn.session().roots().cwd.to_string_lossy().into_owned()).await?;
        if turn.texts().any(|text| text == "wait") {
            std::future::pending::<()>().await;
        }
        Ok(StopReason::EndTurn)
    };
    let modes = SessionModeState::new("a", ["a", "b"].map(|id| SessionMode::new(id, id)));
    AgentServer::new("agent", "1", prompt).modes(modes)
}

/// Allows, cancels once it is told a folder if it is to `wait`, and returns the text and the end.
async fn run_turn(session: &mut Session, text: &str) -> Result<String> {
    let (turn, mut said) = (session.prompt(text).await?, String::new());
    loop {
        let event = session.next().await.unwrap();
        said.extend(event.text());
        match event {
            Event::Permission(request) => request.allow()?,
            Event::TurnEnded(end) => return Ok(format!("{said}: {}", end?.stop_reason)),
            Event::Update { .. } if text == "wait" && said.contains('/') => turn.cancel(),
            Event::Update { .. } => {}
        }
    }
}

/// Two turns with a change of mode between them. The second is cancelled.
fn record() -> String {
    let (sim, file, (ours, theirs)) = (Sim::new(1), File::default(), in_memory());
    let recorder = Recorder::new(file.clone(), sim.clone());
    let serving = Arc::new(agent()).serve(theirs, sim.clone(), Peer::local());
    sim.spawn(Box::pin(async { drop(serving.await) }));
    sim.run(async {
        let agent = Client::new("client", "1").connect(recorder.agent(ours), sim.clone()).await?;
        let mut session = agent.new_session("/old").await?;
        run_turn(&mut session, "go").await?;
        session.set_mode("b").await?;
        run_turn(&mut session, "wait").await?;
        agent.close().await;
        Ok::<_, acp_core::Error>(())
    })
    .unwrap();
    recorder.finish().unwrap();
    String::from_utf8(file.0.lock().unwrap().clone()).unwrap()
}

fn against_the_recorded_agent(text: &str, test: impl AsyncFn(Connection) -> Result<()>) {
    let recording: Recording = text.parse().unwrap();
    for seed in 0..10 {
        let (sim, (ours, theirs)) = (Sim::new(seed), in_memory());
        let client = async {
            let agent = Client::new("other", "1").connect(ours, sim.clone()).await?;
            let tested = test(agent.clone()).await;
            agent.close().await;
            tested
        };
        let (tested, played) = sim.run(join(client, recording.play_agent(theirs, &sim)));
        tested.and(played).unwrap();
    }
}

#[test]
fn the_agent_is_played_to_a_client_that_makes_other_requests_in_another_folder() {
    against_the_recorded_agent(&record(), async |agent| {
        let mut session = agent.new_session("/new").await?;
        // The recorded change of mode comes early, and there is one more.
        session.set_mode("b").await?;
        session.set_mode("a").await?;
        assert_eq!(run_turn(&mut session, "go").await?, "allowed in /new: end_turn");
        assert_eq!(run_turn(&mut session, "wait").await?, "allowed in /new: cancelled");
        let error = run_turn(&mut session, "more").await.unwrap_err();
        assert!(error.message().contains("no further"), "{error}");
        Ok(())
    });
}

#[test]
fn a_client_need_not_repeat_a_setting_or_a_cancel() {
    against_the_recorded_agent(&record(), async |agent| {
        let mut session = agent.new_session("/old").await?;
        run_turn(&mut session, "go").await?;
        assert_eq!(run_turn(&mut session, "go").await?, "allowed in /old: cancelled");
        Ok(())
    });
}

#[test]
fn an_agent_that_died_in_a_turn_dies_again() {
    let recorded = record();
    let cut: Vec<_> = recorded.lines().take_while(|line| !line.contains("end_turn")).collect();
    against_the_recorded_agent(&cut.join("\n"), async |agent| {
        let error = run_turn(&mut agent.new_session("/old").await?, "go").await.unwrap_err();
        assert_eq!(error.kind(), acp_core::ErrorKind::Disconnected);
        Ok(())
    });
}

#[test]
fn the_client_is_played_to_an_agent_with_other_ids_in_another_folder() {
    let recorded = record().replace(r#""optionId":"allow""#, r#""optionId":"o-41""#);
    let mut recording: Recording = recorded.parse().unwrap();
    recording.move_to("/new".as_ref());
    for seed in 2..12 {
        let sim = Sim::new(seed);
        let frames = sim.run(recording.play_client_of(agent(), &sim)).unwrap().to_string();
        let count = |words| frames.matches(words).count();
        let counts =
            ["allowed in", r#""text":"/new""#, "end_turn", "cancelled", "error"].map(count);
        assert_eq!(counts, [2, 2, 1, 1, 0], "{frames}");
    }
}

#[test]
fn an_agent_that_does_not_answer_is_reported_with_the_line() {
    let (sim, (ours, theirs)) = (Sim::new(1), in_memory());
    let (recording, mut agent) =
        (record().parse::<Recording>().unwrap(), ScriptedPeer::new(theirs));
    let script = async {
        let hello = agent.expect("initialize").await;
        agent.respond(&hello, json!({ "protocolVersion": 1 })).await;
        agent.expect("session/new").await;
    };
    let error = sim.run(join(recording.play_client(ours, &sim), script)).0.unwrap_err();
    assert_eq!(error.message(), r#"the agent did not answer "session/new" of line 3"#);
}

#[test]
fn a_bad_line_is_named() {
    let error = format!("{}\r\n\r\n{{\"time\":1}}", record().lines().next().unwrap());
    let error = error.parse::<Recording>().unwrap_err();
    assert_eq!(error.message(), "line 3 is no recorded frame: missing field `from`");
}

#[test]
fn a_last_line_that_breaks_off_is_left_out() {
    let recorded = record();
    assert!(recorded[..recorded.len() - 9].parse::<Recording>().is_ok());
}

/// A recording of these frames, each of which starts with its sender.
fn of_frames(frames: &[&str]) -> Recording {
    let line = |frame: &&str| {
        let (from, members) = frame.split_once(' ').unwrap();
        format!(r#"{{"time":0,"from":"{from}","frame":{{"jsonrpc":"2.0",{members}}}}}"#) + "\n"
    };
    frames.iter().map(line).collect::<String>().parse().unwrap()
}

const PROMPT: &str = r#"client "id":1,"method":"session/prompt","params":{}"#;
const QUESTION: &str = r#"agent "id":"q","method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t"},"options":[{"optionId":"yes","name":"","kind":"allow_once"}]}"#;
const ALLOW: &str =
    r#"client "id":"q","result":{"outcome":{"outcome":"selected","optionId":"yes"}}"#;
const END: &str = r#"agent "id":1,"result":{"stopReason":"end_turn"}"#;

#[test]
fn a_write_that_the_live_user_refuses_is_not_asked_for() {
    let write = [
        r#"agent "id":"w","method":"fs/write_text_file","params":{}"#,
        r#"client "id":"w","result":{}"#,
    ];
    let recording = of_frames(&[PROMPT, QUESTION, ALLOW, write[0], write[1], END]);
    let (sim, (ours, theirs)) = (Sim::new(1), in_memory());
    let client = async {
        let mut client = ScriptedPeer::new(ours);
        client.request("session/prompt", json!({})).await;
        let question = client.expect("session/request_permission").await;
        client.respond(&question, json!({ "outcome": { "outcome": "cancelled" } })).await;
        assert_eq!(client.next().await.unwrap()["result"]["stopReason"], "end_turn");
    };
    sim.run(join(client, recording.play_agent(theirs, &sim))).1.unwrap();
}

#[test]
fn an_approval_is_given_although_another_request_came_before_it() {
    let between = [r#"client "id":2,"method":"_other""#, r#"agent "id":2,"result":{}"#];
    let recording = of_frames(&[PROMPT, QUESTION, between[0], between[1], ALLOW, END]);
    let (sim, (ours, theirs)) = (Sim::new(1), in_memory());
    let agent = async {
        let mut agent = ScriptedPeer::new(theirs);
        agent.set_schema(None);
        let prompt = agent.expect("session/prompt").await;
        agent.send_text(format!(r#"{{"jsonrpc":"2.0",{}}}"#, &QUESTION["agent ".len()..])).await;
        let other = agent.expect("_other").await;
        agent.respond(&other, json!({})).await;
        assert_eq!(agent.next().await.unwrap()["result"]["outcome"]["optionId"], "yes");
        agent.respond(&prompt, json!({})).await;
    };
    sim.run(join(recording.play_client(ours, &sim), agent)).0.unwrap();
}

/// Reads on until the next turn of version 2 has ended, and returns its stop reason.
async fn end_of_turn(client: &mut ScriptedPeer) -> Value {
    let idle = client.until(|frame| frame["params"]["update"]["stopReason"].is_string()).await;
    idle["params"]["update"]["stopReason"].clone()
}

/// Opens a session of version 2 in `folder`.
async fn start_in_v2(client: &mut ScriptedPeer, folder: &str) -> Value {
    let info = json!({ "name": "client", "version": "1" });
    client.call("initialize", json!({ "protocolVersion": 2, "info": info })).await;
    client.call("session/new", json!({ "cwd": folder })).await["result"]["sessionId"].clone()
}

async fn allow(client: &mut ScriptedPeer) {
    let question = client.expect("session/request_permission").await;
    let outcome = json!({ "outcome": "selected", "optionId": "allow" });
    client.respond(&question, json!({ "outcome": outcome })).await;
}

/// Two turns in version 2. The first has a setting and the second's prompt in its midst, and the second
/// is cancelled.
fn record_in_v2() -> String {
    let (sim, file, (ours, theirs)) = (Sim::new(1), File::default(), in_memory());
    let recorder = Recorder::new(file.clone(), sim.clone());
    let serving = Arc::new(agent().protocol_v2()).serve(theirs, sim.clone(), Peer::local());
    sim.spawn(Box::pin(async { drop(serving.await) }));
    sim.run(async {
        let mut client = ScriptedPeer::new(recorder.agent(ours));
        let session = start_in_v2(&mut client, "/old").await;
        client.prompt(&session, "go").await;
        client.until(|frame| frame["params"]["update"]["state"] == "running").await;
        let setting =
            json!({ "sessionId": session, "configId": "mode", "type": "id", "value": "b" });
        client.request("session/set_config_option", setting).await;
        client.prompt(&session, "wait").await;
        allow(&mut client).await;
        assert_eq!(end_of_turn(&mut client).await, "end_turn");
        allow(&mut client).await;
        client.until(|frame| frame["params"]["update"]["content"]["text"] == "/old").await;
        client.notify("session/cancel", json!({ "sessionId": session })).await;
        assert_eq!(end_of_turn(&mut client).await, "cancelled");
    });
    recorder.finish().unwrap();
    String::from_utf8(file.0.lock().unwrap().clone()).unwrap()
}

fn against_the_recorded_agent_of_v2(text: &str, test: impl AsyncFnOnce(&mut ScriptedPeer, &Sim)) {
    let (sim, (ours, theirs)) = (Sim::new(1), in_memory());
    let client = async {
        let mut client = ScriptedPeer::new(ours);
        test(&mut client, &sim).await;
        client.close().await;
    };
    let recording: Recording = text.parse().unwrap();
    sim.run(join(client, recording.play_agent(theirs, &sim))).1.unwrap();
}

#[test]
fn an_agent_of_version_2_is_played_turn_by_turn_to_a_client_that_only_prompts() {
    against_the_recorded_agent_of_v2(&record_in_v2(), async |client, sim| {
        let session = start_in_v2(client, "/new").await;
        for reason in ["end_turn", "cancelled"] {
            let prompt = client.prompt(&session, "anything").await;
            allow(client).await;
            assert!(client.response(prompt).await["result"]["messageId"].is_string());
            assert_eq!(end_of_turn(client).await, reason);
            let (next, silence) = (pin!(client.next()), sim.sleep(Duration::from_secs(60)));
            assert!(matches!(select(next, silence).await, Either::Right(_)), "it went on unasked");
        }
        assert_eq!(client.said().concat(), "allowed in /new".repeat(2));
    });
}

#[test]
fn an_agent_of_version_2_that_died_in_a_turn_dies_again() {
    let recorded = record_in_v2();
    for first_lost in ["running", "tool_call_update"] {
        let cut: Vec<_> = recorded.lines().take_while(|line| !line.contains(first_lost)).collect();
        against_the_recorded_agent_of_v2(&cut.join("\n"), async |client, _| {
            let session = start_in_v2(client, "/old").await;
            let prompt = client.prompt(&session, "go").await;
            while client.next().await.is_some() {}
            assert!(client.response(prompt).await["result"]["messageId"].is_string());
        });
    }
}

#[test]
fn a_client_of_version_2_is_played_to_the_end_of_each_turn() {
    let recorded = record_in_v2().replace(r#""optionId":"allow""#, r#""optionId":"o-41""#);
    let recording: Recording = recorded.parse().unwrap();
    for seed in 2..12 {
        let sim = Sim::new(seed);
        let played = sim.run(recording.play_client_of(agent().protocol_v2(), &sim));
        let frames = played.unwrap().to_string();
        let counts =
            ["allowed in", "end_turn", "cancelled", "error"].map(|it| frames.matches(it).count());
        assert_eq!(counts, [2, 1, 1, 0], "{frames}");
    }
}

#[test]
fn a_patch_moves_to_the_live_folder_with_its_changes() {
    let diff = |folder: &str| {
        let text =
            format!("diff --git {folder}/a {folder}/a\n--- {folder}/a\n+++ {folder}/a\n+ /old/a\n");
        json!({ "changes": [{ "path": format!("{folder}/a") }], "patch": { "text": text } })
    };
    let answer = format!(r#"agent "id":1,"result":{}"#, diff("/old"));
    let recording = of_frames(&[r#"client "id":1,"method":"_a","params":{"cwd":"/old"}"#, &answer]);
    let (sim, (ours, theirs)) = (Sim::new(1), in_memory());
    let client = async { ScriptedPeer::new(ours).call("_a", json!({ "cwd": "/new" })).await };
    assert_eq!(sim.run(join(client, recording.play_agent(theirs, &sim))).0["result"], diff("/new"));
}
