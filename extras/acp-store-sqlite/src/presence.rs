//! Tells whether the process that owns a session is alive. The system drops a file lock when its
//! holder dies, however it dies, and unlike a process id a lock is never someone else's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::file::create_private_folder;

const TURNSTILE: &str = "opening";

#[derive(Debug)]
pub(crate) struct Presence {
    folder: PathBuf,
    pub(crate) name: String,
    _lock: File,
}

impl Presence {
    /// Also returns a lock that keeps other processes from opening the store at the same time.
    pub(crate) fn announce(store: &Path) -> io::Result<(Self, File)> {
        let name = OsString::from_iter([
            ".".as_ref(),
            store.file_name().unwrap_or_default(),
            ".owners".as_ref(),
        ]);
        let folder = store.with_file_name(name);
        create_private_folder(&folder)?;
        let turnstile = locked(&folder.join(TURNSTILE))?;
        for path in fs::read_dir(&folder)?.flatten().map(|entry| entry.path()) {
            if !path.ends_with(TURNSTILE) && !is_locked(&path) {
                fs::remove_file(path).ok();
            }
        }
        let name = format!("{:016x}", getrandom::u64().map_err(io::Error::other)?);
        Ok((Self { _lock: locked(&folder.join(&name))?, folder, name }, turnstile))
    }

    pub(crate) fn is_alive(&self, name: &str) -> bool {
        is_locked(&self.folder.join(name))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        fs::remove_file(self.folder.join(&self.name)).ok();
    }
}

fn locked(path: &Path) -> io::Result<File> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    file.lock().map(|()| file)
}

/// When in doubt, it is.
fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}
