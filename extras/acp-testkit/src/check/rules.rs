use std::fmt;

use serde::Serialize;

/// A rule that can be seen from outside.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Rule {
    /// Its id in the project's `docs/rules.md`.
    pub id: &'static str,
    /// How firmly the specification asks for it.
    pub level: Level,
    /// What an agent that fails it should do.
    pub fix: &'static str,
}

/// How firmly the specification asks for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Level {
    /// It says MUST or MUST NOT. Only these fail a run.
    #[serde(rename = "MUST")]
    Must,
    /// It says SHOULD.
    #[serde(rename = "SHOULD")]
    Should,
    /// It says so without a keyword, or implies it.
    #[serde(rename = "implied")]
    Implied,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Must => "MUST",
            Self::Should => "SHOULD",
            Self::Implied => "implied",
        })
    }
}

macro_rules! rules {
    ($($id:literal $level:ident $fix:literal)*) => {
        /// The rules that a report covers.
        pub const RULES: &[Rule] = &[$(Rule { id: $id, level: Level::$level, fix: $fix }),*];
    };
}

rules! {
    "RPC-1" Must "Send UTF-8 JSON objects that have \"jsonrpc\":\"2.0\" and match the schema."
    "RPC-2" Must "Give each request exactly one response, with the very id that it had."
    "RPC-3" Must "Put either a result or an error with an integer code and a message in a response."
    "RPC-4" Must "Send nothing back for a message without an id."
    "RPC-5" Must "Use a string, a number or null as id, and an object or a list as params."
    "RPC-6" Should "Number requests with integers, or name them with strings."
    "RPC-7" Must "Use the id null when a frame's own cannot be read."
    "RPC-8" Should "Make an error's message one line, and put details in its data."
    "RPC-9" Must "Make every file path absolute."
    "STDIO-2" Must "Write each message on one line."
    "STDIO-3" Must "Write logs and banners to stderr."
    "INIT-2" Must "Answer initialize with a version that the agent speaks, even if another was asked for."
    "INIT-5" Should "Give agentInfo in the answer to initialize."
    "INIT-7" Must "Serve session/new."
    "INIT-8" Must "Call only the file and terminal methods that the client advertised."
    "AUTH-2" Implied "Advertise each login method once, and at least one before asking for a login."
    "SESS-1" Must "Make a fresh id for every session."
    "SESS-6" Must "Replay all messages, the user's too, before answering session/load."
    "SESS-7" Must "Send no history for session/resume."
    "SESS-8" Must "Cancel the running turn when its session is closed."
    "LIST-1" Must "Filter the list by cwd, and answer an empty list when nothing matches."
    "LIST-3" Should "Answer an error for a cursor that the agent did not give out."
    "LIST-6" Implied "Write updatedAt in ISO 8601."
    "DEL-1" Implied "Leave deleted sessions out of the list."
    "DEL-2" Should "Treat the deletion of an unknown session as done."
    "TURN-2" Must "Answer session/prompt with one of the five stop reasons."
    "TURN-3" Implied "Put the session's own id in each update."
    "CONTENT-1" Must "Accept text and resource_link blocks in every prompt."
    "CANCEL-1" Should "Stop the model and the tools as soon as session/cancel comes."
    "CANCEL-2" Must "Answer a cancelled prompt with the stop reason cancelled, not with an error or end_turn."
    "CANCEL-3" Must "Send a cancelled turn's last updates before its answer."
    "CANCEL-7" Must "Still answer a request after $/cancel_request, with a result or -32800."
    "TOOL-2" Implied "Announce each tool call once, under an id of its own."
    "PERM-2" Implied "Give each permission option an id of its own."
    "CONF-1" Must "Make each current value and mode one of those offered."
    "CONF-2" Must "Answer session/set_config_option with every option."
    "CONF-3" Must "Leave boolean options out for a client that did not advertise them."
    "CONF-12" Implied "Give each option, value and mode an id of its own."
    "EXT-4" Implied "Start the names of custom methods with an underscore."
    "EXT-5" Must "Answer custom requests, with an error if they are unknown."
    "EXT-6" Should "Carry on after an unknown notification."
    "EXT-8" Implied "Answer an unknown method with the code -32601."
}
