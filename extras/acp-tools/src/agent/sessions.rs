//! A folder's earlier sessions.

use std::cmp::Reverse;
use std::path::Path;

use acp_core::types::SessionInfo;
use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::Agent;
use crate::ask::User;

/// Those without a time come last, in the agent's order.
pub(crate) async fn newest_first(
    agent: &Agent,
    folder: &Path,
    user: &User,
) -> Result<Vec<SessionInfo>> {
    let listing = agent.connection.list_sessions(Some(folder.into())).try_collect::<Vec<_>>();
    let mut sessions = user
        .waiting_for("the list of sessions", listing)
        .await
        .context("cannot list the sessions")?;
    // An agent that ignores the filter must not make `--continue` pick another project's session.
    let elsewhere =
        |cwd: &Path| folder.is_dir() && cwd.canonicalize().ok() != folder.canonicalize().ok();
    sessions.retain(|session| !elsewhere(&session.cwd));
    sessions.sort_by_cached_key(|session| Reverse(session.updated_at.as_deref().and_then(instant)));
    Ok(sessions)
}

/// ISO 8601 allows any offset, and none.
fn instant(time: &str) -> Option<Timestamp> {
    time.parse().ok().or_else(|| Offset::UTC.to_timestamp(time.parse::<DateTime>().ok()?).ok())
}
