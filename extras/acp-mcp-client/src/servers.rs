use std::fmt;

use acp_core::agent::{Tool, Turn};
use acp_core::types::{ContentBlock, Json};
use acp_core::{Error, Result};
use futures_util::future::{join_all, try_join_all};
use serde_json::{Map, Value};

use crate::server::Server;

/// The MCP servers of one open session. Dropping them kills their processes.
pub struct McpServers(pub(crate) Vec<Server>);

/// A tool that a server offers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct McpTool {
    /// The server's name.
    pub server: String,
    /// The tool's name, which is unique only within its server.
    pub name: String,
    /// What it does, for a model to read.
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    pub input_schema: Json,
}

/// What a tool returned.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct McpOutput {
    /// The result, for a model or a person.
    pub content: Vec<ContentBlock>,
    /// The result as data, if the tool gave it so.
    pub structured: Option<Json>,
}

impl McpOutput {
    /// The text blocks, one after the other on lines of their own.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(ContentBlock::as_text).collect::<Vec<_>>().join("\n")
    }
}

impl McpServers {
    /// The tools that all servers offer now.
    pub async fn tools(&self) -> Result<Vec<McpTool>> {
        let lists = try_join_all(self.0.iter().map(Server::tools)).await?;
        let tools = self
            .0
            .iter()
            .zip(lists)
            .flat_map(|(server, tools)| tools.into_iter().map(move |tool| (server, tool)));
        let described = tools.map(|(server, tool)| {
            Ok(McpTool {
                server: server.label.name.clone(),
                input_schema: Json::new(&*tool.input_schema)?,
                name: tool.name.into(),
                description: tool.description.map(Into::into),
            })
        });
        described.collect()
    }

    /// Calls a tool, as a tool call of `turn` with an approval of its own. `None` means that it was
    /// denied.
    ///
    /// An `always` answer covers this tool of this server. A tool that reports an error fails with its
    /// words. If the turn is cancelled, the server is told so before the turn is answered.
    pub async fn call(
        &self,
        turn: &Turn,
        server: &str,
        tool: &str,
        arguments: &Json,
    ) -> Result<Option<McpOutput>> {
        // Quoted, so that no other server and tool spell the same scope.
        let name = format!("the tool {tool:?} of {server:?}");
        let call = Tool::new(format!("Call {name}"), arguments).scope(name);
        let output = turn.run_tool(call, |shown| async move {
            let found = self.0.iter().find(|it| it.label.name == server);
            let found = found.ok_or_else(|| {
                Error::invalid_params(format!("there is no MCP server called {server:?}"))
            })?;
            let result = found.call(turn, tool, as_object(arguments)?).await?;
            // The two protocols write content blocks alike.
            let content = Json::new(&result.content)?.parse()?;
            let output = McpOutput {
                content,
                structured: result.structured_content.as_ref().map(Json::new).transpose()?,
            };
            if result.is_error == Some(true) {
                return Err(found.label.error(output.text()));
            }
            shown
                .update(|update| {
                    update.with_content(output.content.iter().cloned().map(Into::into))
                })
                .await?;
            Ok(output)
        });
        output.await
    }

    /// Closes the transports, and waits until the processes have ended.
    pub async fn close(self) {
        join_all(self.0.into_iter().map(Server::close)).await;
    }
}

/// The MCP library takes numbers of 64 bits. Rounding a longer one would change what was approved.
fn as_object(arguments: &Json) -> Result<Map<String, Value>> {
    fn is_exact(value: &Value) -> bool {
        match value {
            Value::Number(number) => {
                !number.is_f64() || number.as_f64().is_some_and(|it| it.abs() < i64::MAX as f64)
            }
            Value::Array(items) => items.iter().all(is_exact),
            Value::Object(members) => members.values().all(is_exact),
            _ => true,
        }
    }
    match arguments.parse() {
        Ok(Value::Object(members)) if members.values().all(is_exact) => Ok(members),
        _ => Err(Error::invalid_params(
            "a tool's arguments must be a JSON object, with no number beyond 64 bits",
        )),
    }
}

impl fmt::Debug for McpServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|server| &server.label.name)).finish()
    }
}
