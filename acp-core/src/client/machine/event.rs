//! What the machine tells its owner.

use std::sync::Arc;

use acp_types::*;

use super::ids::{CallId, CallbackId, QuestionId, SessionKey};
use crate::error::{Error, Result};
use crate::files::Roots;
use crate::rpc::{CustomCall, Reply};
use crate::transport::LinkState;

/// Something that the owner of a [`ClientMachine`](super::ClientMachine) must know or do.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The agent has answered `initialize`. After an error the connection has ended.
    Initialized(Result<Arc<InitializeResponse>>),
    /// An [opening](super::ClientMachine::open) is over.
    Opened(SessionKey, Result<SessionId>),
    /// A [call](super::ClientMachine::call) is over.
    Answered(CallId, Result<Reply>),
    /// A session that had nothing to [read](super::ClientMachine::read) has something, or has ended.
    Readable(SessionKey),
    /// A sender that found no [room](super::ClientMachine::has_room) may try again.
    Writable,
    /// A permission request or an elicitation needs no more answer, so its dialog can be taken down.
    Settled(QuestionId),
    /// The agent wants something of a session's files or terminals, and waits for a
    /// [response](super::ClientMachine::respond).
    Callback {
        /// What to respond to.
        id: CallbackId,
        /// Whose files or terminals are meant.
        session: SessionKey,
        /// That session's folders. A subagent has those of the session that it works for.
        roots: Arc<Roots>,
        /// What to do.
        callback: Box<Callback>,
    },
    /// The agent asks something of an MCP server that lives in the client, and waits for a
    /// [response](super::ClientMachine::respond). [Notifications](super::ClientMachine::notify_mcp)
    /// may go before that.
    McpRequest {
        /// What to respond to.
        id: CallbackId,
        /// The session that was opened with this server.
        session: SessionKey,
        /// What is asked, and of which server.
        request: Box<MessageMcpRequest>,
    },
    /// The agent calls a custom method, and waits for a [response](super::ClientMachine::respond).
    CustomRequest(CallbackId, CustomCall),
    /// The agent no longer wants this request served. It still gets one response.
    Withdrawn(CallbackId),
    /// Custom notifications wait. This comes again only after
    /// [`next_notification`](super::ClientMachine::next_notification) has returned nothing.
    Notified,
    /// A session is over, so its terminals and MCP servers must end. Its unread events remain.
    Ended(SessionKey),
}

/// A request for a session's files or terminals, with its paths made absolute.
#[derive(Debug)]
#[non_exhaustive]
pub enum Callback {
    /// `fs/read_text_file`.
    ReadFile(ReadTextFileRequest),
    /// `fs/write_text_file`.
    WriteFile(WriteTextFileRequest),
    /// `terminal/create`, with `cwd` and `output_byte_limit` set.
    CreateTerminal(CreateTerminalRequest),
    /// `terminal/output`.
    TerminalOutput(TerminalId),
    /// `terminal/wait_for_exit`.
    WaitForTerminal(TerminalId),
    /// `terminal/kill`.
    KillTerminal(TerminalId),
    /// `terminal/release`.
    ReleaseTerminal(TerminalId),
}

/// An item of one session's stream.
#[derive(Debug)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "nearly every event is an update")]
pub enum SessionEvent {
    /// News from the agent.
    Update {
        /// What happened.
        update: SessionUpdate,
        /// When it was sent.
        origin: Origin,
        /// The notification's `_meta`.
        meta: Option<Meta>,
    },
    /// News from one of the session's subagents, at any depth.
    SubagentUpdate(Box<SessionNotification>, Origin),
    /// An update of the session or of a subagent as an agent of version 2 has sent it, if those are
    /// [kept](super::ClientMachine::with_originals). The events that stand for it follow.
    #[cfg(feature = "v2")]
    Original(Box<acp_types::v2::UpdateSessionNotification>, Origin),
    /// The agent or a subagent waits for the user's [decision](super::ClientMachine::decide).
    Permission(QuestionId, Box<RequestPermissionRequest>),
    /// The agent or a subagent waits for the user's [answer](super::ClientMachine::answer_elicitation).
    Elicitation(QuestionId, Arc<CreateElicitationRequest>),
    /// What the user was sent to a URL for is done.
    ElicitationCompleted(Box<CompleteElicitationNotification>),
    /// A custom notification whose `sessionId` names the session or one of its subagents. It is also
    /// among [all of them](super::ClientMachine::next_notification).
    Notification(CustomCall),
    /// The login has changed. Only the [listener](super::ClientMachine::listen) gets this.
    AuthStatus(Box<AuthStatusUpdateNotification>),
    /// Something that the agent sent could not be used. Only the
    /// [listener](super::ClientMachine::listen) gets this.
    Dropped(Error),
    /// The agent is away, or back. Only the [listener](super::ClientMachine::listen) gets this.
    Link(LinkState),
    /// A turn is over. Each prompt that was sent leads to exactly one of these.
    TurnEnded(Result<PromptResponse>),
    /// The history of a [streamed load](super::Opening::StreamedLoad) ends here.
    Loaded(Result<()>),
}

/// When an update was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// During a turn.
    Turn,
    /// As history, while the session was being opened.
    Replay,
    /// Outside any turn.
    Idle,
}
