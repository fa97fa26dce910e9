//! `acp replay`.

use std::path::PathBuf;
use std::process::ExitCode;

use acp_core::{Limits, TokioRuntime};
use acp_testkit::recording::Recording;
use anyhow::Result;

use crate::inputs;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A file that `acp record` has written
    file: PathBuf,
}

pub(crate) async fn run(options: Options) -> Result<ExitCode> {
    let recording: Recording = inputs::parse_file(&options.file, |text| Ok(text.parse()?))?;
    recording
        .play_agent(acp_transport_stdio::transport(&Limits::default())?, &TokioRuntime::current())
        .await?;
    Ok(ExitCode::SUCCESS)
}
