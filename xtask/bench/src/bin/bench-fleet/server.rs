//! One server of the fleet.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use acp_core::Limits;
use acp_core::agent::{AgentServer, Tool, Turn};
use acp_core::types::StopReason;
use acp_store_postgres::PostgresStore;
use acp_transport_ws::{Admission, Key, Server};
use anyhow::Result;
use tokio::time::sleep;

use crate::{KEY, random};

pub(crate) async fn run(address: &str, folder: PathBuf) -> Result<()> {
    let store = PostgresStore::connect(&std::env::var("ACP_POSTGRES_URL")?).await?;
    let mut limits = Limits::default();
    (limits.keep_turns, limits.away) = (Duration::from_secs(30), Duration::from_secs(60));
    let agent = AgentServer::new("fleet", "1", move |turn| prompt(turn, folder.clone()));
    let server = Server::new(agent.store(store).limits(limits), Admission::key(Key::new(KEY)?));
    let listener = server.listen(address).await?;
    println!("{}", listener.url());
    listener.run().await;
    Ok(())
}

/// Says `<NAME`, runs a tool, and says `NAME>`.
async fn prompt(turn: Turn, folder: PathBuf) -> acp_core::Result<StopReason> {
    let name: String = turn.texts().collect();
    turn.say(format!("<{name} ")).await?;
    let tool = async |_| {
        // The system frees the lock when the tool is dropped, and when its process is killed.
        let lock = File::create(folder.join(turn.session().id().as_str()))?;
        if lock.try_lock().is_err() {
            File::create(folder.join(format!("overlap-{}", turn.session().id())))?;
        }
        sleep(Duration::from_millis(random(400))).await;
        Ok(())
    };
    turn.tool_call(Tool::new("Work", &name)).await?.run_unasked(tool).await?;
    turn.say(format!("{name}> ")).await?;
    Ok(StopReason::EndTurn)
}
