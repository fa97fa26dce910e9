//! `acp chat`.

mod own_commands;

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};

use self::own_commands::{OwnCommand, completions};
use crate::ask::User;
use crate::causes;
use crate::conversation::{self, Conversation, SILENCE_AT_THE_END};
use crate::supervisor::{Progress, supervise};
use crate::terminal::{self, Completions, Console, Editor};

/// Shorter than for the last turn, since it delays every prompt and what comes later is still shown.
const SILENCE_AFTER_A_TURN: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    conversation: conversation::Options,
}

struct Chat<'a> {
    conversation: Conversation<'a>,
    editor: Option<Editor>,
    completions: Completions,
    is_attended: bool,
}

pub(crate) async fn run(options: Options, console: &Console) -> Result<ExitCode> {
    let user = User::new(console, options.conversation.permissions);
    supervise(console, None, async |progress| {
        let (is_attended, completions) = (terminal::is_attended(), Completions::default());
        progress.is_chat.set(is_attended);
        let conversation = options.conversation.open(&user, progress).await?;
        let mut chat = Chat {
            conversation,
            editor: Editor::new(completions.clone(), console),
            completions,
            is_attended,
        };
        let ended = chat.converse(progress).await;
        chat.editor = None;
        ended.and(chat.conversation.end())
    })
    .await
}

impl Chat<'_> {
    async fn converse(&mut self, progress: &Progress) -> Result<()> {
        let console = &self.conversation.user.console;
        if self.is_attended {
            console
                .note("/help lists the commands. Ctrl-C cancels a turn, and Ctrl-D ends the chat.");
        }
        let mut failed_turns = 0;
        while !progress.is_stopping.get()
            && let Some(line) = self.next_line().await?
        {
            let outcome = match OwnCommand::parse(&line).filter(|_| self.is_attended) {
                Some(OwnCommand::Quit) => break,
                Some(command) => command.run(&mut self.conversation).await,
                None if line.trim().is_empty() => Ok(()),
                None if self.is_attended => {
                    self.conversation
                        .turn(own_commands::unescaped(&line), SILENCE_AFTER_A_TURN)
                        .await?
                }
                None => self.conversation.turn(&line, SILENCE_AFTER_A_TURN).await?,
            };
            if let Err(error) = outcome {
                failed_turns += 1;
                console
                    .note_lines(&format!("error: {}", causes::describe(&progress.explain(error))));
            }
        }
        if !self.is_attended {
            self.conversation.catch_up(SILENCE_AT_THE_END).await?;
        }
        // A person has seen each failure and gone on. A script must be told.
        ensure!(
            self.is_attended || failed_turns == 0,
            "not every turn ended normally ({failed_turns} did not)"
        );
        Ok(())
    }

    /// Shows what the agent says between turns, until the user has finished a line.
    async fn next_line(&mut self) -> Result<Option<String>> {
        let Self { conversation, editor, .. } = self;
        let (user, is_attended) = (conversation.user, self.is_attended);
        // The keyboard is taken, so a question waits for the line.
        let mut questions = Vec::new();
        let line = {
            let mut line = pin!(async {
                let mut keyboard = user.keyboard.lock().await;
                match editor {
                    Some(editor) => editor.line().await,
                    None if is_attended => keyboard.ask(&user.console, "> ").await,
                    None => keyboard.line().await,
                }
            });
            loop {
                if is_attended {
                    self.completions.replace(completions(conversation));
                }
                let next_activity = async {
                    user.console.flush().await?;
                    anyhow::Ok(conversation.session.next_activity().await)
                };
                tokio::select! {
                    biased;
                    line = &mut line => break line?,
                    activity = next_activity => match activity? {
                        Some(question) if conversation.needs_answer(&question) => {
                            user.console.note("[question] The agent has one. Press Enter to see it.");
                            questions.retain(|it| conversation.needs_answer(it));
                            questions.push(question);
                        }
                        Some(activity) => conversation.take(&activity).await?,
                        None => return Err(conversation.agent.connection.closed().await.into()),
                    },
                }
            }
        };
        for question in questions.iter().filter(|_| line.is_some()) {
            if conversation.needs_answer(question) {
                conversation.take(question).await?;
            }
        }
        user.console.end_message();
        Ok(line)
    }
}
