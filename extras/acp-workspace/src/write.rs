//! Writes a file within a root, and changes nothing else about it (FS-1).

use std::io::{self, Write};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};

use crate::confine::regular;
use crate::overwrite::overwrite;

/// See [`overwrite`] for `spare`.
pub(crate) fn write(root: &Dir, path: &Path, bytes: &[u8], spare: usize) -> io::Result<()> {
    #[cfg(unix)]
    check_size_limit(bytes.len())?;
    let permissions = match root.symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return create(root, path, bytes),
        metadata => regular(metadata?)?.permissions(),
    };
    // The system would let root write to it.
    if permissions.readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    let mut file = root.open_with(path, OpenOptions::new().read(true).write(true))?.into_std();
    let permissions = file.metadata()?.permissions();
    let outcome = overwrite(&mut file, bytes, spare);
    // A write clears the set-user-ID and set-group-ID bits. Only the owner may set them again.
    if file.metadata().is_ok_and(|now| now.permissions() != permissions) {
        file.set_permissions(permissions).ok();
    }
    outcome
}

/// After an error, neither the file nor the folders that were made for it are left.
fn create(root: &Dir, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !root.exists(folder)).collect();
    let outcome = root.create_dir_all(folder).and_then(|()| {
        let mut file = root.open_with(path, OpenOptions::new().write(true).create_new(true))?;
        let written = file.write_all(bytes).and_then(|()| file.sync_data());
        drop(file);
        written.inspect_err(|_| drop(root.remove_file(path)))
    });
    if outcome.is_err() {
        missing.into_iter().for_each(|folder| drop(root.remove_dir(folder)));
    }
    outcome
}

/// A write past `ulimit -f` does not just fail: the system kills the process in the middle of it.
#[cfg(unix)]
fn check_size_limit(length: usize) -> io::Result<()> {
    use nix::sys::resource::{Resource, getrlimit};
    let (limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
    if usize::try_from(limit).is_ok_and(|limit| length > limit) {
        let cause = format!("this process may write files of at most {limit} bytes");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(())
}
