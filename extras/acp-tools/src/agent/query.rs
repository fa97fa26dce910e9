//! The flags of the commands that only ask an agent about a folder.

use std::path::PathBuf;

use anyhow::Result;

use super::{Agent, Options, client};
use crate::ask::User;
use crate::supervisor::Progress;
use crate::target::Place;

#[derive(clap::Args)]
pub(crate) struct Query {
    #[command(flatten)]
    place: Place,
    /// Print the agent's answers as JSON, in the protocol's form
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    agent: Options,
}

impl Query {
    /// The agent, and the folder as that knows it.
    pub(crate) async fn connect(
        &self,
        user: &User,
        progress: &Progress,
    ) -> Result<(Agent, PathBuf)> {
        let folder = self.place.session_folder(self.agent.target.is_program())?;
        Ok((self.agent.connect(client(), self.place.cwd.as_deref(), user, progress).await?, folder))
    }
}
