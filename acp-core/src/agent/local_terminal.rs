//! Commands that run on the agent's machine, while the client is shown what they print.
//!
//! Each has a branch, so that whatever stops its turn also ends the command and waits for that.

use std::path::{Component, Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use acp_types::{CreateTerminalRequest, TerminalExitStatus, TerminalId, TerminalOutputResponse};
use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{Either, Shared, join, select};

use super::branch::Branch;
use super::machine::{Attachment, Session, Ticket};
use super::turn::Turn;
use crate::error::{Error, ErrorKind, Result};
use crate::files::Roots;
use crate::history::updates::most_joined_bytes;
use crate::protocol::event::TerminalNews;
use crate::sync::until;
use crate::terminals::RunningTerminal;

/// The command ends when the last clone is dropped, or when its branch is stopped.
#[derive(Clone)]
pub(super) struct LocalTerminal {
    process: Arc<dyn RunningTerminal>,
    branch: Ticket,
    /// Completes once the client has been sent all the output and the exit.
    shown: Shared<oneshot::Receiver<()>>,
}

impl LocalTerminal {
    /// Returns once the client has been told of the terminal, so that a tool call can show it.
    pub(super) async fn start(
        turn: &Turn,
        request: CreateTerminalRequest,
    ) -> Result<(TerminalId, Self, Branch)> {
        let missing =
            || Error::other("this client runs no commands, and the agent has no `local_terminals`");
        let backend = turn.session().server().local_terminals.clone();
        let backend = backend.ok_or_else(|| missing().with_kind(ErrorKind::Unsupported))?;
        let cwd = request.cwd.clone().unwrap_or_default();
        let roots = confine(turn, &cwd).await?;
        let ticket =
            turn.session().shared.with(|machine| machine.begin_dependent(turn.shared.ticket))?;
        let branch = Branch::new(turn.session(), ticket);
        let id = TerminalId::from(format!("terminal-{:032x}", turn.runtime().random()));

        let ((started, start), (all_shown, shown)) = (oneshot::channel(), oneshot::channel());
        let (work, terminal, command) = (branch.turn().clone(), id.clone(), command_line(&request));
        let running = branch.turn().run_to_its_end(async move {
            let process = until(work.stopped(), backend.create(&roots, request)).await?.into();
            Display { work, id: terminal, command, cwd, process }.run(started, all_shown).await
        });
        match start.await {
            Ok(process) => {
                Ok((id, Self { process, branch: ticket, shown: shown.shared() }, branch))
            }
            Err(oneshot::Canceled) => {
                // A command that has started and cannot be shown must be ended.
                drop(branch);
                Err(running.await.err().unwrap_or_else(Error::turn_is_over))
            }
        }
    }

    pub(super) fn branch(&self) -> Ticket {
        self.branch
    }

    pub(super) async fn output(&self) -> Result<TerminalOutputResponse> {
        self.process.output().await
    }

    /// What the agent sends after this follows the command's last output.
    pub(super) async fn wait(&self) -> Result<TerminalExitStatus> {
        self.shown.clone().await.ok();
        self.process.wait().await
    }

    pub(super) async fn kill(&self) -> Result<()> {
        self.process.kill().await
    }
}

impl std::fmt::Debug for LocalTerminal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LocalTerminal").finish_non_exhaustive()
    }
}

/// Checks the folder that a command starts in, as for a file. Returns the roots for the backend.
async fn confine(turn: &Turn, cwd: &Path) -> Result<Roots> {
    let (session, runtime) = (turn.session(), turn.runtime());
    if session.attachment.client().peer().is_remote() {
        let access = (session.server().remote_access)(session.principal());
        access.check_terminals()?;
        return access.confine(session.roots(), cwd, runtime).await;
    }
    // Not every runtime resolves a `..`, and one that is left could lead anywhere.
    let is_plain = |real: &PathBuf| real.components().all(|part| part != Component::ParentDir);
    let real = runtime.real_path(cwd).await.filter(is_plain);
    for root in session.roots().iter() {
        if runtime
            .real_path(root)
            .await
            .zip(real.as_ref())
            .is_some_and(|(root, real)| real.starts_with(root))
        {
            return Ok(session.roots().clone());
        }
    }
    Err(Error::invalid_params("cwd: outside the session's folders"))
}

/// The command for a person to read, with quotes where its words could not be told apart.
fn command_line(request: &CreateTerminalRequest) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@%+,".contains(c);
    request.args.iter().fold(request.command.clone(), |line, word| {
        match !word.is_empty() && word.chars().all(is_plain) {
            true => format!("{line} {word}"),
            false => format!("{line} '{}'", word.replace('\'', r"'\''")),
        }
    })
}

/// Shows a command to whichever client has the session.
struct Display {
    work: Turn,
    id: TerminalId,
    command: String,
    cwd: PathBuf,
    process: Arc<dyn RunningTerminal>,
}

impl Display {
    async fn run(
        self,
        started: oneshot::Sender<Arc<dyn RunningTerminal>>,
        all_shown: oneshot::Sender<()>,
    ) -> Result<()> {
        let (session, branch) = (&self.work.session().shared, self.work.shared.ticket);
        session.with(|machine| machine.offer_terminal_cancel(branch, &self.id));
        // A client that cannot be told leaves the command running, as it does the turn.
        let showing =
            self.show_to_each_client(started, all_shown).inspect(|_| self.withdraw_cancel_offer());
        // A client that is behind must not keep the command alive. It is killed even after its exit,
        // since what it has started may live on.
        let killing = async {
            self.work.stopped().await;
            self.process.kill().await.ok();
        };
        join(showing, killing).await.0
    }

    /// Goes on after the exit, since a client that joins then still finds the terminal in its tool call.
    async fn show_to_each_client(
        &self,
        started: oneshot::Sender<Arc<dyn RunningTerminal>>,
        all_shown: oneshot::Sender<()>,
    ) -> Result<()> {
        let (mut started, mut all_shown) = (Some(started), Some(all_shown));
        loop {
            let owner = |machine: &Session| Some(machine.owner()?.0.clone());
            let client =
                self.work.session().shared.read(owner).ok_or_else(Error::no_longer_open)?;
            if self.show_from_start(&client, &mut started).await? {
                self.withdraw_cancel_offer();
                drop(all_shown.take());
                let (reattached, stopped) =
                    (pin!(self.reattached(&client)), pin!(self.work.stopped()));
                if let Either::Right(_) = select(reattached, stopped).await {
                    return Ok(());
                }
            }
        }
    }

    fn withdraw_cancel_offer(&self) {
        let (session, branch) = (&self.work.session().shared, self.work.shared.ticket);
        session.with(|machine| machine.withdraw_cancel_offer(branch));
    }

    async fn reattached(&self, client: &Attachment) {
        self.work.session().shared.when_ready(|machine| machine.poll_reattached(client)).await;
    }

    /// Returns false if another client has come, which needs all of it again.
    async fn show_from_start(
        &self,
        client: &Attachment,
        started: &mut Option<oneshot::Sender<Arc<dyn RunningTerminal>>>,
    ) -> Result<bool> {
        if !self
            .show(client, TerminalNews::Started { command: &self.command, cwd: &self.cwd })
            .await?
        {
            return Ok(false);
        }
        started.take().map(|started| started.send(self.process.clone()));
        let mut position = 0;
        loop {
            let reattached = pin!(self.reattached(client));
            let Either::Left((output, _)) =
                select(self.process.follow(&mut position), reattached).await
            else {
                return Ok(false);
            };
            let Some(output) = output? else { break };
            // In base64, a piece of this size fits any frame that holds a replayed text.
            let (most, mut rest) =
                (most_joined_bytes(self.work.limits().frame_bytes).max(4), &*output);
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(rest.floor_char_boundary(most));
                if !self.show(client, TerminalNews::Output(piece)).await? {
                    return Ok(false);
                }
            }
        }
        self.show(client, TerminalNews::Exited(&self.process.wait().await?)).await
    }

    async fn show(&self, client: &Attachment, news: TerminalNews<'_>) -> Result<bool> {
        let (session, branch) = (self.work.session(), self.work.shared.ticket);
        let is_shown = session
            .shared
            .when_ready(|machine| machine.show_terminal(branch, client, &self.id, news))
            .await;
        session.connection.driver.pace().await;
        is_shown
    }
}
