use std::time::Duration;

use acp_core::Runtime;
use acp_core::agent::{AgentServer, Login, Tool, Turn};
use acp_core::store::MemoryStore;
use acp_types::*;

/// The prompt on which the [`reference_agent`] works for an hour.
pub const REFERENCE_SLOW_PROMPT: &str = "Take your time.";

/// A plain agent that uses enough of the protocol for every scenario. It asks to run one tool in each
/// turn, and then says `Done`.
pub fn reference_agent(runtime: impl Runtime + Clone) -> AgentServer {
    let prompt = move |turn: Turn| {
        let runtime = runtime.clone();
        async move {
            if turn.texts().any(|text| text == REFERENCE_SLOW_PROMPT) {
                runtime.sleep(Duration::from_secs(3600)).await;
            }
            turn.run_tool(Tool::new("Read notes", &["notes"]).location("notes"), async |_| Ok(()))
                .await?;
            turn.session().client().notify_raw("_reference/progress", &Json::default()).await?;
            turn.say("Done").await?;
            Ok(StopReason::EndTurn)
        }
    };
    let login = Login::new([AuthMethodAgent::new("token", "Token")], async |_, _| Ok(()))
        .remembered(async |_| Ok(true));
    let modes = SessionModeState::new(
        "ask",
        [SessionMode::new("ask", "Ask"), SessionMode::new("code", "Code")],
    );
    AgentServer::new("reference", "1", prompt).store(MemoryStore::new()).login(login).modes(modes)
}
