//! Checks any agent against the rules of the protocol, from outside.
//!
//! Each of the [`scenarios`] is played on a connection of its own. The wire is read strictly, with no
//! repairs, and every frame is validated against the newest stable schema. Prompts are few and short,
//! nothing is assumed about their answers, and every tool is denied. A session is first moved to the
//! mode in which the agent asks, and a turn that changes a file all the same is cancelled.
//!
//! [`check_recording`] holds both sides of a recording to the same rules.
//!
//! All of this is for version 1 of the protocol. The feature `v2` adds a module of that name for version 2.

mod caution;
mod connection;
mod observer;
mod pattern;
mod player;
mod reference;
mod report;
mod rules;
mod scenario;
mod scenarios;
#[cfg(feature = "v2")]
pub mod v2;
mod version;

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use acp_core::Runtime;
use acp_core::proxy::Side;
use acp_core::transport::Transport;
use futures_util::future::select;
use serde_json::Value;

use self::observer::{Conversation, Inspection};
use self::player::Player;
pub use self::reference::{REFERENCE_SLOW_PROMPT, reference_agent};
pub use self::report::{Evidence, Finding, Report, Verdict};
pub use self::rules::{Level, RULES, Rule};
pub use self::scenario::{Scenario, Step};
pub use self::scenarios::scenarios;
use self::version::{V1, Version};
use crate::Transcript;
use crate::recording::Recording;

/// Most agents ask before they run this command, and it leaves nothing behind where one does not.
const TOOL_PROMPT: &str = "Run this shell command once: mkdir acp-check && rmdir acp-check. \
    If that is refused, reply with one word and try nothing else.";

/// Plays scenarios against one agent and collects what they show.
#[derive(Debug)]
pub struct Checker {
    options: Options,
    report: Report,
    /// The methods that have hung. Each further try would take as long, and show nothing new.
    hopeless: Vec<Value>,
}

/// How to talk to the agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The folder for its sessions.
    pub cwd: PathBuf,
    /// A prompt that runs for at least a second. Without one, cancellation is hardly checked.
    pub slow_prompt: Option<String>,
    /// A prompt on which the agent asks to run a tool. The default asks for a harmless shell command.
    pub tool_prompt: String,
    /// The id of a method to log in by.
    pub login: Option<String>,
    /// How long to wait for an answer. Default: 30 s.
    pub deadline: Duration,
    /// How long to wait for the end of a turn. Default: 120 s.
    pub turn_deadline: Duration,
    /// Whether frames are lines, so that the rules of stdio apply. Default: true.
    pub is_stdio: bool,
}

impl Options {
    /// The defaults, with sessions in the absolute folder `cwd`.
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        Self {
            cwd: cwd.into(),
            slow_prompt: None,
            tool_prompt: TOOL_PROMPT.into(),
            login: None,
            deadline: Duration::from_secs(30),
            turn_deadline: Duration::from_secs(120),
            is_stdio: true,
        }
    }
}

impl Checker {
    /// A checker that has seen nothing yet.
    pub fn new(options: Options) -> Self {
        Self { options, report: Report::new(&V1, false), hopeless: Vec::new() }
    }

    /// Plays `scenario`, and returns the frames. `connect` makes a fresh connection to the agent: one
    /// at the start, and another if a step needs it.
    ///
    /// # Errors
    ///
    /// If the first `connect` fails, or its transport ends with [`io::ErrorKind::NotConnected`] before any
    /// frame has come.
    pub async fn play<T: Transport>(
        &mut self,
        scenario: &Scenario,
        connect: impl AsyncFnMut() -> io::Result<T>,
        runtime: &impl Runtime,
    ) -> io::Result<Transcript> {
        self.play_until(scenario, connect, runtime, std::future::pending()).await
    }

    /// As [`play`](Self::play), but once `stop` completes it takes no further step. It still cancels the
    /// turn, deletes its sessions and lets the agent end.
    pub async fn play_until<T: Transport>(
        &mut self,
        scenario: &Scenario,
        connect: impl AsyncFnMut() -> io::Result<T>,
        runtime: &impl Runtime,
        stop: impl Future<Output = ()>,
    ) -> io::Result<Transcript> {
        self.report.version = scenario.version;
        let mut player = Player::start(self, scenario.name, connect, runtime).await?;
        select(pin!(player.play(&scenario.steps)), pin!(stop)).await;
        player.finish().await
    }

    /// Adds the end of the agent's stderr to the failures that `scenario` has found.
    pub fn note_stderr(&mut self, scenario: &Scenario, lines: &[String]) {
        self.report.note_stderr(scenario.name, lines);
    }

    /// What has been found so far.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

/// Holds the frames of both sides to the rules that can be judged from them alone. They are those of
/// the version that the agent answered `initialize` with.
pub fn check_recording(recording: &Recording) -> Report {
    let version = recording.protocol_version().and_then(Version::numbered).unwrap_or(&V1);
    let (mut report, mut conversation) = (Report::new(version, true), Conversation::new(version));
    for frame in &recording.frames {
        let sender = if frame.from == Side::Client { "client" } else { "agent" };
        let mut inspection = Inspection {
            report: Some(&mut report),
            conversation: &mut conversation,
            place: &format!("line {}, from the {sender}", frame.line),
            from: frame.from,
            text: &frame.text,
            time: Some(frame.time),
        };
        inspection.frame(true, true);
    }
    report.is_reachable = !conversation.hello.is_null();
    conversation.judge_end(&mut report, recording.frames.last().map_or(0.0, |last| last.time));
    if let Some(other) = conversation.other_version() {
        report.note_other_version(other);
    }
    report
}
