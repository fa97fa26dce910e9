//! Splits a response into server-sent events.
//!
//! The parser that rmcp uses has no bound on an event, and fails at lines that the standard says to skip.

use std::mem::{replace, take};

use memchr::memchr2;
use sse_stream::Sse;

use super::MESSAGE_BYTES;

pub(super) enum Event {
    /// The data is kept apart from the other fields, because it need not be UTF-8.
    Whole(Sse, Vec<u8>),
    /// It has passed the limit, and the rest of it is skipped.
    TooLong,
}

#[derive(Default)]
pub(super) struct EventReader {
    line: Vec<u8>,
    fields: Sse,
    data: Vec<u8>,
    is_too_long: bool,
    is_mid_line: bool,
    /// A line feed behind a carriage return ends no second line.
    is_behind_return: bool,
}

impl EventReader {
    /// The events that `chunk` completes.
    pub(super) fn read(&mut self, mut chunk: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(end) = memchr2(b'\r', b'\n', chunk) {
            events.extend(self.extend_line(&chunk[..end]));
            let is_return = chunk[end] == b'\r';
            if !replace(&mut self.is_behind_return, is_return) || is_return {
                events.extend(self.end_line());
            }
            chunk = &chunk[end + 1..];
        }
        events.extend(self.extend_line(chunk));
        events
    }

    fn extend_line(&mut self, bytes: &[u8]) -> Option<Event> {
        if bytes.is_empty() {
            return None;
        }
        (self.is_mid_line, self.is_behind_return) = (true, false);
        if self.is_too_long {
            return None;
        }
        if self.data.len() + self.line.len() + bytes.len() > MESSAGE_BYTES {
            *self = Self { is_too_long: true, is_mid_line: true, ..Self::default() };
            return Some(Event::TooLong);
        }
        self.line.extend_from_slice(bytes);
        None
    }

    fn end_line(&mut self) -> Option<Event> {
        if !take(&mut self.is_mid_line) {
            self.is_too_long = false;
            let is_empty = self.data.is_empty() && self.fields == Sse::default();
            return (!is_empty).then(|| Event::Whole(take(&mut self.fields), take(&mut self.data)));
        }
        let line = take(&mut self.line);
        let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&line);
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (name, value) = (parts.next()?, parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        match name {
            b"data" => {
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.fields.event = Some(text()),
            b"id" if !value.contains(&0) => self.fields.id = Some(text()),
            b"retry" => self.fields.retry = text().trim().parse().ok().or(self.fields.retry),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let mut reader = EventReader::default();
        let events = chunks.into_iter().flat_map(|chunk| reader.read(chunk));
        let described = events.map(|event| match event {
            Event::Whole(fields, data) => {
                fields.id.unwrap_or_default() + str::from_utf8(&data).unwrap()
            }
            Event::TooLong => "too long".into(),
        });
        described.collect()
    }

    #[test]
    fn neither_line_endings_nor_the_cut_of_the_chunks_matter() {
        let text =
            "\u{FEFF}data: a\r\ndata:  b\r\n\r\n: hello\n\nid: 7\rdata:c\r\rdata\n\ndata: cut";
        for size in 1..text.len() {
            assert_eq!(read(text.as_bytes().chunks(size)), ["a\n b\n", "7c\n", "\n"], "{size}");
        }
    }

    #[test]
    fn an_event_past_the_limit_is_reported_once_and_skipped() {
        let long = vec![b'x'; MESSAGE_BYTES];
        let chunks: [&[u8]; 4] = [b"data: ", &long, &long, b"\ndata: rest\n\ndata: next\n\n"];
        assert_eq!(read(chunks), ["too long", "next\n"]);
    }
}
