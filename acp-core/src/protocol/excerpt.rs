//! Diffs that hold only part of their file, and where in it that part lies.

use acp_types::{Diff, SessionUpdate, ToolCallContent};

use super::marks::{self, FIRST_LINES};

/// The numbers of a diff's first old line and first new one, counted from 1.
pub(crate) fn first_lines(diff: &Diff) -> [usize; 2] {
    marks::value::<[u32; 2]>(diff.meta.as_ref(), FIRST_LINES)
        .unwrap_or([1, 1])
        .map(|it| it as usize)
}

pub(crate) fn set_first_lines(diff: &mut Diff, lines: [usize; 2]) {
    if lines != first_lines(diff) {
        marks::set(&mut diff.meta, FIRST_LINES, &lines);
    }
}

/// A copy of `update` whose diffs do not say where they lie, if any of them does.
pub(crate) fn without_first_lines(update: &SessionUpdate) -> Option<SessionUpdate> {
    let mut update = match update {
        SessionUpdate::ToolCall(call) if call.content.iter().any(is_excerpt) => update.clone(),
        SessionUpdate::ToolCallUpdate(call) if call.content.iter().flatten().any(is_excerpt) => {
            update.clone()
        }
        _ => return None,
    };
    match &mut update {
        SessionUpdate::ToolCall(call) => call.content.iter_mut().for_each(forget_first_lines),
        SessionUpdate::ToolCallUpdate(call) => {
            call.content.iter_mut().flatten().for_each(forget_first_lines)
        }
        _ => {}
    }
    Some(update)
}

fn is_excerpt(item: &ToolCallContent) -> bool {
    matches!(item, ToolCallContent::Diff(diff) if first_lines(diff) != [1, 1])
}

fn forget_first_lines(item: &mut ToolCallContent) {
    if let ToolCallContent::Diff(diff) = item {
        marks::remove(&mut diff.meta, FIRST_LINES);
    }
}

/// Numbers the lines of pieces of one text, which it must be given in order.
pub(crate) struct LineCounter<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> LineCounter<'a> {
    pub(crate) fn new(text: &'a str, first_line: usize) -> Self {
        Self { rest: text, line: first_line }
    }

    /// The line on which `piece` starts. It must be a slice of the text.
    pub(crate) fn line_of(&mut self, piece: &'a str) -> usize {
        let offset = piece.as_ptr().addr().saturating_sub(self.rest.as_ptr().addr());
        let (before, rest) = self.rest.split_at(offset);
        (self.rest, self.line) =
            (rest, self.line + memchr::memchr_iter(b'\n', before.as_bytes()).count());
        self.line
    }
}
