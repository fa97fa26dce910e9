use std::time::Duration;

use acp_core::types::Diff;
use similar::TextDiff;

/// Past this, the comparison goes on more coarsely.
const PATIENCE: Duration = Duration::from_secs(1);

/// The changed lines, with three of context.
pub(crate) fn diff_lines(diff: &Diff) -> Vec<String> {
    let what = if diff.old_text.is_some() { "change to" } else { "new file" };
    let old = diff.old_text.as_deref().unwrap_or_default();
    // Many agents send only the part that they replace, which ends wherever it ends.
    let changes_last_break =
        !old.is_empty() && old.ends_with('\n') != diff.new_text.ends_with('\n');
    let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(old, &diff.new_text);
    let hunks = lines.unified_diff().missing_newline_hint(changes_last_break).to_string();
    let heading =
        format!("  {what} {}:{}", diff.path.display(), if hunks.is_empty() { " none" } else { "" });
    // A carriage return stays, since it may be all that changes.
    std::iter::once(heading)
        .chain(hunks.split_terminator('\n').map(|line| format!("  {line}")))
        .collect()
}
