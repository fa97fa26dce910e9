//! Commands on the agent's machine that run on the simulated clock.

use std::sync::Mutex;
use std::time::Duration;

use acp_core::types::{CreateTerminalRequest, TerminalExitStatus, TerminalOutputResponse};
use acp_core::{Error, Result, Roots, RunningTerminal, Runtime, Terminals, async_trait};
use acp_testkit::Sim;
use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{Shared, select};

/// Is dropped when its command is killed or dropped.
pub(crate) type Life = Box<dyn Send>;

/// Each command prints one of its arguments a second. Then it exits, unless it is `serve`.
/// The command `missing` does not start.
pub(crate) struct Commands<F>(pub(crate) Sim, pub(crate) F);

struct Process {
    sim: Sim,
    request: CreateTerminalRequest,
    start: Duration,
    life: Mutex<Option<(Life, oneshot::Sender<Duration>)>>,
    killed_at: Shared<oneshot::Receiver<Duration>>,
}

#[async_trait]
impl<F: Fn(&CreateTerminalRequest) -> Life + Send + Sync + 'static> Terminals for Commands<F> {
    async fn create(
        &self,
        _: &Roots,
        request: CreateTerminalRequest,
    ) -> Result<Box<dyn RunningTerminal>> {
        if request.command == "missing" {
            return Err(Error::other("no such program"));
        }
        let (sim, (kill, killed_at)) = (self.0.clone(), oneshot::channel());
        let life = Mutex::new(Some((self.1(&request), kill)));
        Ok(Box::new(Process {
            start: sim.now(),
            sim,
            request,
            life,
            killed_at: killed_at.shared(),
        }))
    }
}

impl Process {
    /// What it has printed, and how it has ended.
    fn progress(&self) -> (&[String], Option<TerminalExitStatus>) {
        let killed_at = self.killed_at.clone().now_or_never().and_then(Result::ok);
        let seconds = (killed_at.unwrap_or(self.sim.now()) - self.start).as_secs() as usize;
        let (words, mut status) = (&self.request.args, TerminalExitStatus::new());
        if seconds >= words.len() && self.request.command != "serve" {
            status.exit_code = Some(0);
            return (words, Some(status));
        }
        status.signal = Some("SIGKILL".into());
        (&words[..seconds.min(words.len())], killed_at.map(|_| status))
    }

    async fn next_change(&self) {
        match self.progress().0.len() {
            printed if printed < self.request.args.len() => {
                let due = self.start + Duration::from_secs(printed as u64 + 1);
                select(self.sim.sleep(due - self.sim.now()), self.killed_at.clone()).await;
            }
            _ => drop(self.killed_at.clone().await),
        }
    }
}

#[async_trait]
impl RunningTerminal for Process {
    async fn output(&self) -> Result<TerminalOutputResponse> {
        let (printed, status) = self.progress();
        let mut output = TerminalOutputResponse::new(printed.concat(), false);
        output.exit_status = status;
        Ok(output)
    }

    async fn wait(&self) -> Result<TerminalExitStatus> {
        loop {
            match self.progress().1 {
                Some(status) => return Ok(status),
                None => self.next_change().await,
            }
        }
    }

    /// It takes a moment, so that whoever does not wait for it is found out.
    async fn kill(&self) -> Result<()> {
        self.sim.sleep(Duration::from_millis(10)).await;
        let life = self.life.lock().unwrap().take();
        life.map(|(_life, kill)| kill.send(self.sim.now()));
        Ok(())
    }

    async fn follow(&self, position: &mut u64) -> Result<Option<String>> {
        loop {
            let (printed, status) = self.progress();
            let new = printed[*position as usize..].concat();
            *position = printed.len() as u64;
            if !new.is_empty() || status.is_some() {
                return Ok(Some(new).filter(|new| !new.is_empty()));
            }
            self.next_change().await;
        }
    }
}
