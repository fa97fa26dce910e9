//! Makes a patch from two texts.

use std::borrow::Cow;
use std::ops::Range;

use acp_types::v2::{
    DiffChange, DiffFileType, DiffOperation, DiffPatch, DiffPatchFormat, DiffPathChange,
};
use acp_types::{Diff, v2};
use gix_imara_diff::{Algorithm, Hunk, InternedInput, Token};

use super::NO_FILE;
use super::quoting::quote;
use crate::protocol::excerpt::first_lines;
use crate::protocol::marks::{self, FILE_CHANGE, FIRST_LINES};

const CONTEXT_LINES: u32 = 3;

pub(in crate::protocol::v2) fn write_diff(diff: &Diff) -> v2::Diff {
    let change = marks::value(diff.meta.as_ref(), FILE_CHANGE).unwrap_or_else(|| {
        let operation =
            if diff.old_text.is_some() { DiffOperation::Modify } else { DiffOperation::Add };
        DiffChange::new(operation(DiffPathChange::new(&diff.path)))
            .with_file_type(DiffFileType::Text)
    });
    let patch = write_patch(diff, &change.operation)
        .map(|text| DiffPatch::new(DiffPatchFormat::GitPatch, text));
    let mut written = v2::Diff::new([change]);
    (written.patch, written.meta, written.unknown) =
        (patch, diff.meta.clone(), diff.unknown.clone());
    marks::remove(&mut written.meta, FILE_CHANGE);
    marks::remove(&mut written.meta, FIRST_LINES);
    written
}

/// `None` if no line has changed.
fn write_patch(diff: &Diff, operation: &DiffOperation) -> Option<String> {
    let lines = InternedInput::new(diff.old_text.as_deref().unwrap_or_default(), &*diff.new_text);
    // `Histogram` reads the rest of the file again for each change, which takes seconds if there are many.
    let mut changes = gix_imara_diff::Diff::compute(Algorithm::Myers, &lines);
    changes.postprocess_lines(&lines);
    let hunks: Vec<_> = changes.hunks().collect();
    if hunks.is_empty() {
        return None;
    }
    let mut patch =
        Patch { text: header(diff, operation), lines: &lines, first_lines: first_lines(diff) };
    let share_context = |a: &Hunk, b: &Hunk| b.before.start - a.before.end <= 2 * CONTEXT_LINES;
    hunks.chunk_by(share_context).for_each(|group| patch.add_group(group));
    Some(patch.text)
}

fn header(diff: &Diff, operation: &DiffOperation) -> String {
    let name = |path: &std::path::Path| quote(&path.to_string_lossy()).into_owned();
    let new = name(&diff.path);
    let old: Cow<str> = match operation {
        DiffOperation::Move(pair) | DiffOperation::Copy(pair) => name(&pair.old_path).into(),
        _ => new.as_str().into(),
    };
    let (notes, from, to): (_, &str, &str) = match operation {
        DiffOperation::Add(_) => ("new file mode 100644\n".to_owned(), NO_FILE, &new),
        DiffOperation::Delete(_) => ("deleted file mode 100644\n".to_owned(), &old, NO_FILE),
        DiffOperation::Move(_) => (format!("rename from {old}\nrename to {new}\n"), &old, &new),
        DiffOperation::Copy(_) => (format!("copy from {old}\ncopy to {new}\n"), &old, &new),
        _ => (String::new(), &old, &new),
    };
    // Git ends a name that has a space with a tab, so that `patch` can tell it from a date.
    let end = |name: &str| if name.contains(' ') { "\t\n" } else { "\n" };
    format!("diff --git {old} {new}\n{notes}--- {from}{}+++ {to}{}", end(from), end(to))
}

struct Patch<'a> {
    text: String,
    lines: &'a InternedInput<&'a str>,
    first_lines: [usize; 2],
}

impl Patch<'_> {
    /// Adds one section for changes that lie close together.
    fn add_group(&mut self, group: &[Hunk]) {
        let (Some(first), Some(last)) = (group.first(), group.last()) else { return };
        let InternedInput { before, after, .. } = self.lines;
        let lead = first.before.start.min(CONTEXT_LINES);
        let trail = (before.len() as u32 - last.before.end).min(CONTEXT_LINES);
        let old = first.before.start - lead..last.before.end + trail;
        let new = first.after.start - lead..last.after.end + trail;
        let [old_line, new_line] = self.first_lines;
        self.text += &format!("@@ -{} +{} @@\n", span(&old, old_line), span(&new, new_line));
        let mut next = old.start;
        for hunk in group {
            self.add_lines(' ', before, next..hunk.before.start);
            self.add_lines('-', before, hunk.before.clone());
            self.add_lines('+', after, hunk.after.clone());
            next = hunk.before.end;
        }
        self.add_lines(' ', before, next..old.end);
    }

    fn add_lines(&mut self, sign: char, side: &[Token], range: Range<u32>) {
        for token in &side[range.start as usize..range.end as usize] {
            let line = self.lines.interner[*token];
            self.text.push(sign);
            self.text += line;
            if !line.ends_with('\n') {
                self.text += "\n\\ No newline at end of file\n";
            }
        }
    }
}

/// An empty span is named by the line before it.
fn span(lines: &Range<u32>, first_line: usize) -> String {
    let start = first_line + lines.start as usize;
    match lines.len() {
        0 => format!("{},0", start.saturating_sub(1)),
        1 => start.to_string(),
        count => format!("{start},{count}"),
    }
}
