//! Notices that the store's files were removed or replaced. SQLite would go on writing to those
//! that it has open, which nobody will read again.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use crate::paths;

/// What became of the files, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Whereabouts {
    InPlace,
    Removed,
    /// Another process may be using what is there now.
    Replaced,
}

#[derive(Debug)]
pub(crate) struct Location {
    pub(crate) main: OpenFile,
    pub(crate) wal: OpenFile,
    shm: OpenFile,
}

impl Location {
    /// SQLite must have all three files open.
    pub(crate) fn of(store: &Path) -> io::Result<Self> {
        Ok(Self {
            main: OpenFile::at(store.to_owned())?,
            wal: OpenFile::at(paths::wal(store))?,
            shm: OpenFile::at(paths::shm(store))?,
        })
    }

    pub(crate) fn whereabouts(&self) -> io::Result<Whereabouts> {
        Ok(self.main.whereabouts()?.max(self.wal.whereabouts()?).max(self.shm.whereabouts()?))
    }
}

/// Is only ever looked at by its path: closing a handle of our own would drop SQLite's locks.
#[derive(Debug)]
pub(crate) struct OpenFile {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl OpenFile {
    fn at(path: PathBuf) -> io::Result<Self> {
        let file = fs::metadata(&path)?;
        Ok(Self { path, identity: identity(&file) })
    }

    pub(crate) fn metadata(&self) -> io::Result<Metadata> {
        fs::metadata(&self.path)
    }

    fn whereabouts(&self) -> io::Result<Whereabouts> {
        match self.metadata() {
            Ok(file) if identity(&file) == self.identity => Ok(Whereabouts::InPlace),
            Ok(_) => Ok(Whereabouts::Replaced),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Whereabouts::Removed),
            Err(error) => Err(error),
        }
    }
}

/// No other file gets these numbers while this one is open.
#[cfg(unix)]
fn identity(file: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((file.dev(), file.ino()))
}

/// Windows lets nobody remove or rename a file that SQLite has open.
#[cfg(not(unix))]
fn identity(_: &Metadata) -> Option<(u64, u64)> {
    None
}
