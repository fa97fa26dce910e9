//! Text files as the user sees them.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use acp_types::{Diff, ReadTextFileRequest, WriteTextFileRequest};
use futures_channel::oneshot;
use futures_util::future::select;

use super::shared::LocalFiles;
use super::tool_effect::{self, UnconfirmedWrite, Unstoppable};
use super::turn::Turn;
use super::{display, edit};
use crate::error::{Error, ErrorKind, Result};
use crate::file_order::{File, FileGuard, FileKeys, Place};
use crate::files::Roots;
use crate::sync::until;

/// Reads and writes text files. From [`Turn::files`].
///
/// If the client offers any file method, everything goes through the client, so unsaved edits are
/// seen and none is overwritten from the disk. What it does not offer, or fails to do, is then an
/// error. Only with no file method at all are the agent's
/// [local files](super::AgentServer::local_files) used.
///
/// The writes and edits of one file take turns, across all turns and sessions of a server, so
/// parallel tool calls lose nothing. A relative path starts at the session's `cwd`. Text past
/// [`Limits::file_bytes`](crate::Limits::file_bytes) is an error, never cut.
#[derive(Clone, Copy, Debug)]
pub struct Files<'a>(&'a Turn);

/// An edit that can be shown before it is made. From [`Files::plan_edit`] or [`Files::plan_write`].
#[derive(Debug)]
#[must_use = "the file has not been changed"]
pub struct PlannedEdit {
    turn: Turn,
    preview: Diff,
    change: Change,
}

#[derive(Debug)]
struct Replacement {
    old: String,
    new: String,
    /// For one that was planned: the file, and its count of changes by others at that time.
    planned_on: Option<(Arc<File>, u64)>,
}

#[derive(Debug)]
enum Change {
    Write(String),
    /// A write that is made only while the file has the text `old`, or is missing if that is `None`.
    Rewrite {
        old: Option<String>,
        new: String,
    },
    Edit(Replacement),
}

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
        self.change(self.resolve(path.as_ref()), Change::Write(text.into())).await.map(drop)
    }

    /// Replaces the one occurrence of `old` with `new`, and returns the change.
    ///
    /// Line endings are kept: `\n` in `old` and `new` stands for the file's own. It fails if `old`
    /// does not occur exactly once, or if a second read just before the write finds other text.
    /// ACP v1 has no atomic compare-and-swap, so a keystroke between those two can still be lost.
    pub async fn edit(self, path: impl AsRef<Path>, old: &str, new: &str) -> Result<Diff> {
        let replacement = Replacement { old: old.into(), new: new.into(), planned_on: None };
        self.change(self.resolve(path.as_ref()), Change::Edit(replacement)).await
    }

    /// Works out an [`edit`](Self::edit) and changes nothing, so that the user can see it first.
    ///
    /// ```
    /// # use acp_core::agent::{Tool, Turn};
    /// # async fn example(turn: Turn) -> acp_core::Result<()> {
    /// let edit = turn.files().plan_edit("main.rs", "colour", "color").await?;
    /// let tool = Tool::new("Edit main.rs", &["colour", "color"]).content(edit.diff());
    /// turn.run_tool(tool, |_| edit.apply()).await?;
    /// # Ok(()) }
    /// ```
    pub async fn plan_edit(
        self,
        path: impl AsRef<Path>,
        old: &str,
        new: &str,
    ) -> Result<PlannedEdit> {
        let (path, arrival) = (self.resolve(path.as_ref()), self.0.file_arrivals().join());
        let (turn, old, new) = (self.0.clone(), old.to_owned(), new.to_owned());
        let planned = self.0.spawn(async move {
            let files = turn.files();
            let guard = files.lock(arrival, &path).await?;
            let before = files.read_for_edit(&path).await?;
            let after = edit::replace_once(&before, &old, &new)?;
            let planned_on = Some((guard.file.clone(), guard.note_read(&before)));
            let preview = display::preview(Diff::new(path, after).with_old_text(before));
            let change = Change::Edit(Replacement { old, new, planned_on });
            Ok(PlannedEdit { turn, preview, change })
        });
        self.checked(planned.await).await
    }

    /// As [`plan_edit`](Self::plan_edit), for a [`write`](Self::write) of the whole text.
    ///
    /// # Errors
    ///
    /// If the file is there and cannot be read, so that the change cannot be shown.
    pub async fn plan_write(
        self,
        path: impl AsRef<Path>,
        text: impl Into<String>,
    ) -> Result<PlannedEdit> {
        let mut whole = Diff::new(self.resolve(path.as_ref()), text);
        whole.old_text = self.read_if_there(&whole.path).await?;
        let (turn, preview) = (self.0.clone(), display::preview(whole.clone()));
        let change = Change::Rewrite { old: whole.old_text, new: whole.new_text };
        Ok(PlannedEdit { turn, preview, change })
    }

    /// Runs on a task of its own, so that the file's turn ends even if the caller is parked, and
    /// lasts until the write is over even if the caller is dropped. Until the write starts, dropping
    /// the caller calls it off.
    async fn change(self, path: PathBuf, change: Change) -> Result<Diff> {
        let _step = self.checked(Unstoppable::begin()).await?;
        let (turn, arrival) = (self.0.clone(), self.0.file_arrivals().join());
        let (unconfirmed, (_caller, dropped)) = (UnconfirmedWrite::new(), oneshot::channel::<()>());
        let changed = self.0.run_to_its_end(async move {
            let files = turn.files();
            let called_off = async {
                select(dropped, pin!(turn.stopped())).await;
                Error::turn_is_over()
            };
            let is_edit = matches!(change, Change::Edit(_));
            let (guard, diff) = until(called_off, files.prepare(arrival, path, change)).await?;
            files.store(&diff.path, &diff.new_text).await?;
            if is_edit {
                guard.note_edited(&diff.new_text);
            }
            unconfirmed.confirm();
            Ok(diff)
        });
        self.checked(changed.await).await
    }

    /// Waits for the file's turn, and works out its new text.
    async fn prepare(
        self,
        arrival: Place,
        path: PathBuf,
        change: Change,
    ) -> Result<(FileGuard, Diff)> {
        let guard = self.lock(arrival, &path).await?;
        let Replacement { old, new, planned_on } = match change {
            Change::Write(text) => return Ok((guard, Diff::new(path, text))),
            Change::Rewrite { old, new } => {
                let mut diff = Diff::new(path, new);
                diff.old_text = self.read_if_there(&diff.path).await?;
                return if diff.old_text == old { Ok((guard, diff)) } else { Err(has_changed()) };
            }
            Change::Edit(replacement) => replacement,
        };
        let before = self.read_for_edit(&path).await?;
        let foreign_changes = guard.note_read(&before);
        if planned_on
            .is_some_and(|(file, then)| then != foreign_changes || !Arc::ptr_eq(&file, &guard.file))
        {
            return Err(has_changed());
        }
        let after = edit::replace_once(&before, &old, &new)?;
        if self.read(&path).await? != before {
            return Err(Error::other("the file changed while it was being edited"));
        }
        Ok((guard, Diff::new(path, after).with_old_text(before)))
    }

    async fn lock(self, arrival: Place, path: &Path) -> Result<FileGuard> {
        let session = self.0.session();
        let is_here =
            self.local(path).await?.is_some() || !session.attachment.client().peer().is_remote();
        let keys = async {
            if is_here {
                FileKeys::on_this_machine(path, self.0.runtime()).await
            } else {
                FileKeys::on_machine_of(session.principal(), path)
            }
        };
        Ok(session.server().file_order.lock(arrival, keys).await)
    }

    async fn read_for_edit(self, path: &Path) -> Result<String> {
        let client = &self.0.session().attachment.client().hello().client_capabilities.fs;
        if client.read_text_file && !client.write_text_file {
            return Err(Error::unsupported("fs.writeTextFile"));
        }
        self.read(path).await
    }

    async fn read_if_there(self, path: &Path) -> Result<Option<String>> {
        match self.read_for_edit(path).await {
            Err(error) if error.meaning() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some),
        }
    }

    async fn store(self, path: &Path, text: &str) -> Result<()> {
        self.0.limits().check_file(text)?;
        let request = WriteTextFileRequest::new(self.0.session_id(), path, text);
        match self.local(path).await? {
            Some(_) if self.0.is_cancelled() => Err(self.0.stopped().await),
            Some((files, roots)) => files.write(&roots, request).await,
            None => self.0.call(request).await.map(drop),
        }
    }

    async fn fetch(self, request: ReadTextFileRequest) -> Result<String> {
        tool_effect::note_further_work();
        let text = match self.checked(self.local(&request.path).await).await? {
            Some((files, roots)) => {
                self.checked(until(self.0.stopped(), files.read(&roots, request)).await).await?
            }
            None => self.0.call(request).await?.content,
        };
        self.checked(self.0.limits().check_file(&text)).await?;
        Ok(text)
    }

    fn resolve(self, path: &Path) -> PathBuf {
        self.0.session().roots().resolve(path)
    }

    fn read_request(self, path: &Path) -> ReadTextFileRequest {
        ReadTextFileRequest::new(self.0.session_id(), self.resolve(path))
    }

    /// The local backend and its bounds, if `path` is for that rather than for the client.
    async fn local(self, path: &Path) -> Result<Option<(Arc<dyn LocalFiles>, Roots)>> {
        let session = self.0.session();
        let (client, server) =
            (&session.attachment.client().hello().client_capabilities.fs, session.server());
        let Some(files) = server
            .local_files
            .as_ref()
            .filter(|_| !client.read_text_file && !client.write_text_file)
        else {
            return Ok(None);
        };
        let roots = if session.attachment.client().peer().is_remote() {
            let access = (server.remote_access)(session.principal());
            access.confine(session.roots(), path, self.0.runtime()).await?
        } else {
            session.roots().clone()
        };
        Ok(Some((files.clone(), roots)))
    }

    async fn checked<T>(self, result: Result<T>) -> Result<T> {
        self.0.session().yielding(result).await
    }
}

impl PlannedEdit {
    /// The change, to show in a [`Tool`](super::Tool). Of a large file it has only the lines around
    /// the change, and only the start of a very long text that is taken out.
    pub fn diff(&self) -> Diff {
        self.preview.clone()
    }

    /// Makes the edit, and returns the change.
    ///
    /// It fails if anything has changed the file since the plan was made, other than this server's
    /// own edits. So parallel edits of one file all apply, and none lands in text that nobody saw. A
    /// write of the whole text would undo those too, so it fails after any change.
    pub async fn apply(self) -> Result<Diff> {
        self.turn.files().change(self.preview.path, self.change).await
    }
}

fn has_changed() -> Error {
    Error::other("the file has changed since the edit was shown")
}
