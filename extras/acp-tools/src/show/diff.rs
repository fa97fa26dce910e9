use std::time::Duration;

use acp_core::types::Diff;
use acp_core::types::v2::{DiffChange, DiffOperation};
use serde::Deserialize;
use similar::TextDiff;

/// Past this, the comparison goes on more coarsely.
const PATIENCE: Duration = Duration::from_secs(1);

/// The changed lines, with three of context.
pub(crate) fn diff_lines(diff: &Diff) -> Vec<String> {
    let old = diff.old_text.as_deref().unwrap_or_default();
    // Many agents send only the part that they replace, which ends wherever it ends.
    let changes_last_break =
        !old.is_empty() && old.ends_with('\n') != diff.new_text.ends_with('\n');
    let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(old, &diff.new_text);
    let hunks = lines.unified_diff().missing_newline_hint(changes_last_break).to_string();
    let path = diff.path.display();
    let heading = match operation(diff) {
        Some(DiffOperation::Delete(_)) => format!("  deletion of {path}"),
        Some(DiffOperation::Move(it)) => format!("  move of {} to {path}", it.old_path.display()),
        Some(DiffOperation::Copy(it)) => format!("  copy of {} to {path}", it.old_path.display()),
        _ => {
            let what = if diff.old_text.is_some() { "change to" } else { "new file" };
            // An agent of version 2 need not send a patch.
            let lack = if old.is_empty() { " no text is given" } else { " none" };
            format!("  {what} {path}:{}", if hunks.is_empty() { lack } else { "" })
        }
    };
    // A carriage return stays, since it may be all that changes.
    std::iter::once(heading)
        .chain(hunks.split_terminator('\n').map(|line| format!("  {line}")))
        .collect()
}

/// What version 2 has said that a diff of version 1 cannot.
fn operation(diff: &Diff) -> Option<DiffOperation> {
    #[derive(Deserialize)]
    struct Marks {
        #[serde(rename = "acp-core/fileChange")]
        change: DiffChange,
    }
    diff.meta.as_ref()?.parse().ok().map(|marks: Marks| marks.change.operation)
}

#[cfg(test)]
mod tests {
    use acp_core::types::Meta;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_change_without_text_is_not_shown_as_none() {
        let mut diff = Diff::new("/b", "").with_old_text("");
        assert_eq!(diff_lines(&diff), ["  change to /b: no text is given"]);
        for (change, heading) in [
            (json!({ "operation": "delete", "path": "/b" }), "  deletion of /b"),
            (json!({ "operation": "move", "oldPath": "/a", "path": "/b" }), "  move of /a to /b"),
        ] {
            diff.meta = Meta::new(&json!({ "acp-core/fileChange": change })).ok();
            assert_eq!(diff_lines(&diff), [heading]);
        }
    }
}
