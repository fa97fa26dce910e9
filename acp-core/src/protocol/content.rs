//! The rules on what a message may hold. The sender and the receiver apply the same ones.

use acp_types::{
    AgentCapabilities, ContentBlock, EmbeddedResourceResource, McpServer, PromptCapabilities,
    SessionUpdate, ToolCallContent, ToolCallLocation,
};

use crate::error::quoted;
use crate::error::{Error, ErrorKind, Result};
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

/// Whether the agent has advertised the transport that `server` needs.
pub(crate) fn check_mcp_transport(server: &McpServer, agent: &AgentCapabilities) -> Result<()> {
    match server {
        McpServer::Stdio(_) => Ok(()),
        McpServer::Http(_) if agent.mcp_capabilities.http => Ok(()),
        McpServer::Sse(_) if agent.mcp_capabilities.sse => Ok(()),
        _ => Err(unadvertised(describe_mcp_server(server), server.tag())),
    }
}

/// The words for `server` in a message.
pub(crate) fn describe_mcp_server(server: &McpServer) -> String {
    let name = match server {
        McpServer::Stdio(stdio) => Some(stdio.name.clone()),
        McpServer::Http(http) => Some(http.name.clone()),
        McpServer::Sse(sse) => Some(sse.name.clone()),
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
        SessionUpdate::ToolCallUpdate(call) => check_tool(
            call.content.as_deref().unwrap_or_default(),
            call.locations.as_deref().unwrap_or_default(),
        ),
        SessionUpdate::UsageUpdate(usage)
            if usage.cost.as_ref().is_some_and(|cost| !cost.amount.is_finite()) =>
        {
            Err(Error::invalid_params("cost.amount: must be a finite number"))
        }
        _ => Ok(()),
    }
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
