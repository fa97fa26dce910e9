//! The rules on what a message may hold. The sender and the receiver apply the same ones.

use acp_types::*;

use super::marks;
use super::settings::check_unique;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::files::Roots;
use crate::paths::check_absolute;

fn unadvertised(place: impl std::fmt::Display, what: &str) -> Error {
    Error::invalid_params(format!("{place}: the agent does not accept {}", quoted(what)))
        .with_kind(ErrorKind::Unsupported)
}

/// Text and links are always taken, and other content only if the agent has advertised it (CONTENT-2).
pub(crate) fn check_prompt(prompt: &[ContentBlock], accepted: &PromptCapabilities) -> Result<()> {
    for (index, block) in prompt.iter().enumerate() {
        let is_accepted = match block {
            ContentBlock::Text(_) | ContentBlock::ResourceLink(_) => true,
            ContentBlock::Image(_) => accepted.image,
            ContentBlock::Audio(_) => accepted.audio,
            ContentBlock::Resource(_) => accepted.embedded_context,
            _ => false,
        };
        if !is_accepted {
            return Err(unadvertised(format_args!("prompt[{index}]"), block.tag()));
        }
        check_block(block)?;
    }
    Ok(())
}

/// The folders of a request to open a session.
pub(crate) fn check_roots(roots: &Roots, agent: &AgentCapabilities) -> Result<()> {
    roots.check()?;
    if !roots.additional.is_empty() && agent.session_capabilities.additional_directories.is_none() {
        return Err(unadvertised("session", "additionalDirectories"));
    }
    Ok(())
}

/// A system prompt that cannot be applied as it stands must fail the request, since a session without
/// its instructions would look no different to the client.
pub(crate) fn check_system_prompt(prompt: &SystemPrompt, agent: &AgentCapabilities) -> Result<()> {
    let Some(accepted) = &agent.session_capabilities.system_prompt else {
        return Err(unadvertised("session", "systemPrompt"));
    };
    let is_accepted = match prompt.mode {
        SystemPromptMode::Append => true,
        SystemPromptMode::Override => {
            accepted.mode.as_ref().is_some_and(|it| it.override_.is_some())
        }
        _ => false,
    };
    if !is_accepted {
        return Err(unadvertised("systemPrompt.mode", prompt.mode.as_str()));
    }
    match prompt.content.iter().find(|block| block.as_text().is_none()) {
        Some(block) => Err(unadvertised("systemPrompt.content", block.tag())),
        None if prompt.content.is_empty() => {
            Err(Error::invalid_params("systemPrompt.content: must not be empty"))
        }
        None => Ok(()),
    }
}

/// A title as it is stored: one line, of a length that a list can show.
pub(crate) fn clean_title(title: &str) -> Result<String> {
    const MOST_BYTES: usize = 1 << 10;
    let title = title.trim();
    let title = title[..title.floor_char_boundary(MOST_BYTES)].replace(char::is_control, " ");
    match title.trim() {
        "" => Err(Error::invalid_params("title: must not be empty")),
        title => Ok(title.to_owned()),
    }
}

/// Whether the agent has advertised the transport that `server` needs.
pub(crate) fn check_mcp_transport(server: &McpServer, agent: &AgentCapabilities) -> Result<()> {
    match server {
        McpServer::Stdio(_)
            if !marks::has(agent.mcp_capabilities.meta.as_ref(), marks::LACKS_STDIO) =>
        {
            Ok(())
        }
        McpServer::Http(_) if agent.mcp_capabilities.http => Ok(()),
        McpServer::Sse(_) if agent.mcp_capabilities.sse => Ok(()),
        McpServer::Acp(_) if agent.mcp_capabilities.acp => Ok(()),
        _ => Err(unadvertised_transport(server)),
    }
}

pub(crate) fn unadvertised_transport(server: &McpServer) -> Error {
    unadvertised(describe_mcp_server(server), server.tag())
}

/// The words for `server` in a message.
pub(crate) fn describe_mcp_server(server: &McpServer) -> String {
    let name = match server {
        McpServer::Stdio(stdio) => Some(stdio.name.clone()),
        McpServer::Http(http) => Some(http.name.clone()),
        McpServer::Sse(sse) => Some(sse.name.clone()),
        McpServer::Acp(acp) => Some(acp.name.clone()),
        McpServer::Unknown(other) => other.members().get("name").and_then(|it| it.parse().ok()),
        _ => None,
    };
    format!("the MCP server {}", quoted(name.as_deref().unwrap_or(server.tag())))
}

pub(crate) fn check_update(update: &SessionUpdate) -> Result<()> {
    match update {
        SessionUpdate::UserMessageChunk(chunk)
        | SessionUpdate::AgentMessageChunk(chunk)
        | SessionUpdate::AgentThoughtChunk(chunk) => check_block(&chunk.content),
        SessionUpdate::ToolCall(call) => check_tool(&call.content, &call.locations),
        SessionUpdate::ToolCallUpdate(call) => check_tool_update(call),
        SessionUpdate::UsageUpdate(usage)
            if usage.cost.as_ref().is_some_and(|cost| !cost.amount.is_finite()) =>
        {
            Err(Error::invalid_params("cost.amount: must be a finite number"))
        }
        SessionUpdate::Notice(notice) if notice.title.is_empty() => {
            Err(Error::invalid_params("title: must not be empty"))
        }
        SessionUpdate::CompactionSummaryChunk(CompactionSummaryChunk { content, .. })
        | SessionUpdate::SessionMessageChunk(SessionMessageChunk { content, .. }) => {
            check_block(content)
        }
        SessionUpdate::CompactionUpdate(CompactionUpdate {
            summary: Patch::Set(blocks), ..
        })
        | SessionUpdate::SessionMessage(SessionMessage { content: Patch::Set(blocks), .. }) => {
            blocks.iter().try_for_each(check_block)
        }
        SessionUpdate::PlanUpdate(PlanUpdate {
            plan: PlanUpdateContent::Markdown(plan), ..
        }) => plan.path.iter().try_for_each(|path| check_absolute("plan.path", path)),
        SessionUpdate::SubagentUpdate(subagent) => check_subagent(subagent),
        _ => Ok(()),
    }
}

fn check_subagent(subagent: &SubagentUpdate) -> Result<()> {
    if let Patch::Set(cwd) = &subagent.cwd {
        check_absolute("cwd", cwd)?;
    }
    match &subagent.additional_directories {
        Patch::Set(roots) => {
            roots.iter().try_for_each(|it| check_absolute("additionalDirectories", it))
        }
        _ => Ok(()),
    }
}

pub(crate) fn terminal_of(item: &ToolCallContent) -> Option<&TerminalId> {
    match item {
        ToolCallContent::Terminal(terminal) => Some(&terminal.terminal_id),
        _ => None,
    }
}

/// A rejection under an id that also allows would approve (PERM-2).
pub(crate) fn check_question(request: &RequestPermissionRequest) -> Result<()> {
    check_unique("option", request.options.iter().map(|option| option.option_id.as_str()))?;
    check_tool_update(&request.tool_call)
}

fn check_tool_update(call: &ToolCallUpdate) -> Result<()> {
    let (content, locations) = (call.content.as_deref(), call.locations.as_deref());
    check_tool(content.unwrap_or_default(), locations.unwrap_or_default())
}

fn check_tool(content: &[ToolCallContent], locations: &[ToolCallLocation]) -> Result<()> {
    for item in content {
        match item {
            ToolCallContent::Content(content) => check_block(&content.content)?,
            ToolCallContent::Diff(diff) => check_absolute("diff.path", &diff.path)?,
            _ => {}
        }
    }
    locations.iter().try_for_each(|location| check_absolute("locations.path", &location.path))
}

/// CONTENT-5. Either alphabet and line breaks pass; raw bytes and `data:` URLs do not.
fn check_block(block: &ContentBlock) -> Result<()> {
    let data = match block {
        ContentBlock::Image(image) => &image.data,
        ContentBlock::Audio(audio) => &audio.data,
        ContentBlock::Resource(embedded) => match &embedded.resource {
            EmbeddedResourceResource::BlobResourceContents(contents) => &contents.blob,
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    let fits = |byte: u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'+' | b'/' | b'-' | b'_' | b'=' | b'\r' | b'\n')
    };
    if data.bytes().all(fits) {
        return Ok(());
    }
    Err(Error::invalid_params(format!("{}: the data must be base64", block.tag())))
}
