//! The requests and answers of version 2, as an agent has them.

use acp_types::*;

use super::presenter::StatePresenter;
use super::{hello, settings};
use crate::error::{Error, Result};
use crate::protocol::codec::{Codec, Conduct, Presenter, Version};
use crate::protocol::event::{Opened, user_message_id};
use crate::protocol::request::{ClientCall, OpenKind, Opening, Part};
use crate::protocol::settings::{Settings, check_unique};
use crate::protocol::{capabilities, content, marks};
use crate::rpc::{self, CustomCall, Payload};

#[derive(Debug)]
pub(crate) struct V2;

impl Version for V2 {
    fn conduct(&self) -> &Conduct {
        &Conduct {
            number: ProtocolVersion::V2,
            holds_prompts: true,
            has_agent_terminals: true,
            cancels_parts: true,
            repeats_commands: false,
        }
    }

    fn read_hello(&self, hello: Box<InitializeRequest>) -> Result<Box<InitializeRequest>> {
        hello::read_request(hello)
    }

    fn read_request(
        &self,
        id: &RequestId,
        method: &mut Option<Method>,
        call: Result<ClientCall>,
        agent: &InitializeResponse,
    ) -> Result<ClientCall> {
        if *id == RequestId::Null {
            return Err(Error::invalid_request("id: must not be null"));
        }
        if let Some(method) = method.filter(|method| !is_served(*method, &agent.agent_capabilities))
        {
            return Err(Error::method_not_found(method.name()));
        }
        match call? {
            ClientCall::Prompt(request, _) => read_prompt(request),
            ClientCall::Open(session, mut opening) => {
                check_mcp_servers(&opening.mcp_servers, &agent.agent_capabilities)?;
                if session.is_some() {
                    read_resume(&mut opening, &agent.agent_capabilities)?;
                }
                Ok(ClientCall::Open(session, opening))
            }
            ClientCall::Change(_, change) if has_unknown_type(&change.value) => {
                Err(Error::invalid_params("type: must be `id` or `boolean`"))
            }
            ClientCall::Custom(call) => read_new_method(call, method, agent),
            same => Ok(same),
        }
    }

    fn hello(&self, id: &RequestId, hello: InitializeResponse) -> String {
        rpc::response(id, &hello::write_answer(hello))
    }

    fn opened(
        &self,
        codec: &Codec,
        id: &RequestId,
        session: &SessionId,
        opened: Opened,
        settings: &Settings,
    ) -> String {
        let (options, mut meta) = (settings::write_options(codec.visible_options(settings)), None);
        if opened.is_incomplete {
            marks::add(&mut meta, marks::INCOMPLETE);
        }
        if opened.kind.makes_session() {
            let mut answer = v2::NewSessionResponse::new(session);
            (answer.config_options, answer.meta) = (options, meta);
            rpc::response(id, &answer)
        } else {
            let mut answer = v2::ResumeSessionResponse::new();
            (answer.config_options, answer.meta) = (options, meta);
            rpc::response(id, &answer)
        }
    }

    fn option_set(&self, id: &RequestId, options: Vec<SessionConfigOption>) -> String {
        rpc::response(
            id,
            &v2::SetSessionConfigOptionResponse::new(settings::write_options(options)),
        )
    }

    fn prompt_accepted(&self, id: &RequestId, place: u64) -> Option<String> {
        Some(rpc::response(id, &v2::PromptResponse::new(user_message_id(place))))
    }

    /// Such a prompt has never entered the conversation.
    fn prompt_ended(&self, _: &Codec, id: &RequestId, ending: &Result<PromptResponse>) -> String {
        rpc::failure(id, ending.as_ref().err().unwrap_or(&Error::request_cancelled()))
    }

    fn presenter(&self) -> Box<dyn Presenter> {
        Box::<StatePresenter>::default()
    }
}

/// Of the methods that version 1 has.
fn is_served(method: Method, agent: &AgentCapabilities) -> bool {
    use Method::*;
    match method {
        Authenticate | Logout | SessionLoad | SessionSetMode | SessionSetModel => false,
        SessionList | SessionResume | SessionClose => true,
        _ => capabilities::agent_lacks(method, agent).is_none(),
    }
}

/// Version 1 leaves these to the agent's code, and this version has them refused.
fn check_mcp_servers(servers: &[McpServer], agent: &AgentCapabilities) -> Result<()> {
    let names = servers.iter().map(|server| match server {
        McpServer::Stdio(it) => Ok(it.name.as_str()),
        McpServer::Http(it) if agent.mcp_capabilities.http => Ok(it.name.as_str()),
        McpServer::Acp(it) if agent.mcp_capabilities.acp => Ok(it.name.as_str()),
        other => Err(content::unadvertised_transport(other)),
    });
    check_unique("MCP server", names.collect::<Result<Vec<_>>>()?)
}

/// Version 1 takes a value of any type but `boolean` for an id.
fn has_unknown_type(value: &SessionConfigValue) -> bool {
    let SessionConfigValue::ValueId(id) = value else { return false };
    id.unknown.get("type").is_some_and(|kind| kind.parse::<String>().map_or(true, |it| it != "id"))
}

fn read_prompt(mut request: PromptRequest) -> Result<ClientCall> {
    if request.prompt.is_empty() {
        return Err(Error::invalid_params("prompt: must not be empty"));
    }
    let key = request
        .unknown
        .remove("idempotencyKey")
        .map_or(Ok(None), |key| key.parse::<Option<Box<str>>>());
    match key {
        Ok(key) if key.as_ref().is_none_or(|key| (1..=255).contains(&key.chars().count())) => {
            Ok(ClientCall::Prompt(request, key))
        }
        _ => Err(Error::invalid_params("idempotencyKey: must be a string of 1 to 255 characters")),
    }
}

/// The agent's code sees a load if the client wants the history, unless it serves only one of the two.
fn read_resume(opening: &mut Opening, agent: &AgentCapabilities) -> Result<()> {
    opening.replays =
        match opening.unknown.remove("replayFrom").map_or(Ok(None), |cursor| cursor.parse()) {
            Ok(None) => false,
            Ok(Some(v2::ReplayFrom::Start(_))) => true,
            _ => return Err(Error::invalid_params("replayFrom: only the type `start` is served")),
        };
    if agent.load_session && (opening.replays || agent.session_capabilities.resume.is_none()) {
        opening.kind = OpenKind::Load;
    }
    Ok(())
}

/// A method that version 1 lacks, or a custom one.
fn read_new_method(
    call: CustomCall,
    method: &mut Option<Method>,
    agent: &InitializeResponse,
) -> Result<ClientCall> {
    let params = Payload::new(call.params.as_str());
    Ok(match v2::Method::from_name(&call.method) {
        Some(v2::Method::AuthLogin | v2::Method::AuthLogout) if agent.auth_methods.is_empty() => {
            return Err(Error::method_not_found(&call.method));
        }
        Some(v2::Method::AuthLogin) => {
            *method = Some(Method::Authenticate);
            ClientCall::Authenticate(params.parse()?)
        }
        Some(v2::Method::AuthLogout) => {
            *method = Some(Method::Logout);
            ClientCall::Logout(params.parse()?)
        }
        Some(v2::Method::ToolCallCancel) => {
            let v2::CancelToolCallRequest { session_id, tool_call_id, .. } = params.parse()?;
            ClientCall::CancelPart(session_id, Part::Tool(tool_call_id))
        }
        Some(v2::Method::TerminalCancel) => {
            let v2::CancelTerminalRequest { session_id, terminal_id, .. } = params.parse()?;
            ClientCall::CancelPart(session_id, Part::Terminal(terminal_id))
        }
        _ => ClientCall::Custom(call),
    })
}
