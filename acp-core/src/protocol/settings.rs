//! A session's modes and config options, and which changes to them are valid.

use std::collections::BTreeSet;

use acp_types::*;

use crate::error::{Error, Result, quoted};
use crate::limits::at_most;

/// The id of the config option that mirrors the modes (CONF-9).
pub(crate) const MODE_OPTION: &str = "mode";

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) modes: Option<SessionModeState>,
    pub(crate) options: Vec<SessionConfigOption>,
    /// Whether the mode and a `select` may have a value that they do not list.
    pub(crate) accepts_unlisted: bool,
}

impl Settings {
    /// Ids must be distinct, and each current value one of those offered (CONF-1, CONF-12).
    fn check(&self) -> Result<()> {
        let options = self.shown_options();
        if let Some(modes) = self.shown_modes() {
            check_unique("mode", modes.available_modes.iter().map(|mode| mode.id.as_str()))?;
            check_mode(&modes, &modes.current_mode_id)?;
        }
        check_unique("config option", options.iter().map(|option| option.id.as_str()))?;
        for option in &options {
            let SessionConfigKind::Select(select) = &option.kind else { continue };
            check_unique("value", select.options.iter().map(|choice| choice.value.as_str()))?;
            if let SessionConfigSelectOptions::Grouped(groups) = &select.options {
                check_unique("group", groups.iter().map(|group| group.group.as_str()))?;
            }
            check_offered(select, &select.current_value)?;
        }
        Ok(())
    }

    /// A copy with `edit` made, if that leaves it valid.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Self) -> Result<()>) -> Result<Self> {
        let mut settings = self.clone();
        edit(&mut settings)?;
        settings.check().map(|()| settings)
    }

    /// The present mode, and the present value of each option.
    pub(crate) fn values(&self) -> impl Iterator<Item = (SessionConfigId, SessionConfigValue)> {
        let mode =
            self.modes.iter().map(|it| (MODE_OPTION.into(), it.current_mode_id.as_str().into()));
        mode.chain(self.options.iter().filter_map(|it| Some((it.id.clone(), it.value()?))))
    }

    /// The modes as a client is shown them: the present one is always among them.
    pub(crate) fn shown_modes(&self) -> Option<SessionModeState> {
        let mut modes = self.modes.clone()?;
        let present = modes.current_mode_id.clone();
        if self.accepts_unlisted && check_mode(&modes, &present).is_err() {
            modes.available_modes.push(SessionMode::new(&present, present.as_str()));
        }
        Some(modes)
    }

    /// The options as a client is shown them: each present value is among its choices, and the modes are
    /// in front as one more `select`, unless the agent has one of its own for them.
    pub(crate) fn shown_options(&self) -> Vec<SessionConfigOption> {
        let has_own = self.options.iter().any(|option| mode_select(option).is_some());
        let mode = self.shown_modes().filter(|_| !has_own).map(|modes| {
            let choices = modes.available_modes.iter().map(|mode| {
                let mut choice = SessionConfigSelectOption::new(mode.id.as_str(), &mode.name);
                choice.description.clone_from(&mode.description);
                choice
            });
            let select = SessionConfigSelect::new(
                modes.current_mode_id.as_str(),
                choices.collect::<Vec<_>>(),
            );
            SessionConfigOption::new(MODE_OPTION, "Mode", select)
                .with_category(SessionConfigOptionCategory::Mode)
        });
        let mut options: Vec<_> = mode.into_iter().chain(self.options.iter().cloned()).collect();
        options.iter_mut().filter(|_| self.accepts_unlisted).for_each(list_present_value);
        options
    }

    pub(crate) fn replace_modes(&mut self, modes: SessionModeState) -> Result<()> {
        let present = modes.current_mode_id.clone();
        self.modes = Some(modes);
        self.set_mode(&present)
    }

    pub(crate) fn replace_options(&mut self, options: Vec<SessionConfigOption>) {
        if let (Some(modes), Some(select)) = (&mut self.modes, options.iter().find_map(mode_select))
        {
            modes.current_mode_id = select.current_value.as_str().into();
        }
        self.options = options;
    }

    pub(crate) fn is_mode(&self, id: &SessionConfigId) -> bool {
        self.modes.is_some() && id.as_str() == MODE_OPTION
    }

    pub(crate) fn value(&self, id: &SessionConfigId) -> Option<SessionConfigValue> {
        if let Some(modes) = self.modes.as_ref().filter(|_| self.is_mode(id)) {
            return Some(modes.current_mode_id.as_str().into());
        }
        self.options.iter().find(|option| option.id == *id)?.value()
    }

    /// Sets an option, or the mode through its option.
    pub(crate) fn set(&mut self, id: &SessionConfigId, value: &SessionConfigValue) -> Result<()> {
        match value.as_str() {
            Some(mode) if self.is_mode(id) => self.set_mode(&mode.into()),
            _ => self.set_option(id, value),
        }
    }

    pub(crate) fn set_mode(&mut self, id: &SessionModeId) -> Result<()> {
        let modes = self.modes.as_mut().ok_or_else(|| not_offered("mode", id.as_str()))?;
        check_mode(modes, id)
            .or_else(|error| check_unlisted(self.accepts_unlisted, id.as_str(), error))?;
        modes.current_mode_id = id.clone();
        match self.options.iter().find_map(mode_select) {
            Some(_) => self.set_option(&MODE_OPTION.into(), &id.as_str().into()),
            None => Ok(()),
        }
    }

    pub(crate) fn set_option(
        &mut self,
        id: &SessionConfigId,
        value: &SessionConfigValue,
    ) -> Result<()> {
        let option = self.options.iter_mut().find(|option| option.id == *id);
        match (&mut option.ok_or_else(|| not_offered("config option", id.as_str()))?.kind, value) {
            (SessionConfigKind::Boolean(flag), SessionConfigValue::Boolean(new)) => {
                flag.current_value = new.value
            }
            (SessionConfigKind::Select(select), SessionConfigValue::ValueId(new)) => {
                check_offered(select, &new.value).or_else(|error| {
                    check_unlisted(self.accepts_unlisted, new.value.as_str(), error)
                })?;
                select.current_value = new.value.clone();
            }
            (kind, _) => {
                return Err(Error::invalid_params(format!(
                    "value: the option is a {}",
                    quoted(kind.tag())
                )));
            }
        }
        Ok(())
    }
}

/// The choices of `option`, if it is the agent's own mirror of its modes.
fn mode_select(option: &SessionConfigOption) -> Option<&SessionConfigSelect> {
    match &option.kind {
        SessionConfigKind::Select(select) if option.id.as_str() == MODE_OPTION => Some(select),
        _ => None,
    }
}

fn list_present_value(option: &mut SessionConfigOption) {
    let SessionConfigKind::Select(select) = &mut option.kind else { return };
    if check_offered(select, &select.current_value).is_ok() {
        return;
    }
    let choice =
        SessionConfigSelectOption::new(&select.current_value, select.current_value.as_str());
    match &mut select.options {
        SessionConfigSelectOptions::Ungrouped(choices) => choices.push(choice),
        SessionConfigSelectOptions::Grouped(groups) => {
            groups.push(SessionConfigSelectGroup::new("unlisted", "Other", [choice]));
        }
        _ => {}
    }
}

/// Such a value is the client's own, and comes with every later opening of the session.
fn check_unlisted(is_accepted: bool, value: &str, refusal: Error) -> Result<()> {
    const MOST_BYTES: usize = 1 << 10;
    if is_accepted { at_most("value_bytes", MOST_BYTES, value.len()) } else { Err(refusal) }
}

/// Leaves the first of each option, and of each of its values.
pub(crate) fn drop_repeats(options: &mut Vec<SessionConfigOption>) {
    let mut ids = BTreeSet::new();
    options.retain(|option| ids.insert(option.id.clone()));
    for option in options {
        let SessionConfigKind::Select(select) = &mut option.kind else { continue };
        let mut values = BTreeSet::new();
        let mut is_first = |choice: &SessionConfigSelectOption| values.insert(choice.value.clone());
        match &mut select.options {
            SessionConfigSelectOptions::Ungrouped(choices) => choices.retain(is_first),
            SessionConfigSelectOptions::Grouped(groups) => {
                groups.iter_mut().for_each(|group| group.options.retain(&mut is_first));
            }
            _ => {}
        }
    }
}

fn check_mode(modes: &SessionModeState, id: &SessionModeId) -> Result<()> {
    let is_offered = modes.available_modes.iter().any(|mode| mode.id == *id);
    if is_offered { Ok(()) } else { Err(not_offered("mode", id.as_str())) }
}

pub(crate) fn not_offered(what: &str, id: &str) -> Error {
    Error::invalid_params(format!("the {what} {} is not offered", quoted(id)))
}

pub(crate) fn check_unique<'a>(what: &str, ids: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = BTreeSet::new();
    match ids.into_iter().find(|id| !seen.insert(*id)) {
        Some(id) => {
            Err(Error::invalid_params(format!("the {what} {} is listed twice", quoted(id))))
        }
        None => Ok(()),
    }
}

fn check_offered(select: &SessionConfigSelect, value: &SessionConfigValueId) -> Result<()> {
    let is_offered = select.options.iter().any(|choice| choice.value == *value);
    if is_offered { Ok(()) } else { Err(not_offered("value", value.as_str())) }
}
