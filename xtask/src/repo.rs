//! Reading, writing and checking files of the repository.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Whether generated files are written or only compared.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Mode {
    /// Fail if the committed files are stale, and change nothing.
    #[arg(long)]
    check: bool,
}

pub(crate) fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(relative)
}

pub(crate) fn read(relative: &str) -> Result<String> {
    fs::read_to_string(path(relative)).with_context(|| format!("cannot read {relative}"))
}

impl Mode {
    /// Makes `relative` hold `text`.
    pub(crate) fn file(self, relative: &str, text: &str) -> Result<()> {
        if read(relative).is_ok_and(|current| current == text) {
            return Ok(());
        }
        ensure!(!self.check, "{relative} is stale: run this command without --check");
        fs::write(path(relative), text).with_context(|| format!("cannot write {relative}"))
    }

    /// Makes the folder `relative` hold `files` and nothing else.
    pub(crate) fn folder(self, relative: &str, files: &BTreeMap<String, String>) -> Result<()> {
        if !self.check {
            fs::create_dir_all(path(relative))?;
        }
        for (name, text) in files {
            self.file(&format!("{relative}/{name}"), text)?;
        }
        for entry in fs::read_dir(path(relative))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !files.contains_key(&name) {
                ensure!(!self.check, "{relative}/{name} is no longer generated");
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}
