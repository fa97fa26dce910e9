//! `initialize`, in both directions.

use acp_types::*;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::Result;
use crate::protocol::marks;
use crate::rpc::{Payload, Reply};

// The protocol has not made these stable, so its schema lacks the members.
const FORK: &str = "fork";
const MCP_OVER_ACP: &str = "acp";

/// Takes a request that has been parsed as one of version 1, and so has its members among the unknown.
pub(super) fn read_request(mut hello: Box<InitializeRequest>) -> Result<Box<InitializeRequest>> {
    hello.client_info = hello.unknown.remove("info").and_then(|info| info.parse().ok());
    let offered = hello.unknown.remove("capabilities");
    let offered = offered.map(|it| Payload::new(it.as_str()).parse()).transpose()?;
    let offered: v2::ClientCapabilities = offered.flatten().unwrap_or_default();

    // All that a client of version 1 may lack is part of this version.
    let options = SessionConfigOptionsCapabilities::new()
        .with_boolean(BooleanConfigOptionCapabilities::new());
    let session = ClientSessionCapabilities::new()
        .with_notices(NoticeCapabilities::new())
        .with_compaction(CompactionCapabilities::new())
        .with_config_options(options);
    let mut client = ClientCapabilities::new()
        .with_session(session)
        .with_plan(PlanCapabilities::new())
        .with_subagents(SubagentCapabilities::new());
    if let Some(auth) = offered.auth {
        (client.auth.terminal, client.auth.meta) = (auth.terminal.is_some(), auth.meta);
    }
    (client.elicitation, client.meta, client.unknown) =
        (offered.elicitation, offered.meta, offered.unknown);
    hello.client_capabilities = client;
    Ok(hello)
}

pub(crate) fn write_request(hello: &InitializeRequest) -> v2::InitializeRequest {
    let client = hello.client_capabilities.clone();
    let mut request =
        v2::InitializeRequest::new(ProtocolVersion::V2, or_unnamed(hello.client_info.clone()));
    let offered = &mut request.capabilities;
    if client.auth.terminal || client.auth.meta.is_some() {
        let auth = offered.auth.insert(v2::ClientAuthCapabilities::new());
        (auth.terminal, auth.meta) =
            (client.auth.terminal.then(Default::default), client.auth.meta);
    }
    (offered.elicitation, offered.meta, offered.unknown) =
        (client.elicitation, client.meta, client.unknown);
    (request.meta, request.unknown) = (hello.meta.clone(), hello.unknown.clone());
    request
}

pub(super) fn write_answer(hello: InitializeResponse) -> v2::InitializeResponse {
    let AgentCapabilities {
        auth,
        mcp_capabilities: mcp,
        prompt_capabilities: prompt,
        session_capabilities: own,
        meta,
        unknown,
        ..
    } = hello.agent_capabilities;
    let mut session = v2::SessionCapabilities::new();
    let content = session.prompt.insert(v2::PromptCapabilities::new());
    (content.image, content.audio) =
        (prompt.image.then(Default::default), prompt.audio.then(Default::default));
    content.embedded_context = prompt.embedded_context.then(Default::default);
    (content.meta, content.unknown) = (prompt.meta, prompt.unknown);
    let servers = session.mcp.insert(v2::McpCapabilities::new());
    (servers.stdio, servers.http) = (Some(Default::default()), mcp.http.then(Default::default));
    servers.meta = mcp.meta;
    if mcp.acp
        && let Ok(present) = "{}".parse::<Json>()
    {
        servers.unknown.insert(MCP_OVER_ACP, present);
    }
    (session.additional_directories, session.delete) = (own.additional_directories, own.delete);
    (session.system_prompt, session.title) = (own.system_prompt, own.title);
    (session.meta, session.unknown) = (own.meta, own.unknown);
    if let Some(Ok(fork)) = own.fork.as_ref().map(Json::new) {
        session.unknown.insert(FORK, fork);
    }

    let mut answer = v2::InitializeResponse::new(ProtocolVersion::V2, or_unnamed(hello.agent_info));
    let offered = &mut answer.capabilities;
    if auth.status.is_some() || auth.meta.is_some() {
        let login = offered.auth.insert(v2::AgentAuthCapabilities::new());
        (login.status, login.meta) = (auth.status, auth.meta);
    }
    (offered.session, offered.meta, offered.unknown) = (Some(session), meta, unknown);
    answer.auth_methods = hello.auth_methods.into_iter().filter_map(write_login).collect();
    (answer.meta, answer.unknown) = (hello.meta, hello.unknown);
    answer
}

/// As much of an answer to `initialize` as shows its version.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outline {
    protocol_version: ProtocolVersion,
    info: Option<IgnoredAny>,
    capabilities: Option<IgnoredAny>,
}

impl Outline {
    /// Some agents repeat whichever number they are sent, in an answer of version 1.
    pub(crate) fn is_v2(&self) -> bool {
        self.protocol_version == ProtocolVersion::V2 && self.info.or(self.capabilities).is_some()
    }
}

/// Whether `result` agrees to version 2.
pub(crate) fn is_answer(result: &Reply) -> bool {
    result.parse().is_ok_and(|it: Outline| it.is_v2())
}

pub(crate) fn read_answer(answer: v2::InitializeResponse) -> InitializeResponse {
    let mut hello = InitializeResponse::new(ProtocolVersion::V2).with_agent_info(answer.info);
    let (agent, offered) = (&mut hello.agent_capabilities, answer.capabilities);
    agent.auth.logout = (!answer.auth_methods.is_empty()).then(Default::default);
    if let Some(auth) = offered.auth {
        (agent.auth.status, agent.auth.meta) = (auth.status, auth.meta);
    }
    if let Some(session) = offered.session {
        read_session_capabilities(session, agent);
    }
    (agent.meta, agent.unknown) = (offered.meta, offered.unknown);
    hello.auth_methods = answer.auth_methods.into_iter().filter_map(read_login).collect();
    (hello.meta, hello.unknown) = (answer.meta, answer.unknown);
    hello
}

fn read_session_capabilities(mut session: v2::SessionCapabilities, agent: &mut AgentCapabilities) {
    let (prompt, content) = (&mut agent.prompt_capabilities, session.prompt.unwrap_or_default());
    (prompt.image, prompt.audio) = (content.image.is_some(), content.audio.is_some());
    prompt.embedded_context = content.embedded_context.is_some();
    (prompt.meta, prompt.unknown) = (content.meta, content.unknown);
    let (mcp, servers) = (&mut agent.mcp_capabilities, session.mcp.unwrap_or_default());
    (mcp.http, mcp.meta) = (servers.http.is_some(), servers.meta);
    mcp.acp = servers.unknown.get(MCP_OVER_ACP).is_some_and(|it| it.as_str().starts_with('{'));
    if servers.stdio.is_none() {
        marks::add(&mut mcp.meta, marks::LACKS_STDIO);
    }
    agent.load_session = true;
    let own = &mut agent.session_capabilities;
    (own.resume, own.list, own.close) =
        (Some(Default::default()), Some(Default::default()), Some(Default::default()));
    own.fork = session.unknown.remove(FORK).and_then(|fork| fork.parse().ok()).flatten();
    (own.additional_directories, own.delete) = (session.additional_directories, session.delete);
    (own.system_prompt, own.title) = (session.system_prompt, session.title);
    (own.meta, own.unknown) = (session.meta, session.unknown);
}

/// This version requires a name.
fn or_unnamed(info: Option<Implementation>) -> Implementation {
    info.unwrap_or_else(|| Implementation::new("unnamed", "0"))
}

fn write_login(method: AuthMethod) -> Option<v2::AuthMethod> {
    Some(match method {
        AuthMethod::Agent(it) => {
            let mut method = v2::AuthMethodAgent::new(it.id, it.name);
            (method.description, method.meta) = (it.description, it.meta);
            method.into()
        }
        AuthMethod::Terminal(it) => {
            let mut method = v2::AuthMethodTerminal::new(it.id, it.name);
            method.env = it.env.iter().map(|(name, value)| EnvVariable::new(name, value)).collect();
            (method.args, method.description, method.meta) = (it.args, it.description, it.meta);
            method.into()
        }
        AuthMethod::Unknown(it) => v2::AuthMethod::Unknown(it),
        _ => return None,
    })
}

fn read_login(method: v2::AuthMethod) -> Option<AuthMethod> {
    Some(match method {
        v2::AuthMethod::Agent(it) => {
            let mut method = AuthMethodAgent::new(it.method_id, it.name);
            (method.description, method.meta, method.unknown) =
                (it.description, it.meta, it.unknown);
            method.into()
        }
        v2::AuthMethod::Terminal(it) => {
            let mut method = AuthMethodTerminal::new(it.method_id, it.name);
            method.env = it.env.into_iter().map(|it| (it.name, it.value)).collect();
            (method.args, method.description) = (it.args, it.description);
            (method.meta, method.unknown) = (it.meta, it.unknown);
            method.into()
        }
        v2::AuthMethod::Unknown(it) => AuthMethod::Unknown(it),
        _ => return None,
    })
}
