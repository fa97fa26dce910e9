//! Tells an agent's frames from whatever else reaches its stdout.

use serde::de::IgnoredAny;
use simdutf8::basic::from_utf8;

use super::envelope::Envelope;
use super::message::{Malformed, Message, Subject};
use super::tolerance;

/// What has been learnt from one agent's output so far.
#[derive(Debug, Default)]
pub(crate) struct AgentOutput {
    /// After its first answer, an agent is known not to speak another protocol.
    has_answered: bool,
    /// Its answer to `initialize` had no `jsonrpc` member, so that cannot mark its frames.
    omits_version: bool,
}

impl AgentOutput {
    /// The part of `line` that may be a frame.
    pub(crate) fn frame_in<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        tolerance::undecorated(line, !self.has_answered)
    }

    /// Whether `frame`, which reads as a response, is one. A structured log line often has an `id`
    /// and an `error` or a `result` too, but it has no `jsonrpc`.
    pub(crate) fn is_answer(&mut self, frame: &[u8]) -> bool {
        if self.is_log_line(frame) {
            if self.has_answered || !answers_initialize(frame) {
                return false;
            }
            self.omits_version = true;
        }
        self.has_answered = true;
        true
    }

    /// The fault in `frame`, or nothing if the line was never meant as a frame.
    pub(crate) fn fault(&self, frame: &[u8], malformed: Malformed) -> Option<Malformed> {
        match malformed.subject {
            Subject::Foreign if !self.has_answered => {
                Some(Malformed { subject: Subject::Unknown, ..malformed })
            }
            Subject::Foreign | Subject::Noise => None,
            _ if frame.starts_with(b"{") && self.is_log_line(frame) => None,
            _ => Some(malformed),
        }
    }

    fn is_log_line(&self, frame: &[u8]) -> bool {
        if self.omits_version || frame.starts_with(br#"{"jsonrpc""#) {
            return false;
        }
        let mut envelope = Envelope::<IgnoredAny>::new(None);
        match from_utf8(frame).map(|text| envelope.read(text)) {
            Ok(Some(())) => !envelope.has_version(),
            // The member may stand behind the place where the frame is broken.
            _ => memchr::memmem::find(frame, br#""jsonrpc""#).is_none(),
        }
    }
}

fn answers_initialize(frame: &[u8]) -> bool {
    let Ok(Message::Response { result: Ok(result), .. }) = Message::parse(frame) else {
        return false;
    };
    result.parse::<acp_types::InitializeResponse>().is_ok()
}
