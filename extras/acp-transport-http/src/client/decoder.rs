//! Server-sent events, as the HTML standard defines them, with a limit on each one's size.

use acp_core::transport::Inbound;
use bytes::{BufMut, Bytes, BytesMut};

/// Enough of an event that is too large to find its message's id.
const START_BYTES: usize = 4 << 10;
/// What a line may have beside an event's data: a byte order mark, and `data: `.
const FIELD_BYTES: usize = 9;

/// What some bytes of a stream have completed.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Decoded {
    pub(super) messages: Vec<Inbound>,
    pub(super) comments: Vec<Bytes>,
    /// That of the last whole event which had one.
    pub(super) id: Option<Bytes>,
}

/// An event that lies within one chunk is not copied.
pub(super) struct Decoder {
    most_bytes: usize,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    is_line_cut: bool,
    is_first_line: bool,
    /// Whether the last chunk has ended with a carriage return, to which a line feed would belong.
    is_after_return: bool,
    data: Option<Bytes>,
    is_data_cut: bool,
    id: Option<Bytes>,
}

impl Decoder {
    pub(super) fn new(most_bytes: usize) -> Self {
        Self {
            most_bytes,
            line: Vec::new(),
            is_line_cut: false,
            is_first_line: true,
            is_after_return: false,
            data: None,
            is_data_cut: false,
            id: None,
        }
    }

    /// How much it has of an event that is not complete.
    pub(super) fn held_bytes(&self) -> usize {
        self.line.len() + self.data.as_ref().map_or(0, Bytes::len)
    }

    pub(super) fn decode(&mut self, chunk: &Bytes) -> Decoded {
        let (mut decoded, mut start) = (Decoded::default(), 0);
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            let follows_return = std::mem::replace(&mut self.is_after_return, chunk[end] == b'\r');
            if !(follows_return && end == start && chunk[end] == b'\n') {
                self.end_line(chunk, start..end, &mut decoded);
            }
            start = end + 1;
        }
        if start < chunk.len() {
            self.is_after_return = false;
            self.extend_line(&chunk[start..]);
        }
        decoded
    }

    fn extend_line(&mut self, part: &[u8]) {
        if !self.is_line_cut {
            self.line.extend_from_slice(part);
            if self.line.len() > self.most_bytes.saturating_add(FIELD_BYTES) {
                self.line = self.line[..self.line.len().min(START_BYTES)].to_vec();
                self.is_line_cut = true;
            }
        }
    }

    fn end_line(
        &mut self,
        chunk: &Bytes,
        last_part: std::ops::Range<usize>,
        decoded: &mut Decoded,
    ) {
        let joined;
        let (buffer, mut line) = if self.line.is_empty() {
            (chunk, &chunk[last_part])
        } else {
            self.extend_line(&chunk[last_part]);
            joined = Bytes::from(std::mem::take(&mut self.line));
            (&joined, &joined[..])
        };
        if std::mem::take(&mut self.is_first_line) {
            line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line);
        }
        let is_cut = std::mem::take(&mut self.is_line_cut);
        let (name, value) = match line.iter().position(|byte| *byte == b':') {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = || buffer.slice_ref(value.strip_prefix(b" ").unwrap_or(value));
        match name {
            b"" if line.is_empty() => self.end_event(decoded),
            b"" => decoded.comments.push(value()),
            b"data" => self.add_data(value(), is_cut),
            b"id" => self.id = Some(value()),
            _ => {}
        }
    }

    fn add_data(&mut self, line: Bytes, is_cut: bool) {
        if self.is_data_cut {
            return;
        }
        let mut data = match self.data.take().map(BytesMut::from) {
            None => line,
            Some(mut earlier) => {
                earlier.put_u8(b'\n');
                earlier.put(line);
                earlier.freeze()
            }
        };
        if is_cut || data.len() > self.most_bytes {
            data = Bytes::copy_from_slice(&data[..data.len().min(START_BYTES)]);
            self.is_data_cut = true;
        }
        self.data = Some(data);
    }

    fn end_event(&mut self, decoded: &mut Decoded) {
        decoded.id = self.id.take().or(decoded.id.take());
        match (self.data.take(), std::mem::take(&mut self.is_data_cut)) {
            (Some(start), true) => decoded.messages.push(Inbound::Oversized(start)),
            (Some(data), false) if !data.trim_ascii().is_empty() => {
                decoded.messages.push(Inbound::Frame(data));
            }
            _ => {}
        }
    }
}
