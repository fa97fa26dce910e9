//! A session's folders, and the file access that both roles plug in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use acp_types::{ReadTextFileRequest, WriteTextFileRequest};
use async_trait::async_trait;

use crate::error::Result;
use crate::limits::at_most;
use crate::paths::{self, check_absolute};

/// The folders that make up a session's workspace. All are absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roots {
    /// The first root, and the base of relative paths.
    pub cwd: PathBuf,
    /// The others.
    pub additional: Vec<PathBuf>,
}

impl Roots {
    /// A workspace of `cwd` and `additional`.
    pub fn new(cwd: impl Into<PathBuf>, additional: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { cwd: cwd.into(), additional: additional.into_iter().collect() }
    }

    /// Every root, `cwd` first.
    pub fn iter(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.cwd).chain(&self.additional).map(PathBuf::as_path)
    }

    /// `path` if it is absolute, and otherwise `path` under `cwd`, in the form that `cwd` has: a
    /// Windows folder gives a Windows path on any host.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        paths::join(&self.cwd, path.as_ref())
    }

    pub(crate) fn check(&self) -> Result<()> {
        // They are kept and stored with the session.
        const MOST_BYTES: usize = 64 << 10;
        at_most("roots_bytes", MOST_BYTES, self.iter().map(|root| root.as_os_str().len()).sum())?;
        check_absolute("cwd", &self.cwd)?;
        self.additional.iter().try_for_each(|root| check_absolute("additionalDirectories", root))
    }
}

/// Reads text files: an editor's buffers for a client, or the disk for an agent.
#[async_trait]
pub trait ReadFiles: Send + Sync + 'static {
    /// The text at `request.path`, which is absolute, limited to `line` and `limit` if those are
    /// set. Keeping the path within `roots` is up to the implementation. A missing file is
    /// [`Error::not_found`](crate::Error::not_found).
    async fn read(&self, roots: &Roots, request: ReadTextFileRequest) -> Result<String>;
}

/// Writes text files.
#[async_trait]
pub trait WriteFiles: Send + Sync + 'static {
    /// Replaces the text at `request.path`, which is absolute, and creates a missing file. Keeping
    /// the path within `roots` is up to the implementation.
    async fn write(&self, roots: &Roots, request: WriteTextFileRequest) -> Result<()>;
}

#[async_trait]
impl<T: ReadFiles + ?Sized> ReadFiles for Arc<T> {
    async fn read(&self, roots: &Roots, request: ReadTextFileRequest) -> Result<String> {
        T::read(self, roots, request).await
    }
}

#[async_trait]
impl<T: WriteFiles + ?Sized> WriteFiles for Arc<T> {
    async fn write(&self, roots: &Roots, request: WriteTextFileRequest) -> Result<()> {
        T::write(self, roots, request).await
    }
}
