//! Keeps access to regular files within the roots.

use std::io;
use std::path::{Path, PathBuf};

use acp_core::Roots;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata};

/// The root, opened, and the rest of the path.
///
/// Links are resolved first, so that one from a root into a root works. The access itself goes
/// through the `Dir`, which also stops a link that is put in place after this check.
pub(crate) fn locate(roots: &Roots, path: &Path) -> io::Result<(Dir, PathBuf)> {
    let outside =
        || io::Error::new(io::ErrorKind::PermissionDenied, "it is outside the session's folders");
    let (existing, real) =
        path.ancestors().find_map(|it| Some((it, it.canonicalize().ok()?))).ok_or_else(outside)?;
    let root = roots
        .iter()
        .filter_map(|root| root.canonicalize().ok())
        .find(|root| real.starts_with(root))
        .ok_or_else(outside)?;
    let missing = path.strip_prefix(existing).map_err(|_| outside())?;
    if missing.iter().any(|part| part == "..") {
        return Err(io::ErrorKind::NotFound.into());
    }
    let inside = real.strip_prefix(&root).map_err(|_| outside())?;
    let relative = Path::new(".").iter().chain(inside).chain(missing).collect();
    Ok((Dir::open_ambient_dir(root, ambient_authority())?, relative))
}

/// Opening a pipe or a device could block for ever.
pub(crate) fn regular(metadata: Metadata) -> io::Result<Metadata> {
    if metadata.is_file() {
        Ok(metadata)
    } else {
        Err(io::Error::other("it is not a regular text file"))
    }
}
