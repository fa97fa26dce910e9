//! A session's mode, model and other options, as one list.

use std::fmt;

use acp_core::client::Session;
use acp_core::types::*;
use anyhow::{Context, Result, bail};

use crate::ask::{User, yes_or_no};
use crate::terminal::text;

#[derive(Clone, Copy)]
pub(crate) enum Which<'a> {
    Mode,
    Model,
    Option(&'a str),
}

pub(crate) struct Setting {
    pub(crate) id: String,
    pub(crate) name: String,
    category: Option<SessionConfigOptionCategory>,
    kind: Kind,
    pub(crate) current: String,
    /// Each value, and what it is called.
    pub(crate) choices: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The modes in their older form, which is no option.
    Modes,
    Select,
    Switch,
}

impl Setting {
    /// Modes that an option mirrors are there once.
    pub(crate) fn all(session: &Session) -> Vec<Self> {
        let mut all: Vec<_> =
            session.config_options().into_iter().filter_map(Self::of_option).collect();
        if let Some(modes) = session.modes() {
            let choices: Vec<_> =
                modes.available_modes.into_iter().map(|it| (it.id.to_string(), it.name)).collect();
            let mirrors = |it: &Self| {
                it.is(Which::Mode) && choices.iter().all(|(id, _)| it.find(id).is_some())
            };
            if !all.iter().any(mirrors) {
                let category = Some(SessionConfigOptionCategory::Mode);
                let current = modes.current_mode_id.to_string();
                all.push(Self {
                    id: "mode".into(),
                    name: "Mode".into(),
                    category,
                    kind: Kind::Modes,
                    current,
                    choices,
                });
            }
        }
        all
    }

    fn of_option(option: SessionConfigOption) -> Option<Self> {
        let (kind, current, choices) = match &option.kind {
            SessionConfigKind::Select(select) => {
                let choices =
                    select.options.iter().map(|it| (it.value.to_string(), it.name.clone()));
                (Kind::Select, select.current_value.to_string(), choices.collect())
            }
            SessionConfigKind::Boolean(switch) => {
                let choices = ["true", "false"].map(|it| (it.into(), it.into()));
                (Kind::Switch, switch.current_value.to_string(), choices.into())
            }
            _ => return None,
        };
        Some(Self {
            id: option.id.to_string(),
            name: option.name,
            category: option.category,
            kind,
            current,
            choices,
        })
    }

    pub(crate) fn is(&self, which: Which<'_>) -> bool {
        match which {
            Which::Mode => {
                self.category == Some(SessionConfigOptionCategory::Mode) || self.id == "mode"
            }
            Which::Model => {
                self.category == Some(SessionConfigOptionCategory::Model) || self.id == "model"
            }
            Which::Option(id) => self.id == id,
        }
    }

    /// The value that `typed` is, or else that alone has such a name.
    fn find(&self, typed: &str) -> Option<&str> {
        let switch =
            yes_or_no(typed).filter(|_| self.kind == Kind::Switch).map(|it| it.to_string());
        let typed = switch.as_deref().unwrap_or(typed);
        let mut named = self.choices.iter().filter(|(_, name)| name.eq_ignore_ascii_case(typed));
        let only_named = named.next().filter(|_| named.next().is_none());
        self.choices
            .iter()
            .find(|(value, _)| value == typed)
            .or(only_named)
            .map(|(value, _)| &**value)
    }

    /// One line for each choice, with the present one marked.
    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let is_listed = self.choices.iter().any(|(value, _)| *value == self.current);
        let unlisted = (!is_listed).then_some((&self.current, &self.current));
        unlisted.into_iter().chain(self.choices.iter().map(|(value, name)| (value, name))).map(
            |(value, name)| {
                let mark = if *value == self.current { '*' } else { ' ' };
                let name = if name.eq_ignore_ascii_case(value) { "" } else { name };
                format!("  {mark} {value}   {name}").trim_end().into()
            },
        )
    }
}

impl fmt::Display for Which<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mode => "mode",
            Self::Model => "model",
            Self::Option(id) => id,
        })
    }
}

pub(crate) fn assignment(text: &str) -> Result<(String, String)> {
    let (id, value) = text.split_once('=').context("it must be ID=VALUE")?;
    Ok((id.trim().into(), value.trim().into()))
}

/// The settings that `which` can mean. An error lists those that there are.
pub(crate) fn meant(session: &Session, which: Which<'_>) -> Result<Vec<Setting>> {
    let (meant, others): (Vec<_>, Vec<_>) =
        Setting::all(session).into_iter().partition(|it| it.is(which));
    match others.iter().map(|it| text::line(&it.id)).collect::<Vec<_>>().join(", ") {
        _ if !meant.is_empty() => Ok(meant),
        ids if ids.is_empty() => bail!("the session has no `{which}` to set, and no other option"),
        ids => bail!("the session has no `{which}` to set. Its options are: {ids}"),
    }
}

pub(crate) async fn choose(
    session: &Session,
    which: Which<'_>,
    typed: &str,
    user: &User,
) -> Result<()> {
    let meant = meant(session, which)?;
    let Some((setting, value)) = meant.iter().find_map(|it| Some((it, it.find(typed)?))) else {
        let lines =
            meant.iter().flat_map(Setting::lines).map(|line| format!("\n{}", text::line(&line)));
        bail!(
            "{typed:?} is not on offer as `{which}`. The choices are:{}",
            lines.collect::<String>()
        );
    };
    let change = async {
        match setting.kind {
            Kind::Modes => session.set_mode(value).await,
            Kind::Select => session.set_config(&setting.id, value).await,
            Kind::Switch => session.set_config(&setting.id, value == "true").await,
        }
    };
    user.waiting_for(format_args!("the change of `{which}`"), change)
        .await
        .with_context(|| format!("cannot set `{which}`"))?;
    // An agent may answer with another value, such as the full name for an alias.
    let now = Setting::all(session)
        .into_iter()
        .find(|it| (&it.id, it.kind) == (&setting.id, setting.kind));
    user.console.note(&match now.filter(|now| now.current != value) {
        Some(now) => format!("[{which}] {} (the agent's answer to {value})", now.current),
        None => format!("[{which}] {value}"),
    });
    Ok(())
}

/// Several agents start in a mode that edits files without a question to deny.
pub(super) async fn enter_asking_mode(session: &Session, user: &User) -> Result<()> {
    let switch = user.waiting_for("the change of `mode`", session.enter_asking_mode());
    if let Some(before) =
        switch.await.context("cannot switch to the mode in which the agent asks")?
    {
        user.console.note(&match (before.change(), &before.asking) {
            (Some(mode), _) => format!("[mode] {mode} (in place of {})", before.current),
            (None, Some(mode)) => format!("[mode] {mode}"),
            (None, None) => format!("[mode] {} (not known as one that asks first)", before.current),
        });
    }
    Ok(())
}
