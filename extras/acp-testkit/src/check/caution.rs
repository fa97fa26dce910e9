//! Keeps a check from changing the user's files: a real model is behind the agent.

use std::collections::BTreeMap;

use acp_core::client::{ModeChoice, UnaskedChanges};
use acp_types::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::version::Version;

/// What one connection has shown of the agent's tools and modes.
pub(super) struct Caution {
    version: &'static Version,
    /// For each session that is not yet in its asking mode, the call that gets it there.
    switches: BTreeMap<String, (&'static str, Value)>,
    changes: UnaskedChanges,
}

impl Caution {
    pub(super) fn new(version: &'static Version) -> Self {
        Self { version, switches: BTreeMap::new(), changes: UnaskedChanges::default() }
    }

    /// Takes note of the answer to new, load or resume.
    pub(super) fn note_setup(&mut self, session: &str, result: &Value) {
        let result = match self.version.number {
            #[cfg(feature = "v2")]
            2 => &super::v2::setup_as_in_v1(result),
            _ => result,
        };
        let Ok(setup) = LoadSessionResponse::deserialize(result) else { return };
        let options = setup.config_options.unwrap_or_default();
        let Some(choice) = ModeChoice::of(setup.modes.as_ref(), &options) else { return };
        let switch = match (&choice.option, choice.change()) {
            (_, None) => return,
            (Some(option), Some(mode)) => (
                SetSessionConfigOptionRequest::METHOD,
                self.version.choice(session, option.as_str(), mode.as_str()),
            ),
            (None, Some(mode)) => {
                (SetSessionModeRequest::METHOD, json!(SetSessionModeRequest::new(session, mode)))
            }
        };
        self.switches.insert(session.to_owned(), switch);
    }

    /// The call that must succeed before `session` is prompted.
    pub(super) fn take_switch(&mut self, session: &str) -> Option<(&'static str, Value)> {
        self.switches.remove(session)
    }

    /// Takes note of a call from the agent during a turn. If it reports a change that nobody was
    /// asked about, returns the title of that.
    pub(super) fn note_call(&mut self, method: &str, params: &Value) -> Option<String> {
        let params = match self.version.number {
            #[cfg(feature = "v2")]
            2 => &super::v2::call_as_in_v1(params),
            _ => params,
        };
        match Method::from_name(method)? {
            Method::SessionRequestPermission => {
                self.changes.note_question(&Deserialize::deserialize(params).ok()?);
                None
            }
            Method::SessionUpdate => {
                self.changes.note_update(&Deserialize::deserialize(&params["update"]).ok()?)
            }
            _ => None,
        }
    }
}
