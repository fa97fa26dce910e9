//! The files of a store: their names, and creating them for their user alone.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

/// The write-ahead log, where a commit stays until a checkpoint copies it into the main file.
pub(crate) fn wal(store: &Path) -> PathBuf {
    beside(store, "", "-wal")
}

/// The index of the log, which processes share.
pub(crate) fn shm(store: &Path) -> PathBuf {
    beside(store, "", "-shm")
}

pub(crate) fn owners(store: &Path) -> PathBuf {
    beside(store, ".", ".owners")
}

pub(crate) fn reserve(store: &Path) -> PathBuf {
    beside(store, ".", ".reserve")
}

fn beside(store: &Path, prefix: &str, suffix: &str) -> PathBuf {
    let name = store.file_name().unwrap_or_default();
    store.with_file_name(OsString::from_iter([OsStr::new(prefix), name, OsStr::new(suffix)]))
}

pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true);
    options
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
