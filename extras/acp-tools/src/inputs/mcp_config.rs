//! MCP servers from the JSON file that editors and agents share.

use std::collections::BTreeMap;
use std::path::Path;

use acp_core::types::*;
use acp_transport_stdio::Program;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `mcpServers`")]
struct File {
    /// VS Code has the other name.
    #[serde(alias = "servers")]
    mcp_servers: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Entry {
    #[serde(rename = "type", alias = "transport")]
    transport: Option<String>,
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
    disabled: bool,
    cwd: Option<Value>,
    env_file: Option<Value>,
}

/// For an agent on this machine, commands are looked up from `folder`, since the protocol wants their
/// whole paths. For any other, they must be whole already.
pub(crate) fn servers(file: &Path, folder: Option<&Path>) -> Result<Vec<McpServer>> {
    super::parse_file(file, |text| parse(text, folder, |name| std::env::var(name).ok()))
}

fn parse(
    text: &str,
    folder: Option<&Path>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Vec<McpServer>> {
    let mut servers = Vec::new();
    // Editors allow comments and trailing commas in it.
    let file = File::deserialize(json5::from_str::<Value>(text)?).map_err(without_value)?;
    for (name, entry) in file.mcp_servers {
        let server = Entry::deserialize(entry)
            .map_err(without_value)
            .and_then(|entry| entry.into_server(&name, folder, &variable));
        servers.extend(server.with_context(|| format!("the server {name:?}"))?);
    }
    Ok(servers)
}

/// serde quotes a value of the wrong type, which may be a secret.
fn without_value(error: serde_json::Error) -> anyhow::Error {
    match error.to_string().rsplit_once(", expected ") {
        Some((_, expected)) => anyhow::anyhow!("it has a value in place of {expected}"),
        None => error.into(),
    }
}

impl Entry {
    fn into_server(
        self,
        name: &str,
        folder: Option<&Path>,
        variable: &impl Fn(&str) -> Option<String>,
    ) -> Result<Option<McpServer>> {
        if self.disabled {
            return Ok(None);
        }
        ensure!(
            self.cwd.is_none() && self.env_file.is_none(),
            "the protocol cannot pass on `cwd` or `envFile`"
        );
        let text = |value: Value| match value {
            Value::String(text) => expand(&text, variable),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => bail!("an argument, a variable or a header is no text"),
        };
        let pairs = |map: Option<BTreeMap<String, Value>>| {
            map.into_iter()
                .flatten()
                .map(|(name, value)| Ok((name, text(value)?)))
                .collect::<Result<Vec<_>>>()
        };
        let headers =
            pairs(self.headers)?.into_iter().map(|(name, value)| HttpHeader::new(name, value));
        Ok(Some(match (self.transport.as_deref(), self.command, self.url) {
            (None | Some("stdio"), Some(command), None) => {
                let (command, env) = (expand(&command, variable)?, pairs(self.env)?);
                let program = env
                    .iter()
                    .fold(Program::new(&command), |it, (name, value)| it.env(name, value));
                let command =
                    folder.map_or(Ok(command.into()), |folder| program.cwd(folder).find())?;
                let args = self.args.into_iter().flatten().map(text).collect::<Result<Vec<_>>>()?;
                let env = env.into_iter().map(|(name, value)| EnvVariable::new(name, value));
                McpServerStdio::new(name, command, args, env).into()
            }
            (Some("sse"), None, Some(url)) => {
                McpServerSse::new(name, expand(&url, variable)?, headers).into()
            }
            (None | Some("http" | "streamable-http" | "streamableHttp"), None, Some(url)) => {
                McpServerHttp::new(name, expand(&url, variable)?, headers).into()
            }
            _ => bail!("it needs either a `command`, or a `url` with the `type` http or sse"),
        }))
    }
}

/// Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. A bare `$` may be part of a password.
fn expand(text: &str, variable: &impl Fn(&str) -> Option<String>) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (reference, after))) =
        rest.split_once("${").and_then(|(before, more)| Some((before, more.split_once('}')?)))
    {
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, it)| (name, Some(it)));
        let value = variable(name)
            .filter(|it| !it.is_empty() || default.is_none())
            .or(default.map(String::from));
        expanded
            .extend([before, &value.with_context(|| format!("the variable {name:?} is not set"))?]);
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(all(test, unix))]
mod tests {
    use serde_json::json;

    use super::*;

    fn one(entry: Value) -> Result<Value> {
        let text = format!("// Mine\n{{ \"mcpServers\": {{ \"m\": {entry}, }} }}");
        let servers = parse(&text, Some("/".as_ref()), |name| (name == "KEY").then(|| "k".into()))?;
        Ok(json!(servers.first()))
    }

    #[test]
    fn entries_as_people_write_them_become_the_protocols() {
        let env = json!({ "A": "${KEY}$x${env:KEY}${NONE:-d}", "B": true });
        let stdio = one(json!({ "command": "bin/sh", "args": ["-p", 80], "env": env })).unwrap();
        let env = json!([{ "name": "A", "value": "k$xkd" }, { "name": "B", "value": "true" }]);
        assert_eq!(
            stdio,
            json!({ "name": "m", "command": "/bin/sh", "args": ["-p", "80"], "env": env })
        );
        assert_eq!(
            one(json!({ "httpUrl": "https://host/${KEY}" })).unwrap()["url"],
            "https://host/k"
        );
        assert_eq!(one(json!({ "type": "sse", "url": "https://host" })).unwrap()["type"], "sse");
        assert_eq!(one(json!({ "command": "absent", "disabled": true })).unwrap(), Value::Null);
    }

    #[test]
    fn what_cannot_be_passed_on_is_named() {
        for (entry, cause) in [
            (json!({ "command": "no-such-program" }), "was not found"),
            (json!({ "command": "sh", "args": "--key hush" }), "in place of a sequence"),
            (json!({ "command": "sh", "env": { "A": "${NONE}" } }), r#""NONE" is not set"#),
            (json!({ "command": "sh", "cwd": "/tmp" }), "`cwd`"),
            (json!({ "type": "ws", "url": "wss://host" }), "http or sse"),
        ] {
            let error = format!("{:#}", one(entry).unwrap_err());
            assert!(error.starts_with(r#"the server "m""#) && error.contains(cause), "{error}");
            assert!(!error.contains("hush"));
        }
    }
}
