//! Turns what a tool call holds into content that an editor shows.

use std::collections::BTreeMap;

use acp_types::{Diff, Json, SessionUpdate, ToolCallContent};

/// A file up to this size is previewed whole, which gives the editor its line numbers.
const WHOLE_PREVIEW_BYTES: usize = 256 << 10;
const CONTEXT_LINES: usize = 3;
/// A line can be a whole minified file.
const CONTEXT_BYTES: usize = 1 << 10;

/// The content of a tool call or of an update to one.
pub(super) fn tool_content(update: &mut SessionUpdate) -> &mut [ToolCallContent] {
    match update {
        SessionUpdate::ToolCall(call) => &mut call.content,
        SessionUpdate::ToolCallUpdate(call) => call.content.as_deref_mut().unwrap_or_default(),
        _ => &mut [],
    }
}

/// `text` as a Markdown code block that nothing in it can close.
pub(super) fn code_block(text: &str) -> ToolCallContent {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest_run + 1));
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text)).into()
}

/// A tool's input for a person to read, unless there is none. Each member of an object gets a line,
/// and a string is written out rather than escaped.
pub(super) fn input(input: &Json) -> Option<ToolCallContent> {
    let plain = |value: &Json| value.parse::<String>().unwrap_or_else(|_| value.to_string());
    let text = match input.parse::<BTreeMap<String, Json>>() {
        _ if matches!(input.as_str(), "null" | "{}" | "[]") => return None,
        Ok(members) => {
            // Further lines are indented, so that none can pass for another member.
            let lines = members
                .iter()
                .map(|(name, value)| format!("{name}: {}", plain(value)).replace('\n', "\n    "));
            lines.collect::<Vec<_>>().join("\n")
        }
        Err(_) => plain(input),
    };
    let mut visible = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !matches!(c, '\n' | '\t')) {
            visible.extend(c.escape_default());
        } else {
            visible.push(c);
        }
    }
    Some(code_block(&visible))
}

pub(super) fn preview(mut diff: Diff) -> Diff {
    if diff.new_text.len() > WHOLE_PREVIEW_BYTES {
        trim_to_change(&mut diff);
    }
    diff
}

/// Cuts each diff down to the changed lines and a few around them.
pub(super) fn trim_diffs(content: &mut [ToolCallContent]) {
    for item in content {
        if let ToolCallContent::Diff(diff) = item {
            trim_to_change(diff);
        }
    }
}

/// Puts a note in place of each diff.
pub(super) fn omit_diffs(content: &mut [ToolCallContent]) {
    for item in content {
        if let ToolCallContent::Diff(diff) = item {
            *item = format!("The change to {:?} is too large to show.", diff.path).into();
        }
    }
}

fn trim_to_change(diff: &mut Diff) {
    let (Some(old), new) = (&diff.old_text, &diff.new_text) else { return };
    let same_start = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let head = &old[..old.floor_char_boundary(same_start)];
    let rests = old[head.len()..].bytes().rev().zip(new[head.len()..].bytes().rev());
    let same_end = rests.take_while(|(a, b)| a == b).count();
    let tail = &old[old.ceil_char_boundary(old.len() - same_end)..];

    let first_line = head.rmatch_indices('\n').nth(CONTEXT_LINES).map_or(0, |(at, _)| at + 1);
    let start = head.ceil_char_boundary(first_line.max(head.len().saturating_sub(CONTEXT_BYTES)));
    let last_line =
        tail.match_indices('\n').nth(CONTEXT_LINES).map_or(tail.len(), |(at, _)| at + 1);
    let cut = tail.len() - tail.floor_char_boundary(last_line.min(CONTEXT_BYTES));
    let trim = |text: &str| text[start..text.len() - cut].to_owned();
    (diff.old_text, diff.new_text) = (Some(trim(old)), trim(new));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trimmed(old: &str, new: &str) -> (String, String) {
        let mut diff = Diff::new("/f", new).with_old_text(old);
        trim_to_change(&mut diff);
        (diff.old_text.unwrap(), diff.new_text)
    }

    #[test]
    fn a_trimmed_diff_has_the_change_and_three_lines_on_each_side() {
        let (old, new) = trimmed("1\n2\n3\n4\naéb\n5\n6\n7\n8\n", "1\n2\n3\n4\naèb\n5\n6\n7\n8\n");
        assert_eq!((&*old, &*new), ("2\n3\n4\naéb\n5\n6\n7\n", "2\n3\n4\naèb\n5\n6\n7\n"));
        assert_eq!(trimmed("aa", "aaa"), ("aa".into(), "aaa".into()));
        assert_eq!(trimmed("", "a"), (String::new(), "a".into()));

        let side = "€".repeat(5000);
        let (old, new) = trimmed(&format!("{side}a{side}"), &format!("{side}b{side}"));
        assert!(old.len() <= 2 * CONTEXT_BYTES + 1 && old.replace('a', "b") == new && old != new);
    }

    #[test]
    fn an_input_is_shown_whole_and_cannot_leave_its_block() {
        let shown = |json: &str| input(&json.parse().unwrap());
        assert_eq!(
            shown(r#"{"text":"a\npath: b\r```","count":123456789012345678901}"#),
            Some("````\ncount: 123456789012345678901\ntext: a\n    path: b\\r```\n````".into())
        );
        assert_eq!(shown(r#"["rm","-r"]"#), Some("```\n[\"rm\",\"-r\"]\n```".into()));
        assert_eq!(shown("{}"), None);
    }
}
