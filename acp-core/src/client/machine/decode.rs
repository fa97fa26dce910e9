//! Reads what an agent sends. A frame can be large, so this needs no access to the machine.

use std::sync::Arc;

use acp_types::*;
use serde::de::IgnoredAny;

use super::event::Callback;
#[cfg(feature = "v2")]
use super::version2;
use crate::error::{Error, Result, quoted};
use crate::extensions::session_of;
use crate::limits::Limits;
use crate::rpc::{AgentOutput, CustomCall, Decode, Input, Malformed, Payload, Subject};
use crate::transport::{Arrival, Inbound, LinkState};

/// More than a message will quote of a stray line.
const QUOTED_BYTES: usize = 128;
/// Enough of an answer to find its id.
const SPREAD_BYTES: usize = 4 << 10;

/// Decodes one agent's frames, which it must be given in order.
///
/// Agents print banners and log lines among their frames. What tells the two apart is learnt from the
/// agent's first answer, so a decoder has state.
#[derive(Debug)]
pub struct Decoder {
    output: AgentOutput,
    spread: SpreadJson,
    #[cfg(feature = "v2")]
    frames: version2::FrameReader,
    limits: Arc<Limits>,
}

/// A decoded frame, for [`handle_received`](super::ClientMachine::handle_received).
#[derive(Debug)]
pub struct Received {
    pub(super) content: Content,
    pub(super) frame_bytes: usize,
    /// The session that a custom notification names.
    pub(super) session: Option<SessionId>,
    /// What was wrong with a part of the frame that is left out.
    pub(super) repair: Option<String>,
}

#[derive(Debug)]
pub(super) enum Content {
    Frame(Input<Call>),
    /// A line that is no message, such as a banner or a log line.
    Stray(Error),
    /// JSON that is spread over several lines, and that would have answered this request.
    SpreadAnswer(i64),
    Link(LinkState),
}

impl Content {
    /// What to call it in a message.
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Frame(Input::Notification { call: Call::Update(it), .. }) => it.update.tag(),
            #[cfg(feature = "v2")]
            Self::Frame(Input::Notification {
                call: Call::V2(version2::Frame::Update(it)),
                ..
            }) => it.update.tag(),
            Self::Frame(Input::Request { method: Some(method), .. }) => method.name(),
            _ => "a message",
        }
    }
}

impl Decoder {
    /// A decoder for a new connection.
    pub fn new(limits: Arc<Limits>) -> Self {
        Self {
            output: AgentOutput::default(),
            spread: SpreadJson::default(),
            #[cfg(feature = "v2")]
            frames: version2::FrameReader::default(),
            limits,
        }
    }

    /// Returns nothing for what needs no handling, such as a blank line.
    pub fn decode(&mut self, inbound: &Inbound) -> Option<Received> {
        let bare =
            |content| Some(Received { content, frame_bytes: 0, session: None, repair: None });
        let line = match inbound.arrival(&self.limits) {
            Arrival::Frame(line) => line,
            Arrival::Discarded(cause) => return bare(Content::Frame(Input::Malformed(cause))),
            Arrival::Link(state) => return bare(Content::Link(state)),
            Arrival::Pace(..) => return None,
        };
        let frame = line.slice_ref(self.output.frame_in(line));
        #[cfg(feature = "v2")]
        let (input, repair) = watch_repairs(|| self.frames.decode(&frame, &self.limits));
        #[cfg(not(feature = "v2"))]
        let (input, repair) = watch_repairs(|| Input::decode(&frame, &self.limits));
        let content = match input {
            Input::Malformed(_) if frame.is_empty() => return None,
            Input::Malformed(_) if self.spread.continues(line) => self.spread.push(line)?,
            Input::Malformed(malformed) => match self.output.fault(&frame, malformed) {
                Some(fault) => Content::Frame(Input::Malformed(fault)),
                None => self.stray(&frame),
            },
            Input::Response { .. } if !self.output.is_answer(&frame) => self.stray(&frame),
            input => Content::Frame(input),
        };
        #[cfg(feature = "v2")]
        if let Content::Frame(Input::Response { id: RequestId::Number(_), result: Ok(result) }) =
            &content
        {
            self.frames.note_result(result);
        }
        let session = match &content {
            Content::Frame(Input::CustomNotification { call, .. }) => {
                session_of(Payload::new(call.params.as_str()))
            }
            _ => None,
        };
        Some(Received { content, frame_bytes: frame.len(), session, repair })
    }

    fn stray(&mut self, line: &[u8]) -> Content {
        let what = if self.spread.starts(line) {
            "JSON that is spread over several lines, where a message must be one"
        } else {
            "a line that is no message"
        };
        let start = String::from_utf8_lossy(&line[..line.len().min(QUOTED_BYTES)]);
        Content::Stray(Error::other(format_args!("{what}: {}", quoted(&start))))
    }
}

/// A JSON object that is being printed over several lines. It counts as one fault, however many lines
/// it has.
#[derive(Debug, Default)]
struct SpreadJson {
    is_open: bool,
    /// Its start, for as long as that may still show it to be an answer.
    start: Option<Vec<u8>>,
}

impl SpreadJson {
    fn starts(&mut self, line: &[u8]) -> bool {
        self.is_open = line.starts_with(b"{")
            && serde_json::from_slice::<IgnoredAny>(line).is_err_and(|error| error.is_eof());
        self.start = (self.is_open && line.len() < SPREAD_BYTES).then(|| line.to_vec());
        self.is_open
    }

    fn continues(&self, line: &[u8]) -> bool {
        self.is_open && matches!(line, [b' ' | b'\t' | b'"' | b',' | b']' | b'}', ..])
    }

    /// Says so once it is known to be an answer.
    fn push(&mut self, line: &[u8]) -> Option<Content> {
        self.is_open = line.trim_ascii_end() != b"}";
        let mut start = self.start.take()?;
        start.extend(line.iter().take(SPREAD_BYTES - start.len()));
        match Malformed::subject_of(&start) {
            Subject::Response(RequestId::Number(id)) => Some(Content::SpreadAnswer(id)),
            _ => {
                self.start = (start.len() < SPREAD_BYTES).then_some(start);
                None
            }
        }
    }
}

/// What an agent can send to a client.
#[derive(Debug)]
pub(super) enum Call {
    /// It is large, and is handed on many times before it is read.
    Update(Box<SessionNotification>),
    Permission(Box<RequestPermissionRequest>),
    Elicitation(Arc<CreateElicitationRequest>),
    ElicitationCompleted(Box<CompleteElicitationNotification>),
    AuthStatus(Box<AuthStatusUpdateNotification>),
    Callback(SessionId, Box<Callback>),
    /// It is in no method table, so it is parsed from a custom call. It stays one for a client that has
    /// offered no server.
    Mcp(Result<Box<MessageMcpRequest>>, CustomCall),
    Custom(CustomCall),
    #[cfg(feature = "v2")]
    V2(version2::Frame),
}

impl From<CustomCall> for Call {
    fn from(custom: CustomCall) -> Self {
        if custom.method == MessageMcpRequest::METHOD {
            return Self::Mcp(Payload::new(custom.params.as_str()).parse(), custom);
        }
        Self::Custom(custom)
    }
}

impl From<Box<SessionNotification>> for Call {
    fn from(params: Box<SessionNotification>) -> Self {
        Self::Update(params)
    }
}

impl Decode for Call {
    const DIRECTION: Direction = Direction::ToClient;
    const FREQUENT: Method = Method::SessionUpdate;
    type Frequent = Box<SessionNotification>;

    fn decode(method: Method, params: Payload<'_>) -> Result<Self> {
        macro_rules! callback {
            ($variant:ident, $params:ty $(, $field:ident)?) => {{
                let request: $params = params.parse()?;
                let session = request.session_id.clone();
                Self::Callback(session, Box::new(Callback::$variant(request$(.$field)?)))
            }};
        }
        Ok(match method {
            Method::SessionUpdate => Self::Update(params.parse()?),
            Method::SessionRequestPermission => Self::Permission(params.parse()?),
            Method::ElicitationCreate => Self::Elicitation(Arc::new(params.parse()?)),
            Method::ElicitationComplete => Self::ElicitationCompleted(params.parse()?),
            Method::AuthStatusUpdate => Self::AuthStatus(params.parse()?),
            Method::FsReadTextFile => callback!(ReadFile, ReadTextFileRequest),
            Method::FsWriteTextFile => callback!(WriteFile, WriteTextFileRequest),
            Method::TerminalCreate => callback!(CreateTerminal, CreateTerminalRequest),
            Method::TerminalOutput => callback!(TerminalOutput, TerminalOutputRequest, terminal_id),
            Method::TerminalWaitForExit => {
                callback!(WaitForTerminal, WaitForTerminalExitRequest, terminal_id)
            }
            Method::TerminalKill => callback!(KillTerminal, KillTerminalRequest, terminal_id),
            Method::TerminalRelease => {
                callback!(ReleaseTerminal, ReleaseTerminalRequest, terminal_id)
            }
            other => return Err(Error::method_not_found(other.name())),
        })
    }
}
