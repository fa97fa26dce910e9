//! The slash commands that the chat carries out itself. All others are the agent's.

use anyhow::{Result, ensure};

use crate::conversation::Conversation;
use crate::conversation::settings::{self, Setting, Which};
use crate::show::command_line;

const HELP: [(&str, &str); 6] = [
    ("/mode ", "[ID]   Show or change the mode"),
    ("/model ", "[ID]   Show or change the model"),
    ("/config ", "[ID=VALUE]   Show or change the options"),
    ("/attach ", "FILE   Send a file with the next prompt"),
    ("/help", "   Show this list"),
    ("/quit", "   End the chat"),
];

pub(super) enum OwnCommand<'a> {
    Setting(Which<'a>, &'a str),
    Config(&'a str),
    Attach(&'a str),
    Help,
    Quit,
}

impl<'a> OwnCommand<'a> {
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let rest = rest.trim();
        Some(match name {
            "/mode" => Self::Setting(Which::Mode, rest),
            "/model" => Self::Setting(Which::Model, rest),
            "/config" => Self::Config(rest),
            "/attach" => Self::Attach(rest),
            "/help" => Self::Help,
            "/quit" | "/exit" => Self::Quit,
            _ => return None,
        })
    }

    pub(super) async fn run(self, conversation: &mut Conversation<'_>) -> Result<()> {
        let (session, user) = (&conversation.session, conversation.user);
        let show = |setting: &Setting| {
            user.console.note(&format!("{} ({}):", setting.name, setting.id));
            setting.lines().for_each(|line| user.console.note(&line));
        };
        match self {
            Self::Setting(which, "") => settings::meant(session, which)?.iter().for_each(show),
            Self::Setting(which, value) => settings::choose(session, which, value, user).await?,
            Self::Config("") => {
                let all = Setting::all(session);
                ensure!(!all.is_empty(), "the session has no options");
                all.iter().for_each(show);
            }
            Self::Config(assignment) => {
                let (id, value) = settings::assignment(assignment)?;
                settings::choose(session, Which::Option(&id), &value, user).await?;
            }
            Self::Attach(file) => {
                ensure!(!file.is_empty(), "/attach needs a file");
                // No shell has seen this line.
                let path = file.trim_matches(['"', '\'']);
                let in_home =
                    path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
                conversation.attach(&in_home.unwrap_or_else(|| path.into()))?;
                user.console.note(&format!("[attached] {file}"));
            }
            Self::Help => {
                HELP.iter()
                    .for_each(|(name, about)| user.console.note(&format!("  {name}{about}")));
                user.console
                    .note("The agent's, with two slashes where one of those above has the name:");
                conversation.commands.iter().for_each(|it| user.console.note(&command_line(it)));
            }
            Self::Quit => {}
        }
        Ok(())
    }
}

/// The agent's `/model` is typed `//model`.
pub(super) fn unescaped(line: &str) -> &str {
    line.strip_prefix('/').filter(|rest| OwnCommand::parse(rest).is_some()).unwrap_or(line)
}

pub(super) fn completions(conversation: &Conversation<'_>) -> Vec<String> {
    let mut lines: Vec<String> = HELP.iter().map(|(name, _)| (*name).into()).collect();
    lines.extend(conversation.commands.iter().map(|command| {
        let line = format!(
            "/{}{}",
            command.name.trim_start_matches('/'),
            if command.input.is_some() { " " } else { "" }
        );
        if OwnCommand::parse(&line).is_some() { format!("/{line}") } else { line }
    }));
    for setting in Setting::all(&conversation.session) {
        for (value, _) in &setting.choices {
            lines.push(format!("/config {}={value}", setting.id));
            let named = [Which::Mode, Which::Model].into_iter().filter(|which| setting.is(*which));
            lines.extend(named.map(|which| format!("/{which} {value}")));
        }
    }
    lines
}
