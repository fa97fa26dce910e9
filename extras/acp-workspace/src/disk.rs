use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use acp_core::types::{ReadTextFileRequest, WriteTextFileRequest};
use acp_core::{Error, Limits, ReadFiles, Result, Roots, WriteFiles, async_trait};
use cap_std::fs::{Dir, Metadata};
use cap_tempfile::TempFile;
use tokio::sync::Semaphore;

use crate::confine::locate;

/// Text files on the disk, within the session's roots.
///
/// A file must be UTF-8, and is read as it is. A write is atomic, creates missing folders and keeps
/// the file's mode. It replaces the file, so other hard links keep the old text.
#[derive(Clone, Debug)]
pub struct Disk {
    file_bytes: usize,
}

impl Disk {
    /// Reads up to the default [`Limits::file_bytes`].
    pub fn new() -> Self {
        Self::with_limits(&Limits::default())
    }

    /// Reads up to `limits.file_bytes`.
    pub fn with_limits(limits: &Limits) -> Self {
        Self { file_bytes: limits.file_bytes }
    }
}

impl Default for Disk {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl ReadFiles for Disk {
    async fn read(&self, roots: &Roots, request: ReadTextFileRequest) -> Result<String> {
        let (limit, ReadTextFileRequest { path, line, limit: lines, .. }) =
            (self.file_bytes, request);
        let bytes = within(roots, path.clone(), move |root, path| {
            read(root, path, line, lines, limit as u64 + 1)
        })
        .await?;
        if bytes.len() > limit {
            return Err(Error::limit("file_bytes", limit));
        }
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.ok_or_else(|| Error::invalid_params(format!("{path:?}: it is not UTF-8 text")))
    }
}

#[async_trait]
impl WriteFiles for Disk {
    async fn write(&self, roots: &Roots, request: WriteTextFileRequest) -> Result<()> {
        within(roots, request.path, move |root, path| write(root, path, &request.content)).await
    }
}

async fn within<T: Send + 'static>(
    roots: &Roots,
    path: PathBuf,
    access: impl FnOnce(&Dir, &Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    // Each access may hold a whole file, and an agent can ask for a thousand at once.
    static ACCESSES: Semaphore = Semaphore::const_new(4);
    let (roots, permit) = (roots.clone(), ACCESSES.acquire().await.map_err(Error::other)?);
    let job = move || {
        locate(&roots, &path).and_then(|(root, relative)| access(&root, &relative)).map_err(
            |error| match error.kind() {
                io::ErrorKind::NotFound => {
                    Error::not_found(format!("{path:?}: there is no such file"))
                }
                _ => Error::other(format_args!("{path:?}: {error}")),
            },
        )
    };
    let outcome = tokio::task::spawn_blocking(job).await;
    drop(permit);
    outcome.map_err(Error::other)?
}

/// Opening a pipe or a device could block for ever.
fn regular(metadata: Metadata) -> io::Result<Metadata> {
    if metadata.is_file() {
        Ok(metadata)
    } else {
        Err(io::Error::other("it is not a regular text file"))
    }
}

/// FS-2
fn read(
    root: &Dir,
    path: &Path,
    first: Option<u32>,
    lines: Option<u32>,
    most: u64,
) -> io::Result<Vec<u8>> {
    regular(root.metadata(path)?)?;
    let mut file = BufReader::new(root.open(path)?);
    for _ in 1..first.unwrap_or(1) {
        if file.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let (mut file, mut bytes) = (file.take(most), Vec::new());
    for _ in 0..lines.unwrap_or(u32::MAX) {
        if file.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
    }
    Ok(bytes)
}

/// FS-1
fn write(root: &Dir, path: &Path, text: &str) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    root.create_dir_all(folder)?;
    let folder = root.open_dir(folder)?;
    let mut file = TempFile::new(&folder)?;
    match folder.symlink_metadata(name) {
        Ok(old) => inherit(file.as_file(), &regular(old)?)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.replace(name)
}

fn inherit(new: &cap_std::fs::File, old: &Metadata) -> io::Result<()> {
    // Replacing a file needs no right to write to it, so that must be checked here.
    if old.permissions().readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    #[cfg(unix)]
    {
        use cap_std::fs::MetadataExt;
        // Only root may give a file away, and only root would otherwise take it from its owner.
        std::os::unix::fs::fchown(new, Some(old.uid()), Some(old.gid())).ok();
    }
    new.set_permissions(old.permissions())
}
