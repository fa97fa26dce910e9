//! Text of any origin as a tool call's content, which editors read as Markdown.

use std::collections::BTreeMap;

use acp_types::{Json, ToolCallContent};

/// `text` as a Markdown code block that nothing in it can close.
pub(crate) fn code_block(text: &str) -> ToolCallContent {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest_run + 1));
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text)).into()
}

/// A tool's input for a person to read, unless there is none. Each member of an object gets a line,
/// and a string is written out rather than escaped.
pub(crate) fn input(input: &Json) -> Option<ToolCallContent> {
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

#[cfg(test)]
mod tests {
    use super::*;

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
