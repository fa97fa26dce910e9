//! Text files as the user sees them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use acp_types::{Diff, ReadTextFileRequest, WriteTextFileRequest};

use super::machine::CallbackKind;
use super::server::LocalFiles;
use super::{Turn, edit};
use crate::engine::until;
use crate::{Error, Result, Roots};

/// Reads and writes text files. From [`Turn::files`].
///
/// If the client offers any file method, everything goes through the client, so unsaved edits are
/// seen and none is overwritten from the disk. What it does not offer, or fails to do, is then an
/// error. Only with no file method at all are the agent's
/// [local files](super::AgentServer::local_files) used.
///
/// A relative path starts at the session's `cwd`. Text past
/// [`Limits::file_bytes`](crate::Limits::file_bytes) is an error, never cut.
#[derive(Clone, Copy, Debug)]
pub struct Files<'a>(&'a Turn);

impl Turn {
    /// The session's text files.
    pub fn files(&self) -> Files<'_> {
        Files(self)
    }
}

impl Files<'_> {
    /// A file's whole text.
    pub async fn read(self, path: impl AsRef<Path>) -> Result<String> {
        self.fetch(self.read_request(path.as_ref())).await
    }

    /// At most `count` lines of a file, from the line `first`, counted from 1.
    pub async fn read_lines(
        self,
        path: impl AsRef<Path>,
        first: u32,
        count: u32,
    ) -> Result<String> {
        self.fetch(self.read_request(path.as_ref()).with_line(first).with_limit(count)).await
    }

    /// Replaces a file's text, and creates the file if need be.
    ///
    /// A write that has been sent is waited for, even by a cancelled turn. One that is never answered
    /// fails with [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) and is not sent again.
    pub async fn write(self, path: impl AsRef<Path>, text: impl Into<String>) -> Result<()> {
        let request =
            WriteTextFileRequest::new(self.0.session().id(), self.resolve(path.as_ref()), text);
        let local = self
            .0
            .link()
            .limits
            .check_file(&request.content)
            .and_then(|()| self.local(&request.path));
        let Some((files, roots)) = self.checked(local).await? else {
            return self.0.call(CallbackKind::Write, request).await.map(drop);
        };
        let turn = self.0.clone();
        let written = self.0.run_to_its_end(async move {
            if turn.is_cancelled() {
                Err(turn.stopped().await)
            } else {
                files.write(&roots, request).await
            }
        });
        self.checked(written.await).await
    }

    /// Replaces the one occurrence of `old` with `new`, and returns the change.
    ///
    /// Line endings are kept: `\n` in `old` and `new` stands for the file's own. It fails if `old`
    /// does not occur exactly once, or if a second read just before the write finds other text.
    /// ACP v1 has no atomic compare-and-swap, so a keystroke between those two can still be lost.
    pub async fn edit(self, path: impl AsRef<Path>, old: &str, new: &str) -> Result<Diff> {
        let path = self.resolve(path.as_ref());
        let client = &self.0.session().attachment.client.client_capabilities.fs;
        if client.read_text_file != client.write_text_file {
            let missing =
                if client.read_text_file { "fs.writeTextFile" } else { "fs.readTextFile" };
            return self.checked(Err(Error::unsupported(missing))).await;
        }
        let before = self.read(&path).await?;
        let after = self.checked(edit::replace_once(&before, old, new)).await?;
        if self.read(&path).await? != before {
            return self
                .checked(Err(Error::other("the file changed while it was being edited")))
                .await;
        }
        self.write(&path, &after).await?;
        Ok(Diff::new(path, after).with_old_text(before))
    }

    async fn fetch(self, request: ReadTextFileRequest) -> Result<String> {
        let text = match self.checked(self.local(&request.path)).await? {
            Some((files, roots)) => {
                self.checked(until(self.0.stopped(), files.read(&roots, request)).await).await?
            }
            None => self.0.call(CallbackKind::Timed, request).await?.content,
        };
        self.checked(self.0.link().limits.check_file(&text)).await?;
        Ok(text)
    }

    fn resolve(self, path: &Path) -> PathBuf {
        self.0.session().roots().resolve(path)
    }

    fn read_request(self, path: &Path) -> ReadTextFileRequest {
        ReadTextFileRequest::new(self.0.session().id(), self.resolve(path))
    }

    /// The local backend and its bounds, if `path` is for that rather than for the client.
    fn local(self, path: &Path) -> Result<Option<(Arc<dyn LocalFiles>, Roots)>> {
        let session = self.0.session();
        let (client, server) =
            (&session.attachment.client.client_capabilities.fs, &session.connection.server);
        let Some(files) = server
            .local_files
            .as_ref()
            .filter(|_| !client.read_text_file && !client.write_text_file)
        else {
            return Ok(None);
        };
        let is_remote = session.connection.peer.is_remote;
        let roots = if is_remote {
            server.remote_access.confine(session.roots(), path)?
        } else {
            session.roots().clone()
        };
        Ok(Some((files.clone(), roots)))
    }

    async fn checked<T>(self, result: Result<T>) -> Result<T> {
        self.0.session().yielding(result).await
    }
}
