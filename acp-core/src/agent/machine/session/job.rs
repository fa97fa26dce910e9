//! What a session asks its embedder to do, and what it is told of that.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use acp_types::*;

use crate::agent::machine::message::{Attachment, CallId, ClientInfo};
use crate::error::{Error, Result};
use crate::history::keys::PromptKeys;
use crate::protocol::request::OpenKind;
use crate::rpc::Reply;
use crate::store::{Batch, Claim, Epoch, Record, Snapshot, StoreError};

/// Names a [`Job`] within its session. That of a [`Job::Prompt`] also names the turn. None is used
/// twice, so a stale one only gets errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(super) u64);

/// What a [`Session`](super::Session) needs done.
#[derive(Debug)]
#[non_exhaustive]
pub enum Effect {
    /// Start this job, and [`finish`](super::Session::finish) it when it is done. Jobs run side by
    /// side, but never two that need the agent's state.
    Start(Ticket, Job),
    /// This job is no longer wanted. Stop it soon, and then finish it with any error.
    Stop(Ticket),
    /// The client has answered a call or a question, or never will.
    Answered(CallId, Result<Answer>),
    /// A call that was pending may now succeed.
    Unblocked,
}

/// Work that needs the agent's code, its store or a clock. Each names its [`Outcome`].
///
/// An agent without a login or a history gets only `Sleep`, `Open`, `Prompt`, `Save`, `Cancel` and
/// `Close`, and `Configure` if it has modes or options.
#[derive(Debug)]
#[non_exhaustive]
pub enum Job {
    /// Wait this long. [`Outcome::Done`].
    Sleep(Duration),
    /// Fail unless the user's login is remembered. [`Outcome::Done`].
    CheckLogin,
    /// Look the session, or the source of its fork, up in the history. [`Outcome::Found`].
    Find(SessionId),
    /// Tell whether two names are of one folder. [`Outcome::Same`].
    CompareFolders(Arc<ClientInfo>, PathBuf, PathBuf),
    /// Read the session, or the source of its fork, from the store. [`Outcome::Read`].
    Read(SessionId),
    /// Build the agent's state. [`Outcome::Saved`].
    Open {
        /// For whom.
        attachment: Arc<Attachment>,
        /// Lets it send the session's state, for as long as that client has the session.
        fence: Fence,
        /// That of the attachment, unless the session is opened anew for a client that has it already.
        kind: OpenKind,
        /// What the agent last saved.
        state: Option<Json>,
        /// What it has remembered.
        items: Vec<Json>,
    },
    /// Add the session to the store, sealed or not. [`Outcome::Claimed`].
    Create(Box<Record>, bool),
    /// Fill a fork that has just been created with all that its source had. [`Outcome::Copied`].
    Copy {
        /// The source, as it was read.
        source: Box<Snapshot>,
        /// What each batch is to have as the fork's record.
        record: Box<Record>,
        /// The fork's.
        epoch: Epoch,
    },
    /// Claim the session in the store, and seal it or not. [`Outcome::Claimed`].
    Claim(bool),
    /// Look through these entries of the store, under this epoch, for the retry keys of prompts. Only
    /// version 2 has those. [`Outcome::Keys`].
    ReadKeys(Epoch, Range<u64>),
    /// Send the history, behind [`Fence::Replay`]: so many of the store's entries under this epoch, or
    /// else the agent's own. Later entries are sent live. [`Outcome::Done`].
    Replay(Option<(Epoch, u64)>),
    /// Run a turn. [`Outcome::Response`].
    Prompt(PromptRequest),
    /// Get the agent's state after a turn. [`Outcome::Saved`].
    Save {
        /// Whether the turn ended with an error or was stopped, so that the state may need mending.
        was_interrupted: bool,
    },
    /// Ask the agent whether an option may have a new value. [`Outcome::Done`].
    Configure(SessionConfigId, SessionConfigValue),
    /// Tell the agent of a cancel that stops no turn or branch. [`Outcome::Done`].
    Cancel(Box<CancelNotification>),
    /// Write to the store. [`Outcome::Appended`].
    Append(Epoch, Arc<Batch>),
    /// Free the agent's state. [`Outcome::Done`].
    Close,
    /// Remove the session from the history. [`Outcome::Done`].
    Delete,
}

/// What a [`Job`] came to, if it did not fail.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing more is to be said.
    Done,
    /// The folder of the session, if the history has it.
    Found(Option<PathBuf>),
    /// Whether the folders are one.
    Same(bool),
    /// The session, if the store has it.
    Read(Option<Box<Snapshot>>),
    /// What a store is to keep of the agent's state, if anything.
    Saved(Option<Json>),
    /// The claim, if the store has the session.
    Claimed(Option<Claim>),
    /// The revision of the last batch.
    Copied(u64),
    /// The keys that were found.
    Keys(PromptKeys),
    /// The answer to the prompt.
    Response(PromptResponse),
    /// What the store said.
    Appended(Result<(), StoreError>),
}

impl Outcome {
    pub(super) fn unexpected(&self) -> Error {
        Error::other("a job was finished with another job's outcome")
    }
}

/// What the client has answered.
#[derive(Debug)]
#[non_exhaustive]
pub enum Answer {
    /// The result of a [`call`](super::Session::call).
    Reply(Reply),
    /// Whether the tool of a [question](super::Session::ask) may run.
    Permission(bool),
    /// The answer to a question with [the agent's own options](super::Session::ask_with_options).
    Choice(Box<RequestPermissionResponse>),
    /// The answer to an [elicitation](super::Session::elicit). It fits the form.
    Elicitation(Box<CreateElicitationResponse>),
}

/// On whose authority something is sent. It is checked together with the sending, so nothing gets
/// out once that authority has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fence {
    /// A turn's or a branch's, while it runs.
    Turn(Ticket),
    /// That of work which [holds](super::Session::hold) a turn. It lasts while the turn settles, so
    /// that work can say that it has stopped (CANCEL-3).
    Hold(Ticket),
    /// A session's, during turns and between them (GAP-10). It comes with [`Job::Open`].
    Session(Ticket),
    /// A [`Job::Replay`]'s, until that is finished (SESS-6).
    Replay(Ticket),
}

impl Fence {
    pub(super) fn ticket(self) -> Ticket {
        let (Self::Turn(ticket)
        | Self::Hold(ticket)
        | Self::Session(ticket)
        | Self::Replay(ticket)) = self;
        ticket
    }
}

/// A point in a session's changes, to [wait](super::Session::poll_saved) for the store to reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SaveMark(pub(super) u64);
