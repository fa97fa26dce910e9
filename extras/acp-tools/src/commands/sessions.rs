//! `acp sessions`.

use std::process::ExitCode;

use anyhow::Result;

use crate::agent::{Query, sessions};
use crate::ask::User;
use crate::supervisor::supervise;
use crate::terminal::{Console, text};

pub(crate) async fn run(options: Query, console: &Console) -> Result<ExitCode> {
    let user = User::new(console, None);
    supervise(console, None, async |progress| {
        let (agent, folder) = options.connect(&user, progress).await?;
        let sessions = sessions::newest_first(&agent, &folder, &user).await?;
        if sessions.is_empty() {
            console.note(&format!("There is no session in {}.", folder.display()));
        }
        for session in sessions {
            if options.json {
                console.print_json(&serde_json::to_string(&session)?);
            } else {
                let (time, title) =
                    (session.updated_at.unwrap_or("-".into()), session.title.unwrap_or_default());
                console.print(&format!(
                    "{}  {time}  {}",
                    session.session_id,
                    text::abridged(&title)
                ));
            }
            console.flush().await?;
        }
        Ok(())
    })
    .await
}
