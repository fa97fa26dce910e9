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
    /// What it asks, as an instruction.
    pub asks: &'static str,
    /// Whether it binds only a client, and so can be seen only in a recording.
    #[serde(skip)]
    pub is_for_clients: bool,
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
    ($($is_for_clients:literal { $($id:literal $level:ident $asks:literal)* })*) => {
        &[$($(
            Rule { id: $id, level: Level::$level, asks: $asks, is_for_clients: $is_for_clients }
        ),*),*]
    };
}
#[cfg(feature = "v2")]
pub(super) use rules;

/// The rules that a report on version 1 covers.
pub const RULES: &[Rule] = rules! {
    false {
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
        "INIT-5" Should "Give a name and a version in initialize and in its answer."
        "INIT-7" Must "Serve session/new and session/prompt, for as long as the client stays."
        "INIT-8" Must "Use only what the other side has advertised."
        "INIT-9" Must "Serve what is advertised."
        "AUTH-2" Implied "Advertise each login method once, and at least one before asking for a login."
        "AUTH-5" Must "Offer a terminal login only to a client that advertised auth.terminal."
        "AUTH-9" Must "Answer auth/status without a login."
        "SESS-1" Must "Make a fresh id for every session."
        "SESS-6" Must "Replay all messages, the user's too, before answering session/load."
        "SESS-7" Must "Send no history for session/resume."
        "SESS-8" Must "Cancel the running turn when its session is closed."
        "LIST-1" Must "Filter the list by cwd, and answer an empty list when nothing matches."
        "LIST-3" Should "Answer an error for a cursor that the agent did not give out."
        "LIST-6" Implied "Write updatedAt in ISO 8601."
        "DEL-1" Implied "Leave deleted sessions out of the list."
        "DEL-2" Should "Treat the deletion of an unknown session as done."
        "TURN-2" Must "Answer session/prompt with the stop reason that says how the turn ended."
        "TURN-3" Implied "Put the session's own id in each update."
        "CONTENT-1" Must "Accept text and resource_link blocks in every prompt."
        "CANCEL-1" Should "Stop the model and the tools as soon as session/cancel comes."
        "CANCEL-2" Must "Answer a cancelled prompt with the stop reason cancelled, not with an error or end_turn."
        "CANCEL-3" Must "Send a cancelled turn's last updates before its answer."
        "CANCEL-7" Must "Still answer a request after $/cancel_request, with a result or -32800."
        "TOOL-1" Should "Report the end of each tool call that has started."
        "TOOL-2" Implied "Announce each tool call once, under an id of its own."
        "PERM-2" Implied "Give each permission option an id of its own."
        "CONF-1" Must "Give each option and the modes a current value."
        "CONF-2" Must "Answer session/set_config_option with every option."
        "CONF-3" Must "Leave boolean options out for a client that did not advertise them."
        "CONF-12" Implied "Give each option, value and mode an id of its own."
        "EXT-1" Must "Put members of your own in _meta, and not beside those of the protocol."
        "EXT-4" Implied "Start the names of custom methods with an underscore."
        "EXT-5" Must "Answer custom requests, with an error if they are unknown."
        "EXT-6" Should "Carry on after an unknown notification."
        "EXT-8" Implied "Answer an unknown method with the code -32601."
        "ELICIT-1" Implied "Send a form or a URL only to a client that advertised that mode."
        "ELICIT-2" Implied "Name an open session or an open request in each elicitation."
        "NOTICE-1" Must "Send notices only to a client that advertised session.notices."
        "COMPACT-1" Must "Report compactions only to a client that advertised session.compaction."
        "PLAN-3" Must "Send plans by id only to a client that advertised plan."
        "SUB-1" Must "Report subagents only to a client that advertised subagents."
        "SUB-2" Must "Announce a subagent on its parent before its own traffic."
        "SYS-3" Must "Refuse a system prompt whose mode the agent does not know."
        "TITLE-1" Implied "List a session under the title that was set."
        "TITLE-2" Implied "Answer -32002 to a new title for an unknown session."
    }
    true {
        "STDIO-4" Must "Write only messages to the agent's stdin."
        "INIT-1" Must "Wait for the answer to initialize before calling a session method."
        "AUTH-1" Implied "Authenticate by one of the advertised methods."
        "AUTH-6" Must "Never pass a terminal login's id to authenticate."
        "TURN-1" Must "Prompt only sessions that were opened."
        "CONTENT-2" Must "Send images, audio and resources only to an agent that advertised them."
        "CANCEL-4" Must "Answer open permission requests with cancelled after a cancel."
        "PERM-1" Implied "Answer a permission request with an offered option, or with cancelled."
        "SYS-1" Must "Send a system prompt, and its override mode, only if the agent advertised it."
    }
};
