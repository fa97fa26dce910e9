//! What is known of particular agents. Nothing elsewhere names one.

use acp_types::*;

/// The ids of modes in which agents ask before they change anything, the best first.
const ASKING_MODES: [&str; 3] = ["default", "ask", "read-only"];

/// How an agent must be treated differently from what the protocol says.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Habits {
    /// It reads a file before it creates it, and gives up on any error, -32002 included.
    pub(super) needs_missing_file_as_empty: bool,
}

impl Habits {
    pub(super) fn of(agent: &InitializeResponse) -> Self {
        let name = agent.agent_info.as_ref().map(|info| &*info.name);
        Self { needs_missing_file_as_empty: name == Some("gemini-cli") }
    }
}

/// Where a session stands with regard to asking before it changes anything.
///
/// Several agents start in a mode that edits files without a permission request, so a client that
/// means to deny or to ask must leave that mode first. The protocol does not say what a mode does:
/// this goes by the ids that agents use, `default`, `ask` and `read-only`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModeChoice {
    /// The config option that holds the mode. Without one, `session/set_mode` sets it.
    pub option: Option<SessionConfigId>,
    /// The present mode.
    pub current: SessionModeId,
    /// The mode in which the agent asks, which may be the present one. `None` if none is known.
    pub asking: Option<SessionModeId>,
}

impl ModeChoice {
    /// From what the agent has said of a session. `None` if that has no modes in either form.
    pub fn of(modes: Option<&SessionModeState>, options: &[SessionConfigOption]) -> Option<Self> {
        let in_modes = modes.map(|modes| {
            let offered = modes.available_modes.iter().map(|mode| mode.id.as_str());
            Self::among(None, modes.current_mode_id.as_str(), offered.collect())
        });
        let in_options = options.iter().filter_map(|option| {
            let SessionConfigKind::Select(select) = &option.kind else { return None };
            let offered = select.options.iter().map(|choice| choice.value.as_str());
            (option.category == Some(SessionConfigOptionCategory::Mode)).then(|| {
                Self::among(Some(&option.id), select.current_value.as_str(), offered.collect())
            })
        });
        // A setting that must change matters most. Otherwise options come first, as the newer form (CONF-10).
        in_options.chain(in_modes).min_by_key(|it| (it.change().is_none(), it.asking.is_none()))
    }

    fn among(option: Option<&SessionConfigId>, current: &str, offered: Vec<&str>) -> Self {
        let best = ASKING_MODES.into_iter().find(|mode| offered.contains(mode));
        let asking = if ASKING_MODES.contains(&current) { Some(current) } else { best };
        Self { option: option.cloned(), current: current.into(), asking: asking.map(Into::into) }
    }

    /// The mode to switch to, unless the session is in it already or there is none.
    pub fn change(&self) -> Option<&SessionModeId> {
        self.asking.as_ref().filter(|asking| **asking != self.current)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_that_is_in_order_hides_no_mode_that_must_change() {
        let choices = vec![SessionConfigSelectOption::new("default", "")];
        let option =
            SessionConfigOption::new("style", "", SessionConfigSelect::new("default", choices))
                .with_category(SessionConfigOptionCategory::Mode);
        let modes =
            SessionModeState::new("auto", ["auto", "read-only"].map(|id| SessionMode::new(id, "")));
        let choice = ModeChoice::of(Some(&modes), &[option]).unwrap();
        assert_eq!(choice.change(), Some(&"read-only".into()));
    }
}
