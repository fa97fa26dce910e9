//! The rules and the scenarios of protocol version 2, which is a preview.
//!
//! A [`Checker`](super::Checker) plays these as it does those of version 1, and its report then goes by
//! [`rules`]. Use one checker for each version.

mod caution;
mod rules;

use acp_core::Runtime;
use acp_core::agent::AgentServer;
use acp_types::Method;
use serde_json::Value;

pub(super) use self::caution::{call_as_in_v1, setup_as_in_v1};
pub use self::rules::rules;
pub use super::scenarios::v2::scenarios;
use super::version::{Names, Version, is_on};
use crate::Schema;

/// The [`reference_agent`](super::reference_agent), serving version 2 as well.
pub fn reference_agent(runtime: impl Runtime + Clone) -> AgentServer {
    super::reference_agent(runtime).protocol_v2()
}

pub(super) static V2: Version = Version {
    number: 2,
    schema: Schema::V2,
    rules,
    scenarios,
    names: Names {
        client_info: "info",
        client_capabilities: "capabilities",
        agent_info: "info",
        agent_capabilities: "capabilities",
        login: "auth/login",
        login_id: "methodId",
        option_id: "configId",
    },
    method,
    capability,
    client_offers,
    agent_offers,
};

fn method(name: &str) -> Option<Method> {
    match name {
        "auth/login" => Some(Method::Authenticate),
        "auth/logout" => Some(Method::Logout),
        _ => Method::from_name(name),
    }
}

fn capability(path: &str) -> String {
    match path.trim_start_matches('/').split_once('/') {
        Some(("sessionCapabilities", "close" | "list" | "resume")) => "/session".into(),
        Some(("sessionCapabilities", rest)) => format!("/session/{rest}"),
        Some(("promptCapabilities", rest)) => format!("/session/prompt/{rest}"),
        Some(("mcpCapabilities", rest)) => format!("/session/mcp/{rest}"),
        Some(("auth", "logout")) => "/authMethods".into(),
        _ => path.into(),
    }
}

/// Every client takes what version 1 has its other capabilities for, such as notices and subagents.
fn client_offers(params: &Value, path: &str) -> bool {
    let is_optional = path.starts_with("/auth") || path.starts_with("/elicitation");
    !is_optional || is_on(params["capabilities"].pointer(path))
}

fn agent_offers(hello: &Value, path: &str) -> bool {
    match &*capability(path) {
        "/authMethods" => hello["authMethods"][0].is_object(),
        path => is_on(hello["capabilities"].pointer(path)),
    }
}
