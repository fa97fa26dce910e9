//! Runs a command that talks to an agent, and ends both properly at a signal or a time-out.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::process::ExitCode;
use std::time::Duration;

use acp_core::client::{Connection, TurnHandle};
use acp_core::types::{CancelNotification, SessionId};
use acp_core::{ErrorKind, Limits};
use acp_transport_stdio::StderrTail;
use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

use crate::agent::Agent;
use crate::causes;
use crate::terminal::{Console, INTERRUPTED, Signal, Signals};

/// What there is to stop, as far as the command has come.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) agent: RefCell<Option<Agent>>,
    /// Empty if the user has seen the agent's stderr as it came.
    pub(crate) stderr: StderrTail,
    pub(crate) turn: RefCell<Turn>,
    /// Whether Ctrl-C ends only the running turn.
    pub(crate) is_chat: Cell<bool>,
    /// Whether the command only waits for its turn to end.
    pub(crate) is_stopping: Cell<bool>,
}

#[derive(Default)]
pub(crate) enum Turn {
    #[default]
    None,
    Running(TurnHandle),
    /// An earlier client has started it.
    Joined(Connection, SessionId),
    /// The agent has yet to end it.
    Cancelled,
}

impl Progress {
    /// Returns whether a turn was running, and not yet cancelled.
    pub(crate) fn cancel_turn(&self) -> bool {
        let mut turn = self.turn.borrow_mut();
        match &*turn {
            Turn::Running(running) => running.cancel(),
            Turn::Joined(agent, session) => drop(agent.cancel(&CancelNotification::new(session))),
            Turn::None | Turn::Cancelled => return false,
        }
        *turn = Turn::Cancelled;
        true
    }

    fn is_cancelling(&self) -> bool {
        matches!(*self.turn.borrow(), Turn::Cancelled)
    }

    /// The end of the agent's stderr, as further lines for a message.
    pub(crate) fn last_words(&self) -> String {
        let lines = self.stderr.last_lines();
        let heading = if lines.is_empty() { "" } else { "\nThe agent's stderr ended with:" };
        lines.iter().fold(heading.into(), |all, line| all + "\n  " + line)
    }

    /// Adds what the user can do about an error of the agent's, or else what may explain it.
    pub(crate) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let more = match (error.downcast_ref::<acp_core::Error>(), &*self.agent.borrow()) {
            (Some(it), Some(agent)) if it.meaning() == ErrorKind::AuthRequired => {
                agent.login_help()
            }
            (Some(it), _) if it.kind() == ErrorKind::Peer => self.last_words(),
            _ => return error,
        };
        anyhow!("{}{more}", causes::describe(&error))
    }
}

pub(crate) async fn supervise(
    console: &Console,
    time_limit: Option<Duration>,
    work: impl AsyncFnOnce(&Progress) -> Result<()>,
) -> Result<ExitCode> {
    // The handlers must be in place before the agent starts.
    let (mut signals, progress) = (Signals::listen(), Progress::default());
    let mut work = Box::pin(work(&progress));
    let mut out_of_time = Box::pin(async {
        let Some(limit) = time_limit else { return pending().await };
        sleep(limit).await;
        let stage = match (&*progress.agent.borrow(), &*progress.turn.borrow()) {
            (None, _) => "before the agent had answered",
            (_, Turn::None) => "outside the turn",
            _ => "in the turn",
        };
        anyhow!(
            "it timed out after {}, {stage}{}",
            humantime::format_duration(limit),
            progress.last_words()
        )
    });
    let (outcome, is_cut_short) = loop {
        tokio::select! {
            biased;
            signal = signals.next() => match signal {
                Signal::Interrupt if progress.is_chat.get() && progress.cancel_turn() => {}
                Signal::Interrupt if progress.is_chat.get() && progress.is_cancelling() => {
                    console.hurry();
                    return Ok(INTERRUPTED.into());
                }
                Signal::Interrupt => break (Ok(INTERRUPTED.into()), true),
                Signal::Termination => {
                    // Closing cancels too, and whoever sent this will not wait for long.
                    progress.turn.take();
                    break (Err(anyhow!("terminated")), true);
                }
            },
            error = &mut out_of_time => break (Err(error), true),
            ended = &mut work => break (ended.map(|()| ExitCode::SUCCESS), false),
        }
    };
    let wind_down = async {
        if is_cut_short {
            console.hurry();
            progress.is_stopping.set(true);
            if progress.cancel_turn() || progress.is_cancelling() {
                // The library gives the turn up a little sooner, so that its end is still shown.
                timeout(Limits::default().peer_settle() + Duration::from_secs(1), &mut work)
                    .await
                    .ok();
            }
        }
        drop(work);
        let agent = progress.agent.borrow().clone();
        if let Some(agent) = agent {
            if agent.connection.is_away() {
                console.note("[link] still down, so the agent has not been told to stop");
            }
            agent.close().await;
        }
        outcome.map_err(|error| progress.explain(error))
    };
    let interrupt = async {
        while signals.next().await != Signal::Interrupt {
            console.hurry();
        }
    };
    tokio::select! {
        outcome = wind_down => outcome,
        () = interrupt => {
            console.hurry();
            Ok(INTERRUPTED.into())
        }
    }
}
