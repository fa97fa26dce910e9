//! The frames that the two sides add for each other. Each starts with `#`, as no JSON does.

use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Control {
    /// The sender has taken so many frames, on all sockets together.
    Ack(u64),
    /// The connection will not be resumed, so it ends with this socket.
    Last,
    /// Left for later versions.
    Unknown,
}

pub(super) const LAST: &str = "#last";

pub(super) fn ack(count: u64) -> String {
    format!("#ack {count}")
}

impl Control {
    /// `None` for a frame of the connection's user.
    pub(super) fn parse(frame: &[u8]) -> io::Result<Option<Self>> {
        let Some(text) = frame.strip_prefix(b"#") else { return Ok(None) };
        let mut words = text.split(u8::is_ascii_whitespace);
        Ok(Some(match words.next() {
            Some(b"ack") => {
                let count = words.next().and_then(|word| str::from_utf8(word).ok()?.parse().ok());
                Self::Ack(count.ok_or_else(|| breach("an acknowledgement has no count"))?)
            }
            Some(b"last") => Self::Last,
            _ => Self::Unknown,
        }))
    }
}

/// A frame that could pass for a control frame is no JSON, and stays so with a space before it.
pub(super) fn escaped(mut frame: String) -> String {
    if frame.starts_with('#') {
        frame.insert(0, ' ');
    }
    frame
}

pub(super) fn breach(what: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("the peer broke the rules of resumption: {what}"),
    )
}
