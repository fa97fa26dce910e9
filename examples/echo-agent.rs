//! The smallest useful agent: it says each prompt back.

use acp_core::agent::{AgentServer, Turn};
use acp_core::types::{ContentBlock, StopReason};

async fn prompt(turn: Turn) -> acp_core::Result<StopReason> {
    for block in turn.prompt() {
        match block {
            ContentBlock::Text(text) => turn.say(&text.text).await?,
            ContentBlock::ResourceLink(link) => turn.say(&link.uri).await?,
            _ => {}
        }
    }
    Ok(StopReason::EndTurn)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    acp_transport_stdio::serve(AgentServer::new("echo-agent", "0.1.0", prompt)).await
}
