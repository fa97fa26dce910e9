//! Tells whether the process that owns a session is alive. The system drops a file lock when its
//! holder dies, however it dies, and unlike a process id a lock is never someone else's.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::paths;

const TURNSTILE: &str = "opening";

/// Keeps other processes from opening the store at the same time.
#[derive(Debug)]
pub(crate) struct Turnstile {
    folder: PathBuf,
    _lock: File,
}

impl Turnstile {
    pub(crate) fn enter(store: &Path) -> io::Result<Self> {
        let folder = paths::owners(store);
        paths::create_private_folder(&folder)?;
        Ok(Self { _lock: locked(&folder.join(TURNSTILE))?, folder })
    }

    /// Removes the locks of dead processes, and counts those that have the store open.
    pub(crate) fn count_living(&self) -> io::Result<usize> {
        let locks = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let (living, dead): (Vec<_>, _) =
            locks.filter(|path| !path.ends_with(TURNSTILE)).partition(|path| is_locked(path));
        for path in dead {
            fs::remove_file(path).ok();
        }
        Ok(living.len())
    }
}

#[derive(Debug)]
pub(crate) struct Presence {
    folder: PathBuf,
    pub(crate) name: String,
    _lock: File,
}

impl Presence {
    pub(crate) fn announce(Turnstile { folder, .. }: &Turnstile) -> io::Result<Self> {
        let name = format!("{:016x}", getrandom::u64().map_err(io::Error::other)?);
        Ok(Self { _lock: locked(&folder.join(&name))?, folder: folder.clone(), name })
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
    let file = paths::private_file().open(path)?;
    file.lock().map(|()| file)
}

/// When in doubt, it is.
fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}
