//! The MCP servers that a client names.

use crate::support::*;

/// Notes what it is told of each server, and opens a session only if it could use them all.
struct Demanding(World);

#[async_trait]
impl Agent for Demanding {
    type Session = ();

    async fn open(&self, setup: &Setup) -> Result<()> {
        for server in setup.each_mcp_server() {
            self.0.note(server.map_or_else(|error| error.to_string(), |it| it.tag().into()));
        }
        setup.mcp_servers().map(drop)
    }

    async fn prompt(&self, (): &mut (), _: &Turn) -> Result<types::StopReason> {
        Ok(EndTurn)
    }
}

#[test]
fn a_server_that_cannot_be_used_matters_only_to_an_agent_that_asks() {
    let setup = json!({ "cwd": "/project", "mcpServers": [
        { "name": "bare", "command": "npx", "env": { "KEY": "value" } },
        { "type": "sse", "name": "old", "url": "http://127.0.0.1:1/" },
        { "type": "pigeon", "name": "new" },
    ] });
    simulate(async |world| {
        let mut client = world.join(world.echo(), Peer::local()).await;
        assert!(client.call("session/new", setup.clone()).await["result"].is_object());

        let agent = AgentServer::new("agent", "1", Demanding(world.clone()));
        let refusal =
            world.join(agent, Peer::local()).await.call("session/new", setup.clone()).await;
        let old = r#"the MCP server "old": the agent does not accept "sse""#;
        let new = r#"the MCP server "new": the agent does not accept "pigeon""#;
        assert_eq!(world.notes(), ["stdio", old, new]);
        assert_eq!((code(&refusal), message(&refusal)), (&json!(-32602), old));
    });
}
