use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use acp_types::{McpServer, McpServerStdio};
use http::Uri;

use crate::error::{Error, Result};
use crate::files::Roots;
use crate::protocol::content::describe_mcp_server;
use crate::runtime::Runtime;

/// What a client on a network may reach on the agent's machine. By default, nothing.
///
/// A client chooses its session's `cwd` and MCP servers. From a remote one those would be any folder
/// of the server, any program on it and any address behind its firewall.
#[derive(Clone, Debug, Default)]
pub struct RemoteAccess {
    roots: Vec<PathBuf>,
    commands: Vec<Vec<String>>,
    variables: Vec<String>,
    hosts: Vec<String>,
    runs_commands: bool,
}

impl RemoteAccess {
    /// No access.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the [local files](super::AgentServer::local_files) under the absolute path `folder` be
    /// read and written.
    #[must_use]
    pub fn allow_root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.roots.push(folder.into());
        self
    }

    /// Lets a remote client's turns start [local terminals](super::AgentServer::local_terminals), in the
    /// [allowed folders](Self::allow_root). That is where a command starts: it can reach all that this process can.
    #[cfg(feature = "v2")]
    #[must_use]
    pub fn allow_terminals(mut self) -> Self {
        self.runs_commands = true;
        self
    }

    /// Lets a client name this MCP server: a program, then exactly its arguments. A program alone
    /// would allow too much, since most can be told by an argument to run another.
    #[must_use]
    pub fn allow_mcp_command(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.commands.push(words.into_iter().map(Into::into).collect());
        self
    }

    /// Lets a client set this environment variable for an allowed MCP command.
    #[must_use]
    pub fn allow_mcp_variable(mut self, name: impl Into<String>) -> Self {
        self.variables.push(name.into());
        self
    }

    /// Lets a client name MCP servers at `host`, written as in a URL, with its port if it has one.
    #[must_use]
    pub fn allow_mcp_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    pub(crate) fn check_terminals(&self) -> Result<()> {
        if self.runs_commands {
            Ok(())
        } else {
            Err(refusal("this machine's programs", "allow_terminals"))
        }
    }

    pub(crate) fn check_server(&self, server: &McpServer) -> Result<()> {
        let missing = match server {
            McpServer::Stdio(stdio) => self.missing_for(stdio),
            McpServer::Http(http) if self.allows_url(&http.url) => None,
            McpServer::Sse(sse) if self.allows_url(&sse.url) => None,
            // It runs in the client, and reaches nothing here.
            McpServer::Acp(_) => None,
            _ => Some("allow_mcp_host"),
        };
        missing.map_or(Ok(()), |option| Err(refusal(&describe_mcp_server(server), option)))
    }

    fn missing_for(&self, server: &McpServerStdio) -> Option<&'static str> {
        let words = || {
            std::iter::once(server.command.as_os_str()).chain(server.args.iter().map(OsStr::new))
        };
        if !self.commands.iter().any(|allowed| allowed.iter().map(OsStr::new).eq(words())) {
            return Some("allow_mcp_command");
        }
        server
            .env
            .iter()
            .any(|variable| !self.variables.contains(&variable.name))
            .then_some("allow_mcp_variable")
    }

    /// The whole authority must match, so neither `allowed@elsewhere` nor another port does.
    fn allows_url(&self, url: &str) -> bool {
        let url = url
            .parse::<Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        url.as_ref()
            .and_then(Uri::authority)
            .is_some_and(|it| self.hosts.iter().any(|host| it == host))
    }

    /// The allowed folder that `path` lies in, by its text.
    pub(crate) fn root_of(&self, path: &Path) -> Option<&Path> {
        let is_plain = !path.components().any(|part| part == Component::ParentDir);
        self.roots.iter().map(PathBuf::as_path).find(|root| is_plain && path.starts_with(root))
    }

    /// Checks that `path` lies within the session's roots, also once its links are followed.
    ///
    /// Returns the roots to which a backend must confine it. They are the allowed ones, because the
    /// client's own could be links to anywhere.
    pub(crate) async fn confine(
        &self,
        session: &Roots,
        path: &Path,
        runtime: &dyn Runtime,
    ) -> Result<Roots> {
        let outside = || Error::invalid_params("path: outside the session's folders");
        if !self.roots.iter().any(|root| path.starts_with(root)) {
            return Err(refusal("this machine's files", "allow_root"));
        }
        let is_named_within = session.iter().any(|root| path.starts_with(root));
        let allowed = self.root_of(path).filter(|_| is_named_within).ok_or_else(outside)?;
        let real = runtime.real_path(path).await.ok_or_else(outside)?;
        // Any other root could name a share on the network, which must not even be looked at.
        let is_near = |root: &&Path| allowed.starts_with(root) || self.root_of(root).is_some();
        for root in session.iter().filter(is_near) {
            if runtime.real_path(root).await.is_some_and(|root| real.starts_with(root)) {
                return Ok(Roots::new(allowed, []));
            }
        }
        Err(outside())
    }
}

fn refusal(what: &str, option: &str) -> Error {
    Error::invalid_params(format!(
        "a remote client may not use {what} without `RemoteAccess::{option}`"
    ))
}

#[cfg(test)]
mod tests {
    use acp_types::{EnvVariable, McpServerHttp};

    use super::*;

    #[test]
    fn only_the_exact_command_with_listed_variables_is_allowed() {
        let access = RemoteAccess::new()
            .allow_mcp_command(["/bin/npx", "files"])
            .allow_mcp_variable("TOKEN");
        let check = |argument: &str, variable: &str| {
            let server = McpServerStdio::new(
                "s",
                "/bin/npx",
                [argument.into()],
                [EnvVariable::new(variable, "")],
            );
            access.check_server(&server.into()).map_err(|error| error.to_string())
        };
        assert_eq!(check("files", "TOKEN"), Ok(()));
        assert!(check("other", "TOKEN").unwrap_err().contains("allow_mcp_command"));
        assert!(check("files", "LD_PRELOAD").unwrap_err().contains("allow_mcp_variable"));
    }

    #[test]
    fn a_host_must_match_whole() {
        let access = RemoteAccess::new().allow_mcp_host("mcp.example");
        let allows =
            |url: &str| access.check_server(&McpServerHttp::new("s", url, []).into()).is_ok();
        assert!(allows("https://MCP.example/v1?a"));
        for url in [
            "https://mcp.example.org/",
            "https://mcp.example@b.example/",
            "https://mcp.example:81/",
            "https://mcp.example\\@b.example/",
            "ftp://mcp.example/",
            "mcp.example",
        ] {
            assert!(!allows(url), "{url}");
        }
    }
}
