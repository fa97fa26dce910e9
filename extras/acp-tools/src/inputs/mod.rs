//! The user's own files.

pub(crate) mod attachments;
pub(crate) mod mcp_config;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use acp_core::Limits;
use anyhow::{Context, Result, ensure};

/// Reads what must fit in a frame.
fn read_bytes(source: impl Read) -> Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), Limits::default().frame_bytes);
    source.take(most as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= most, "it has more than {most} bytes");
    Ok(bytes)
}

/// UTF-8, or whatever a byte order mark says.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!has_errors, "it is not UTF-8");
    Ok(text.into())
}

pub(crate) fn read_text(source: impl Read) -> Result<String> {
    decode(&read_bytes(source)?)
}

/// Parses the text of `file`, which may have any length.
pub(crate) fn parse_file<T>(file: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let parsed = || parse(&decode(&std::fs::read(file)?)?);
    parsed().with_context(|| format!("cannot read {}", file.display()))
}

fn read_file(file: &Path) -> Result<Vec<u8>> {
    read_bytes(File::open(file)?)
}
