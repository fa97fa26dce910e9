//! Records a connection, and plays either side of it again.
//!
//! A recording has one frame on each line: `{"time": seconds, "from": "client" or "agent", "frame": …}`.
//! What was no JSON object, such as a log line, is there as a string. `acp record` makes one of what
//! happens in an editor, and so turns a bug into a fixture:
//!
//! ```
//! use acp_core::agent::{AgentServer, Turn};
//! use acp_core::types::StopReason;
//! use acp_testkit::{Sim, recording::Recording};
//!
//! let recording: Recording = r#"
//! {"time":0,"from":"client","frame":{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":1}}}
//! {"time":0,"from":"agent","frame":{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}}
//! {"time":1,"from":"client","frame":{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"cwd":"/a","mcpServers":[]}}}
//! {"time":1,"from":"agent","frame":{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}}
//! {"time":2,"from":"client","frame":{"jsonrpc":"2.0","id":2,"method":"session/prompt","params":{"sessionId":"s","prompt":[]}}}
//! "#.parse()?;
//!
//! let agent = AgentServer::new("mended", "1.0", async |_: Turn| Ok(StopReason::Refusal));
//! let sim = Sim::new(1);
//! let transcript = sim.run(recording.play_client_of(agent, &sim))?;
//! assert!(transcript.to_string().contains("refusal"));
//! # Ok::<(), acp_core::Error>(())
//! ```

mod as_agent;
mod as_client;
mod blanking;
mod live;
mod recorder;
mod turns;

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

use acp_core::proxy::Side;
use acp_core::rpc::Message;
use acp_core::{Error, Result};
use acp_types::{Method, RequestId};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use self::live::Renaming;
pub use self::recorder::Recorder;

/// The frames of one connection. [`parse`](str::parse) reads one from its text.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(crate) frames: Vec<Frame>,
}

#[derive(Clone, Debug)]
pub(crate) struct Frame {
    /// Where it stands in the file, from 1.
    pub(crate) line: usize,
    pub(crate) time: f64,
    pub(crate) from: Side,
    pub(crate) text: String,
    kind: Kind,
}

/// A request and its answer know each other's place among the frames.
#[derive(Clone, Debug)]
enum Kind {
    Request {
        id: RequestId,
        method: String,
        answer: Option<usize>,
    },
    Answer {
        request: usize,
    },
    Notification {
        method: String,
    },
    /// No message, or an answer to nothing.
    Other,
}

/// A line of the file.
#[derive(Serialize, Deserialize)]
struct Line<'a> {
    time: f64,
    #[serde(with = "SideName")]
    from: Side,
    #[serde(borrow)]
    frame: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Side", rename_all = "lowercase")]
enum SideName {
    Client,
    Agent,
}

impl Recording {
    /// Puts `folder` in the place of each session's, in every path. A test then works in a folder of its
    /// own, and not where the recording was made.
    pub fn move_to(&mut self, folder: &Path) {
        let (mut renaming, moved) =
            (Renaming::default(), serde_json::json!({ "cwd": folder.to_string_lossy() }));
        for frame in self.frames.iter().filter(|it| it.is_request_from(Side::Client)) {
            renaming.learn(&frame.message()["params"], &moved);
        }
        for frame in &mut self.frames {
            frame.text = renaming.apply(&frame.text);
        }
    }

    /// The version that `initialize` was last answered with.
    pub(crate) fn protocol_version(&self) -> Option<u64> {
        let greetings =
            self.frames.iter().filter(|it| it.method() == Some(Method::Initialize.name()));
        let mut answers = greetings.rev().filter_map(Frame::answer);
        answers
            .find_map(|answer| self.frames[answer].message()["result"]["protocolVersion"].as_u64())
    }
}

impl FromStr for Recording {
    type Err = Error;

    /// An error names the line. A last line that breaks off is left out.
    fn from_str(whole: &str) -> Result<Self> {
        let (mut frames, mut open) = (Vec::<Frame>::new(), HashMap::new());
        for (text, line) in whole.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty()) {
            let fault = |error: serde_json::Error| {
                // serde's position would be one within the line.
                let cause = error.to_string();
                let cause = cause.split(" at line ").next().unwrap_or_default();
                Error::other(format_args!("line {line} is no recorded frame: {cause}"))
            };
            let Line { time, from, frame } = match serde_json::from_str(text) {
                // The recorder was killed in the middle of a line.
                Err(error) if error.is_eof() && !frames.is_empty() && whole.ends_with(text) => {
                    break;
                }
                parsed => parsed.map_err(fault)?,
            };
            let text = serde_json::from_str(frame.get()).unwrap_or_else(|_| frame.get().to_owned());
            let (index, is_client) = (frames.len(), from == Side::Client);
            let kind = match Message::parse(text.as_bytes()) {
                Ok(Message::Request { id, method, .. }) => {
                    open.insert((is_client, id.clone()), index);
                    Kind::Request { id, method: method.into(), answer: None }
                }
                Ok(Message::Response { id, .. })
                    if let Some(request) = open.remove(&(!is_client, id.clone())) =>
                {
                    if let Kind::Request { answer, .. } = &mut frames[request].kind {
                        *answer = Some(index);
                    }
                    Kind::Answer { request }
                }
                Ok(Message::Notification { method, .. }) => {
                    Kind::Notification { method: method.into() }
                }
                _ => Kind::Other,
            };
            frames.push(Frame { line, time, from, text, kind });
        }
        if frames.is_empty() {
            return Err(Error::other("the recording has no frames"));
        }
        Ok(Self { frames })
    }
}

impl Frame {
    /// Null if it is no JSON.
    fn message(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    fn method(&self) -> Option<&str> {
        match &self.kind {
            Kind::Request { method, .. } | Kind::Notification { method } => Some(method),
            _ => None,
        }
    }

    fn is_request_from(&self, side: Side) -> bool {
        self.from == side && matches!(self.kind, Kind::Request { .. })
    }

    fn answer(&self) -> Option<usize> {
        if let Kind::Request { answer, .. } = self.kind { answer } else { None }
    }
}
