//! Adds a file's text to each prompt, as it is at that moment:
//! `cargo run --example prompt-context -- FILE PROGRAM ARGS…`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use acp_core::proxy::{Layer, Proxy};
use acp_core::types::{ContentBlock, PromptRequest, v2};
use acp_core::{Error, Result};
use acp_transport_stdio::{Program, relay};

/// An error here is the prompt's answer, and the agent never gets that prompt.
async fn notes(file: &Path) -> Result<ContentBlock> {
    Ok(format!("Notes on this project:\n{}", tokio::fs::read_to_string(file).await?).into())
}

fn add_notes(file: Arc<Path>) -> Layer {
    let same_file = file.clone();
    Layer::new()
        .on_request(move |mut request: PromptRequest, next| {
            let file = file.clone();
            async move {
                request.prompt.push(notes(&file).await?);
                next.run(request).await
            }
        })
        // Without this one, the proxy would hold its peers to version 1.
        .on_request(move |mut request: v2::PromptRequest, next| {
            let file = same_file.clone();
            async move {
                request.prompt.push(notes(&file).await?);
                next.run(request).await
            }
        })
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut words = std::env::args_os().skip(1);
    let (file, name) =
        words.next().zip(words.next()).ok_or_else(|| Error::other("usage: FILE PROGRAM ARGS…"))?;
    let proxy = Proxy::new().layer(add_notes(PathBuf::from(file).into()));
    relay(&proxy, Program::new(name).args(words)).await
}
