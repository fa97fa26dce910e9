//! An open session with the user in front of it.

mod options;
pub(crate) mod settings;
mod watch;

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use acp_core::ErrorKind;
use acp_core::client::{Activity, Event, Origin, Session};
use acp_core::types::*;
use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;

pub(crate) use self::options::Options;
use self::watch::Watch;
use crate::agent::Agent;
use crate::ask::{Policy, User};
use crate::inputs::attachments;
use crate::show::{Display, json};
use crate::supervisor::{Progress, Turn};
use crate::terminal::text;

/// How long after the last turn's answer its last words may still come.
pub(crate) const SILENCE_AT_THE_END: Duration = Duration::from_millis(100);

pub(crate) struct Conversation<'a> {
    pub(crate) agent: Agent,
    pub(crate) session: Session,
    pub(crate) user: &'a User,
    progress: &'a Progress,
    policy: Policy,
    is_json: bool,
    sees_files: bool,
    display: Display,
    /// What goes with the next prompt.
    attachments: Vec<ContentBlock>,
    /// The agent's slash commands.
    pub(crate) commands: Vec<AvailableCommand>,
    watch: Watch,
}

fn attachment(agent: &Agent, file: &Path, sees_files: bool) -> Result<ContentBlock> {
    attachments::block(
        file,
        &agent.connection.hello().agent_capabilities.prompt_capabilities,
        sees_files,
    )
}

impl Conversation<'_> {
    pub(crate) fn attach(&mut self, file: &Path) -> Result<()> {
        self.attachments.push(attachment(&self.agent, file, self.sees_files)?);
        Ok(())
    }

    /// Runs one turn, up to a `silence` after its answer. The inner error says how the turn has failed,
    /// and after the outer one no turn may follow.
    pub(crate) async fn turn(&mut self, text: &str, silence: Duration) -> Result<Result<()>> {
        let blocks = std::iter::once(text.into()).chain(std::mem::take(&mut self.attachments));
        let end = match self.session.send(PromptRequest::new(self.session.id(), blocks)).await {
            Ok(turn) => {
                self.progress.turn.replace(Turn::Running(turn));
                self.follow(silence).await?
            }
            Err(unsent) => Err(unsent),
        };
        if self.is_json {
            self.user.console.print_json(&json::end(&end)?);
        }
        self.user.console.finish().await?;
        self.watch.verdict()?;
        match end.map(|answer| answer.stop_reason) {
            Ok(StopReason::EndTurn) => Ok(Ok(())),
            Ok(StopReason::Cancelled) if self.progress.is_chat.get() => {
                self.user.console.note("[cancelled]");
                Ok(Ok(()))
            }
            Ok(other) => {
                Ok(Err(anyhow::anyhow!("the turn ended with `{}`", text::line(other.as_str()))))
            }
            Err(error) if error.kind() == ErrorKind::Disconnected => Err(error.into()),
            Err(error) => Ok(Err(error.into())),
        }
    }

    /// Shows and answers all of the running turn.
    async fn follow(&mut self, silence: Duration) -> Result<acp_core::Result<PromptResponse>> {
        self.display.start_turn();
        let end = loop {
            match self.next_of_turn().await? {
                Activity::Event(Event::TurnEnded(end)) => break end,
                // What was said before the turn is no answer to its prompt.
                earlier @ Activity::Event(Event::Update { origin: Origin::Idle, .. }) => {
                    self.take(&earlier).await?;
                    self.display.start_turn();
                }
                other => self.take(&other).await?,
            }
        };
        let was_cancelled = matches!(self.progress.turn.take(), Turn::Cancelled);

        let stop_reason = end.as_ref().map(|answer| &answer.stop_reason);
        self.catch_up(silence).await?;
        self.user.console.end_message();
        if stop_reason != Ok(&StopReason::EndTurn) {
            self.display.tools.abandon_all();
        }
        if end.is_ok() && !was_cancelled && !self.display.has_output {
            self.user.console.note_lines(&format!(
                "[empty] The turn had no output.{}",
                self.progress.last_words()
            ));
        }
        Ok(end)
    }

    /// Shows and answers the rest of a turn that an earlier client has started.
    async fn follow_joined_turn(&mut self) -> Result<()> {
        self.user.console.note("[joined] A turn is still running in this session.");
        self.progress
            .turn
            .replace(Turn::Joined(self.agent.connection.clone(), self.session.id().clone()));
        let end = loop {
            let activity = self.next_of_turn().await?;
            // Its changes are not watched, since the earlier client may have approved them.
            self.display.show(&activity)?;
            self.answer(&activity).await;
            if let Activity::Event(event) = &activity
                && let Some(end) = event.end_of_other_turn()
            {
                break end;
            }
        };
        self.user.console.end_message();
        let end = end.map_or_else(
            |error| error.to_string(),
            |reason| format!("`{}`", text::line(reason.as_str())),
        );
        self.user.console.note(&format!("[joined] It has ended with {end}"));
        self.progress.turn.take();
        ensure!(!self.progress.is_stopping.get(), "the command is stopping");
        Ok(())
    }

    /// What has arrived together is written together, and nothing waits for more to arrive.
    async fn next_of_turn(&mut self) -> Result<Activity> {
        let arrived = self.session.next_activity().now_or_never();
        if arrived.is_none() || self.user.console.is_full() {
            self.user.console.flush().await?;
        }
        let activity = match arrived {
            Some(activity) => activity,
            None => self.user.waiting_for(&self.display.tools, self.session.next_activity()).await,
        };
        activity.context("the session ended")
    }

    /// Shows what comes right behind the turn's answer.
    pub(crate) async fn catch_up(&mut self, silence: Duration) -> Result<()> {
        if self.progress.is_stopping.get() {
            return Ok(());
        }
        let session = self.session.handle();
        let mut caught_up = pin!(session.catch_up(silence));
        loop {
            self.user.console.flush().await?;
            tokio::select! {
                biased;
                activity = self.session.next_activity() => match activity {
                    Some(activity) => self.take(&activity).await?,
                    None => return Ok(()),
                },
                () = &mut caught_up => return Ok(()),
            }
        }
    }

    /// Shows `activity`, and answers it if it is a question.
    pub(crate) async fn take(&mut self, activity: &Activity) -> Result<()> {
        self.display.show(activity)?;
        if self.policy == Policy::Deny && self.watch.finds_change(self.session.id(), activity) {
            self.progress.cancel_turn();
        }
        self.answer(activity).await;
        Ok(())
    }

    async fn answer(&mut self, activity: &Activity) {
        match activity {
            Activity::Event(Event::Permission(request)) => {
                let call = self.display.tools.asked_about(request.params());
                self.user.decide(self.policy, request, &call).await;
            }
            Activity::Elicitation(request) => self.user.fill_in(request).await,
            Activity::Event(Event::Update {
                update: SessionUpdate::AvailableCommandsUpdate(update),
                ..
            }) => {
                self.commands.clone_from(&update.available_commands);
            }
            _ => {}
        }
    }

    /// Whether [`take`](Self::take) would read an answer from stdin.
    pub(crate) fn needs_answer(&self, activity: &Activity) -> bool {
        match activity {
            Activity::Event(Event::Permission(request)) => {
                self.policy == Policy::Ask && request.is_open()
            }
            Activity::Elicitation(request) => request.is_open(),
            _ => false,
        }
    }

    /// Gives the tools that are still running their last line, and fails after a change that nobody
    /// was asked about.
    pub(crate) fn end(&mut self) -> Result<()> {
        self.display.tools.abandon_all();
        self.watch.verdict()
    }
}
