use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use acp_core::types::{ReadTextFileRequest, WriteTextFileRequest};
use acp_core::{Error, Limits, ReadFiles, Result, Roots, WriteFiles, async_trait};
use cap_std::fs::Dir;
use tokio::sync::Semaphore;

use crate::confine::{locate, regular};
use crate::write::write;

/// Each access may hold a whole file, and an agent can ask for a thousand at once.
const PLACES: u32 = 4;

/// The line for all of this process's accesses, served in order. A read takes one place. A write takes
/// them all, because two names may be one file, and that cannot be told before it is opened.
static ACCESSES: Semaphore = Semaphore::const_new(PLACES as usize);

/// Text files on the disk, within the session's roots.
///
/// A file must be UTF-8, and is read as it is.
///
/// # Writing
///
/// A write changes only the text. It is made in place, so the file keeps its owner, mode, ACLs,
/// extended attributes and hard links, except for privileges that the system takes from a changed
/// program: file capabilities, and the set-ID bits of another user's file. A missing file is created,
/// with its folders. A file that the user may not read and write is refused, and so is a read-only one,
/// even for root.
///
/// If a write fails, as on a full disk, the old text is put back, and a new file is removed. Where
/// even that fails, as it can on a full copy-on-write file system, the error says so.
///
/// The writes of all `Disk`s in a process run one at a time, in order, and never beside a read. One
/// that is dropped while it waits for its turn changes nothing; one that has begun runs to its end.
///
/// A write is not atomic for other processes, which may see it half done. If this process or the machine
/// crashes in mid-write, the file can be left with part of the new text and part of the old, and a new
/// file can be left cut short.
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
        let bytes = within(roots, path.clone(), 1, move |root, path| {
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
        let (spare, WriteTextFileRequest { path, content, .. }) = (self.file_bytes, request);
        within(roots, path, PLACES, move |root, path| write(root, path, content.as_bytes(), spare))
            .await
    }
}

async fn within<T: Send + 'static>(
    roots: &Roots,
    path: PathBuf,
    places: u32,
    access: impl FnOnce(&Dir, &Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let permit = ACCESSES.acquire_many(places).await.map_err(Error::other)?;
    let roots = roots.clone();
    let job = move || {
        // The job goes on if this future is dropped, so it is the job that holds the places.
        let _permit = permit;
        locate(&roots, &path).and_then(|(root, relative)| access(&root, &relative)).map_err(
            |error| match error.kind() {
                io::ErrorKind::NotFound => {
                    Error::not_found(format!("{path:?}: there is no such file"))
                }
                _ => Error::other(format_args!("{path:?}: {error}")),
            },
        )
    };
    tokio::task::spawn_blocking(job).await.map_err(Error::other)?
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
