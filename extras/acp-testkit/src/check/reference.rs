use std::time::Duration;

use acp_core::agent::{AgentServer, Login, Tool, Turn};
use acp_core::store::MemoryStore;
use acp_core::{Result, Runtime};
use acp_types::*;

use super::TOOL_PROMPT;

/// The prompt on which the [`reference_agent`] works for an hour.
pub const REFERENCE_SLOW_PROMPT: &str = "Take your time.";

/// A plain agent that uses enough of the protocol for every scenario. It asks to run one tool in each
/// turn, and then says `Done`. On the default tool prompt it also uses each of the newer features.
pub fn reference_agent(runtime: impl Runtime + Clone) -> AgentServer {
    let prompt = move |turn: Turn| {
        let runtime = runtime.clone();
        async move {
            if turn.texts().any(|text| text == REFERENCE_SLOW_PROMPT) {
                runtime.sleep(Duration::from_secs(3600)).await;
            }
            turn.run_tool(Tool::new("Read notes", &["notes"]).location("notes"), async |_| Ok(()))
                .await?;
            if turn.texts().any(|text| text == TOOL_PROMPT) {
                use_newer_features(&turn).await?;
            }
            turn.session().client().notify_raw("_reference/progress", &Json::default()).await?;
            turn.say("Done").await?;
            Ok(StopReason::EndTurn)
        }
    };
    let login = Login::new([AuthMethodAgent::new("token", "Token")], async |_, _| Ok(()))
        .terminal(AuthMethodTerminal::new("terminal", "In a terminal"))
        .remembered(async |_| Ok(true))
        .status(async |_| Ok(AuthStatusResponse::new(AuthState::Authenticated)));
    let modes = SessionModeState::new(
        "ask",
        [SessionMode::new("ask", "Ask"), SessionMode::new("code", "Code")],
    );
    AgentServer::new("reference", "1", prompt)
        .store(MemoryStore::new())
        .login(login)
        .modes(modes)
        .config_option(SessionConfigOption::new("brief", "Brief", SessionConfigBoolean::new(true)))
        .system_prompts()
}

async fn use_newer_features(turn: &Turn) -> Result<()> {
    turn.update(Notice::new(NoticeSeverity::Info, "The notes are old")).await?;
    turn.update(CompactionUpdate::new("compaction", CompactionStatus::Completed)).await?;
    turn.update(PlanUpdate::new(PlanMarkdown::new("plan", "Read less."))).await?;
    turn.subagent("Skim the notes", async |child: Turn| child.say("Skimmed").await).await?;
    turn.form("Go on?", ElicitationSchema::new()).await.map(drop)
}
