//! What an operator sees. It is a program of its own, since `tracing` caches what is enabled for a whole
//! process.

#[expect(dead_code, reason = "one fault is enough here")]
#[path = "common/flaky_store.rs"]
mod flaky_store;

use std::io::{Read, Seek};
use std::sync::Arc;

use acp_core::agent::{AgentServer, Turn};
use acp_core::store::StoreError;
use acp_core::types::StopReason;
use acp_core::{Error, Limits};
use acp_testkit::{ScriptedPeer, Sim, json};
use metrics_util::debugging::{DebugValue, DebuggingRecorder};

use self::flaky_store::{Fault, Flaky};

async fn a_days_work(sim: &Sim) {
    let prompt = async |turn: Turn| match turn.texts().next() {
        Some("private words") => Ok(StopReason::EndTurn),
        _ => Err(Error::other("the model is down")),
    };
    let (store, mut limits) = (Arc::new(Flaky::default()), Limits::default());
    limits.sessions = 1;
    let agent = AgentServer::new("agent", "1", prompt).store(store.clone()).limits(limits);
    let mut client = ScriptedPeer::client_of(agent, sim);
    let session = client.start_session(json!({})).await;
    client.call("session/new", json!({ "cwd": "/project", "mcpServers": [] })).await;
    for (text, is_broken) in [("private words", false), ("fail", false), ("private words", true)] {
        if is_broken {
            store.set(Fault::Refuses(StoreError::Failed("the disk is full".into())));
        }
        let turn = client.prompt(&session, text).await;
        client.response(turn).await;
    }
}

#[test]
fn turns_refusals_and_store_failures_are_logged_and_counted() {
    let (sim, recorder) = (Sim::new(0), DebuggingRecorder::new());
    let mut file = Arc::new(tempfile::tempfile().unwrap());
    tracing_subscriber::fmt().with_writer(file.clone()).without_time().init();
    metrics::with_local_recorder(&recorder, || sim.run(a_days_work(&sim)));

    let mut log = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
    for (level, words) in [
        ("INFO", "end_turn"),
        ("WARN", "the model is down"),
        ("WARN", "the limit `sessions`"),
        ("ERROR", "the disk is full"),
    ] {
        assert!(log.lines().any(|line| line.contains(level) && line.contains(words)), "{log}");
    }
    assert!(!log.contains("private"));

    let series =
        recorder.snapshotter().snapshot().into_vec().into_iter().map(|(key, _, _, value)| {
            let labels: String =
                key.key().labels().map(|label| format!(" {}", label.value())).collect();
            match value {
                DebugValue::Counter(count) => format!("{}{labels}: {count}", key.key().name()),
                _ => key.key().name().to_owned(),
            }
        });
    let mut series: Vec<_> = series.collect();
    series.sort();
    let expected = [
        "acp_refusals_total limit: 1",
        "acp_store_call_seconds",
        "acp_store_failures_total failed: 1",
        "acp_turn_seconds",
        "acp_turns_total end_turn: 1",
        "acp_turns_total error: 2",
    ];
    assert_eq!(series, expected);
}
