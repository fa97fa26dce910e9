//! Lays text out on two streams, so that no line runs into another.

use super::text::{self, Prose};

/// What waits to be written, and where its last lines stand.
#[derive(Default)]
pub(super) struct Lines {
    pub(super) queue: Vec<(Stream, String)>,
    /// What is queued or being written.
    pub(super) unwritten_bytes: usize,
    /// Whether both streams are one terminal.
    pub(super) is_one_screen: bool,
    /// Whether the last line on stdout has not ended.
    pub(super) is_mid_line: bool,
    prose: Prose,
    /// The label of a line on stderr that has not ended.
    open_aside: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    Out,
    Err,
}

impl Lines {
    pub(super) fn push(&mut self, stream: Stream, text: &str) {
        self.unwritten_bytes += text.len();
        self.buffer(stream).push_str(text);
    }

    fn buffer(&mut self, stream: Stream) -> &mut String {
        if self.queue.last().is_none_or(|(last, _)| *last != stream) {
            self.queue.push((stream, String::new()));
        }
        let last = self.queue.len() - 1;
        &mut self.queue[last].1
    }

    pub(super) fn say(&mut self, text: &str) {
        let mut prose = std::mem::take(&mut self.prose);
        let buffer = self.buffer(Stream::Out);
        let before = buffer.len();
        prose.push(text, buffer);
        let added = buffer.len() - before;
        self.unwritten_bytes += added;
        (self.prose, self.is_mid_line) = (prose, !text.ends_with('\n'));
    }

    pub(super) fn end_line(&mut self) {
        if self.is_mid_line {
            self.say("\n");
        }
    }

    pub(super) fn end_aside(&mut self) {
        if self.open_aside.take().is_some() {
            self.push(Stream::Err, "\n");
        }
    }

    pub(super) fn start_line(&mut self, stream: Stream) {
        self.end_aside();
        if stream == Stream::Out || self.is_one_screen {
            self.end_line();
        }
    }

    pub(super) fn push_line(&mut self, stream: Stream, line: &str) {
        self.start_line(stream);
        self.push(stream, line);
        self.push(stream, "\n");
    }

    pub(super) fn put_above_prompt(&mut self, prompt: &str) {
        const ERASE_LINE: &str = "\r\x1b[K";
        self.queue.insert(0, (Stream::Out, ERASE_LINE.into()));
        self.unwritten_bytes += ERASE_LINE.len();
        self.start_line(Stream::Out);
        self.push(Stream::Out, prompt);
    }

    /// `part` has a line break at most at its end.
    pub(super) fn push_aside(&mut self, label: &str, part: &str) {
        if self.open_aside.as_deref() != Some(label) {
            self.start_line(Stream::Err);
            self.push(Stream::Err, &text::line(label));
            self.open_aside = Some(label.into());
        }
        self.push(Stream::Err, &text::line(part.trim_end_matches(['\n', '\r'])));
        if part.ends_with('\n') {
            self.end_aside();
        }
    }
}
