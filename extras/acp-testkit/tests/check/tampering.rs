//! Runs the checker against an agent whose frames are changed on the way.

use std::sync::Arc;

use acp_core::Runtime;
use acp_core::agent::{AgentServer, Peer, Tool, Turn};
use acp_core::store::MemoryStore;
use acp_core::transport::{InMemory, Inbound, in_memory};
use acp_core::types::{SessionMode, SessionModeState, StopReason, ToolKind};
use acp_testkit::check::*;
use acp_testkit::{Sim, Value, json};
use futures_util::future::select;
use futures_util::{SinkExt, StreamExt};

/// Changes a frame on its way, in either direction, and returns the frames to pass on.
pub(crate) type Fault = fn(Value) -> Vec<Value>;

pub(crate) fn options() -> Options {
    let mut options = Options::new("/project");
    options.slow_prompt = Some(REFERENCE_SLOW_PROMPT.into());
    options
}

pub(crate) fn check(
    agent: fn(Sim) -> AgentServer,
    options: Options,
    fault: Fault,
    scenarios: &[Scenario],
) -> Report {
    let sim = Sim::new(1);
    let (mut checker, agent) = (Checker::new(options), Arc::new(agent(sim.clone())));
    for scenario in scenarios {
        let connect = async || Ok(connect(&agent, fault, &sim));
        sim.run(checker.play(scenario, connect, &sim)).unwrap();
    }
    checker.report().clone()
}

pub(crate) fn connect(agent: &Arc<AgentServer>, fault: Fault, sim: &Sim) -> InMemory {
    let ((ours, front), (back, theirs)) = (in_memory(), in_memory());
    let serving = agent.clone().serve(theirs, sim.clone(), Peer::local());
    sim.spawn(Box::pin(async { drop(serving.await) }));
    sim.spawn(Box::pin(tamper(front, back, fault)));
    ours
}

/// A string that a fault returns is sent as raw text, and null ends the connection.
async fn tamper(front: InMemory, back: InMemory, fault: Fault) {
    let ((to_checker, from_checker), (to_agent, from_agent)) = (front.split(), back.split());
    let pump = async |mut from: futures_util::stream::SplitStream<_>,
                      mut to: futures_util::stream::SplitSink<InMemory, String>| {
        while let Some(Ok(Inbound::Frame(frame))) = from.next().await {
            let text = || json!(String::from_utf8_lossy(&frame));
            for frame in serde_json::from_slice(&frame).map_or_else(|_| vec![text()], fault) {
                if frame.is_null() {
                    return;
                }
                to.send(frame.as_str().map_or(frame.to_string(), String::from)).await.ok();
            }
        }
    };
    select(Box::pin(pump(from_checker, to_agent)), Box::pin(pump(from_agent, to_checker))).await;
}

pub(crate) fn failures(report: &Report) -> Vec<Finding> {
    report.findings().into_iter().filter(|finding| finding.verdict == Verdict::Fail).collect()
}

/// Replaces what is at `pointer`, in the frames that have it.
pub(crate) fn set(mut frame: Value, pointer: &str, value: Value) -> Vec<Value> {
    frame.pointer_mut(pointer).into_iter().for_each(|old| *old = value.clone());
    vec![frame]
}

pub(crate) fn swap(
    frame: Value,
    pointer: &str,
    old: impl Into<Value>,
    new: impl Into<Value>,
) -> Vec<Value> {
    if frame.pointer(pointer) == Some(&old.into()) {
        set(frame, pointer, new.into())
    } else {
        vec![frame]
    }
}

pub(crate) fn lose(frame: Value, pointer: &str, value: impl Into<Value>) -> Vec<Value> {
    if frame.pointer(pointer) == Some(&value.into()) { vec![] } else { vec![frame] }
}

/// Sends `extra` after the frames that have `value` at `pointer`.
pub(crate) fn add(
    frame: Value,
    pointer: &str,
    value: impl Into<Value>,
    extra: Value,
) -> Vec<Value> {
    if frame.pointer(pointer) == Some(&value.into()) { vec![frame, extra] } else { vec![frame] }
}

pub(crate) fn twice(frame: Value, pointer: &str, value: impl Into<Value>) -> Vec<Value> {
    add(frame.clone(), pointer, value, frame)
}

pub(crate) fn call(id: Value, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// Makes every request of `method` go to the agent as another one.
pub(crate) fn instead(frame: Value, method: &str, other: &str, params: Value) -> Vec<Value> {
    if frame["method"] == method {
        vec![call(frame["id"].clone(), other, params)]
    } else {
        vec![frame]
    }
}

/// Puts an error in the place of each result that has `member`.
pub(crate) fn refuse(mut frame: Value, member: &str, code: i32) -> Vec<Value> {
    if frame["result"].get(member).is_some() {
        frame = json!({ "jsonrpc": "2.0", "id": frame["id"], "error": { "code": code, "message": "no" } });
    }
    vec![frame]
}

/// Starts in a mode in which it edits without asking. Its other mode has the id `other`.
pub(crate) fn eager(other: &str) -> AgentServer {
    let prompt = async |turn: Turn| {
        if turn.session().mode() == Some("eager".into()) {
            let tool = Tool::new("Rewrite main.rs", &()).kind(ToolKind::Edit);
            turn.tool_call(tool).await?.run_unasked(async |_| Ok(())).await?;
        }
        Ok(StopReason::EndTurn)
    };
    let modes = ["eager", other].map(|id| SessionMode::new(id, id));
    let agent = AgentServer::new("eager", "1", prompt).store(MemoryStore::new());
    agent.modes(SessionModeState::new("eager", modes))
}

pub(crate) const KIND: &str = "/params/update/sessionUpdate";

#[track_caller]
pub(crate) fn assert_fails(rule: &Rule, report: &Report) {
    let finding = report.findings().into_iter().find(|finding| finding.rule.id == rule.id).unwrap();
    let Evidence { place, expected, reason, frames, .. } = &finding.evidence;
    let is_explained =
        [place, expected, reason].iter().all(|it| !it.is_empty()) && !frames.is_empty();
    assert!(finding.verdict == Verdict::Fail && is_explained, "{finding:#?}");
    assert!(report.has_failed() || rule.level != Level::Must);
}
