//! Checks any agent against the rules of the protocol, from outside.
//!
//! Each of the [`scenarios`] is played on a connection of its own. The wire is read strictly, with no
//! repairs, and every frame is validated against the baseline schema, since the checker advertises
//! nothing newer. Prompts are few and short, nothing is assumed about their answers, and every tool is
//! denied. A session is first moved to the mode in which the agent asks, and a turn that changes a file
//! all the same is cancelled.

mod caution;
mod frames;
mod pattern;
mod player;
mod reference;
mod report;
mod rules;
mod scenario;
mod scenarios;
mod steps;

use std::path::PathBuf;
use std::time::Duration;

use acp_core::Runtime;
use acp_core::transport::Transport;

use self::player::Player;
pub use self::reference::{REFERENCE_SLOW_PROMPT, reference_agent};
pub use self::report::{Finding, Report, Verdict};
pub use self::rules::{Level, RULES, Rule};
pub use self::scenario::{Scenario, Step};
pub use self::scenarios::scenarios;
use crate::Transcript;

/// Plays scenarios against one agent and collects what they show.
#[derive(Debug)]
pub struct Checker {
    options: Options,
    report: Report,
}

/// How to talk to the agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The folder for its sessions.
    pub cwd: PathBuf,
    /// A prompt that runs for at least a second. Without one, cancellation is not checked.
    pub slow_prompt: Option<String>,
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
        let (deadline, turn_deadline) = (Duration::from_secs(30), Duration::from_secs(120));
        Self {
            cwd: cwd.into(),
            slow_prompt: None,
            login: None,
            deadline,
            turn_deadline,
            is_stdio: true,
        }
    }
}

impl Checker {
    /// A checker that has seen nothing yet.
    pub fn new(options: Options) -> Self {
        Self { options, report: Report::new() }
    }

    /// Plays `scenario` on a fresh connection to the agent, and returns the frames.
    pub async fn play(
        &mut self,
        scenario: &Scenario,
        transport: impl Transport,
        runtime: &impl Runtime,
    ) -> Transcript {
        Player::new(self, Box::new(transport), runtime).play(scenario).await
    }

    /// What has been found so far.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
