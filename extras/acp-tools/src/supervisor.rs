//! Runs a command that talks to an agent, and ends both properly at a signal or a time-out.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::process::ExitCode;
use std::time::Duration;

use acp_core::Limits;
use acp_core::client::TurnHandle;
use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

use crate::agent::Agent;
use crate::terminal::{Console, INTERRUPTED, Signal, Signals};

/// What there is to stop, as far as the command has come.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) agent: RefCell<Option<Agent>>,
    pub(crate) turn: RefCell<Option<TurnHandle>>,
    /// Whether Ctrl-C ends only the running turn.
    pub(crate) is_chat: Cell<bool>,
    /// Whether the command only waits for its turn to end.
    pub(crate) is_stopping: Cell<bool>,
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
        anyhow!("it timed out after {}", humantime::format_duration(limit))
    });
    let (outcome, is_cut_short) = loop {
        tokio::select! {
            biased;
            signal = signals.next() => match signal {
                Signal::Interrupt if progress.is_chat.get() && let Some(turn) = progress.turn.take() => {
                    turn.cancel();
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
            if let Some(turn) = progress.turn.take() {
                turn.cancel();
                timeout(Limits::default().peer_settle(), &mut work).await.ok();
            }
        }
        drop(work);
        let Some(agent) = progress.agent.take() else { return outcome };
        agent.close().await;
        outcome.map_err(|error| agent.explain(error))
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
