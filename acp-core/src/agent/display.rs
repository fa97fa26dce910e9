//! Turns what a tool call holds into content that an editor shows.

use acp_types::{Diff, ToolCallContent};

use crate::history::diff;

/// A file up to this size is previewed whole, which gives the editor its line numbers.
const WHOLE_PREVIEW_BYTES: usize = 256 << 10;

/// A way to make a tool call's content smaller.
pub(super) type Reduction = fn(&mut Vec<ToolCallContent>);

/// A change as a question shows it. All that is added is there, since that is what gets approved.
pub(super) fn preview(mut whole: Diff) -> Diff {
    let is_large = |old: &mut String| old.len().max(whole.new_text.len()) > WHOLE_PREVIEW_BYTES;
    let Some(old) = whole.old_text.take_if(is_large) else { return whole };
    let new = std::mem::take(&mut whole.new_text);
    let excerpt =
        diff::excerpts(&whole, (&old, &new), vec![diff::around_changes(&old, &new)]).next();
    let mut excerpt = excerpt.unwrap_or(whole);
    excerpt.old_text = excerpt.old_text.as_deref().map(abridged);
    excerpt
}

/// Nobody reads all of a long text that is about to go, and the question must fit in a frame.
fn abridged(removed: &str) -> String {
    match removed.split_at(removed.floor_char_boundary(WHOLE_PREVIEW_BYTES)) {
        (whole, "") => whole.to_owned(),
        (start, rest) => format!("{start}\n[and {} more bytes, not shown]\n", rest.len()),
    }
}

/// Puts a note in place of each diff.
pub(super) fn omit_diffs(content: &mut Vec<ToolCallContent>) {
    for item in content {
        if let ToolCallContent::Diff(diff) = item {
            *item = format!("The change to {:?} is too large to show.", diff.path).into();
        }
    }
}
