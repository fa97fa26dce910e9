//! What the checker must know of a version of the protocol, so that a rule that holds in several is
//! written once.
//!
//! That shared code names methods and capabilities as version 1 does.

use std::fmt;

use acp_types::Method;
use serde_json::{Value, json};

use super::{RULES, Rule, Scenario, scenarios};
use crate::Schema;

pub(super) struct Version {
    pub(super) number: u64,
    pub(super) schema: Schema,
    pub(super) rules: fn() -> &'static [Rule],
    pub(super) scenarios: fn() -> Vec<Scenario>,
    pub(super) names: Names,
    /// The method of version 1 that does what the named one does here.
    pub(super) method: fn(&str) -> Option<Method>,
    /// The path here of the capability that version 1 has at this one.
    pub(super) capability: fn(&str) -> String,
    /// Whether the params of `initialize` let an agent use a capability.
    pub(super) client_offers: fn(&Value, &str) -> bool,
    /// Whether its result lets a client use one.
    pub(super) agent_offers: fn(&Value, &str) -> bool,
}

/// The names on the wire that differ from version to version.
pub(super) struct Names {
    pub(super) client_info: &'static str,
    pub(super) client_capabilities: &'static str,
    pub(super) agent_info: &'static str,
    pub(super) agent_capabilities: &'static str,
    pub(super) login: &'static str,
    pub(super) login_id: &'static str,
    pub(super) option_id: &'static str,
}

pub(super) static V1: Version = Version {
    number: 1,
    schema: Schema::Current,
    rules: || RULES,
    scenarios,
    names: Names {
        client_info: "clientInfo",
        client_capabilities: "clientCapabilities",
        agent_info: "agentInfo",
        agent_capabilities: "agentCapabilities",
        login: "authenticate",
        login_id: "id",
        option_id: "id",
    },
    method: Method::from_name,
    capability: str::to_owned,
    client_offers: |params, path| is_on(params["clientCapabilities"].pointer(path)),
    agent_offers: |hello, path| is_on(hello["agentCapabilities"].pointer(path)),
};

impl Version {
    /// Nothing for a version that the checker has no rules for.
    pub(super) fn numbered(number: u64) -> Option<&'static Self> {
        match number {
            1 => Some(&V1),
            #[cfg(feature = "v2")]
            2 => Some(&super::v2::V2),
            _ => None,
        }
    }

    /// The params that set an option to one of its choices.
    pub(super) fn choice(&self, session: &str, option: &str, value: &str) -> Value {
        let mut params = json!({ "sessionId": session, "configId": option, "value": value });
        if self.number > 1 {
            params["type"] = json!("id");
        }
        params
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

/// A capability is on if it is `true`, or an object.
pub(super) fn is_on(capability: Option<&Value>) -> bool {
    capability.is_some_and(|value| value.is_object() || *value == true)
}
