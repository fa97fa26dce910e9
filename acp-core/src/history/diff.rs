//! Cuts a diff, which holds a whole file twice, down to its changes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use acp_types::{Diff, ToolCallContent};

use crate::protocol::excerpt::{LineCounter, first_lines, set_first_lines};

/// A text up to this size stays whole, which gives an editor its line numbers.
const WHOLE_BYTES: usize = 4 << 10;
const CONTEXT_LINES: usize = 3;
/// A line can be a whole minified file.
const CONTEXT_BYTES: usize = 1 << 10;
/// So many equal lines in a row part two changes. It must exceed the context of both.
const GAP_LINES: usize = 16;
/// Past either of these, the part from the first change to the last stays one diff. Splitting takes
/// memory for each line, and a list of the protocol has a limit.
const MOST_SPLIT_LINES: usize = 500_000;
const MOST_HUNKS: usize = 1000;

/// Puts one diff for each change, with some context, in place of each large diff.
pub(crate) fn trim_all(content: &mut Vec<ToolCallContent>) {
    let is_large = |diff: &Diff| diff.old_text.as_ref().is_some_and(|old| old.len() > WHOLE_BYTES);
    if !content.iter().any(|item| matches!(item, ToolCallContent::Diff(diff) if is_large(diff))) {
        return;
    }
    for item in std::mem::take(content) {
        match item {
            ToolCallContent::Diff(mut diff) if is_large(&diff) => {
                let old = diff.old_text.take().unwrap_or_default();
                let new = std::mem::take(&mut diff.new_text);
                content.extend(excerpts(&diff, (&old, &new), hunks(&old, &new)).map(Into::into));
            }
            other => content.push(other),
        }
    }
}

/// A copy of `diff`, which has no text, for each pair of `parts` of the texts `whole`.
pub(crate) fn excerpts<'a>(
    diff: &'a Diff,
    whole: (&'a str, &'a str),
    parts: Vec<(&'a str, &'a str)>,
) -> impl Iterator<Item = Diff> {
    let [old_line, new_line] = first_lines(diff);
    let mut lines = (LineCounter::new(whole.0, old_line), LineCounter::new(whole.1, new_line));
    parts.into_iter().map(move |(old, new)| {
        let mut excerpt = diff.clone().with_old_text(old);
        excerpt.new_text = new.to_owned();
        set_first_lines(&mut excerpt, [lines.0.line_of(old), lines.1.line_of(new)]);
        excerpt
    })
}

/// The part of both texts from their first difference to their last, with context.
pub(crate) fn around_changes<'a>(old: &'a str, new: &'a str) -> (&'a str, &'a str) {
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
    (&old[start..old.len() - cut], &new[start..new.len() - cut])
}

/// Splits the texts wherever they have [`GAP_LINES`] in common.
///
/// That is not always the shortest diff, but it takes one pass, where a minimal one can take minutes
/// on a file that was rewritten. Whatever the split, only what both texts have is left out.
fn hunks<'a>(old: &'a str, new: &'a str) -> Vec<(&'a str, &'a str)> {
    let (old, new) = around_changes(old, new);
    let lines = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
    if old.len() <= WHOLE_BYTES || lines(old).max(lines(new)) > MOST_SPLIT_LINES {
        return vec![(old, new)];
    }
    let mut places: Vec<_> = runs(new).into_iter().map(|(hash, run)| (hash, run.start)).collect();
    places.sort_unstable();
    let (mut hunks, mut from) = (Vec::new(), (0, 0));
    // Each cut is made in the middle of a common run, which leaves both sides their context.
    for (hash, run) in runs(old).into_iter().step_by(GAP_LINES / 2) {
        let common = &old[run.clone()];
        let half = common.split_inclusive('\n').take(GAP_LINES / 2).map(str::len).sum::<usize>();
        let later =
            &places[places.partition_point(|(it, at)| (*it, at + half) <= (hash, from.1))..];
        // Where lines repeat, the right place is the one that keeps both texts most nearly in step.
        let in_step = (run.start + from.1).saturating_sub(from.0);
        let around = later.partition_point(|place| *place < (hash, in_step)).saturating_sub(1);
        let nearest = later[around..].iter().take(2).filter(|(it, _)| *it == hash);
        let nearest = nearest.map(|(_, at)| *at).filter(|at| new[*at..].starts_with(common));
        if let Some(place) = nearest.min_by_key(|at| at.abs_diff(in_step)) {
            let to = (run.start + half, place + half);
            hunks.push((&old[from.0..to.0], &new[from.1..to.1]));
            from = to;
        }
    }
    hunks.push((&old[from.0..], &new[from.1..]));
    hunks.retain(|(old, new)| old != new);
    if hunks.len() > MOST_HUNKS {
        return vec![(old, new)];
    }
    hunks.into_iter().map(|(old, new)| around_changes(old, new)).collect()
}

/// A hash of each run of [`GAP_LINES`] lines, and where it lies. Runs overlap, so their hashes are made
/// from those of their lines.
fn runs(text: &str) -> Vec<(u64, Range<usize>)> {
    let (hasher, mut start) = (BuildHasherDefault::<DefaultHasher>::new(), 0);
    let line = |at: usize| {
        let line = std::mem::replace(&mut start, at + 1)..at + 1;
        (hasher.hash_one(&text[line.clone()]), line)
    };
    let lines: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).map(line).collect();
    let run = |lines: &[(u64, Range<usize>)]| {
        let hash =
            lines.iter().fold(0_u64, |all, (line, _)| all.rotate_left(5).wrapping_add(*line));
        (hash, lines[0].1.start..lines[GAP_LINES - 1].1.end)
    };
    lines.windows(GAP_LINES).map(run).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_keeps_three_lines_on_each_side() {
        let trimmed =
            around_changes("1\n2\n3\n4\naéb\n5\n6\n7\n8\n", "1\n2\n3\n4\naèb\n5\n6\n7\n8\n");
        assert_eq!(trimmed, ("2\n3\n4\naéb\n5\n6\n7\n", "2\n3\n4\naèb\n5\n6\n7\n"));
        assert_eq!(around_changes("aa", "aaa"), ("aa", "aaa"));
        assert_eq!(around_changes("", "a"), ("", "a"));

        let side = "€".repeat(5000);
        let (old, new) = (format!("{side}a{side}"), format!("{side}b{side}"));
        let (old, new) = around_changes(&old, &new);
        assert!(old.len() <= 2 * CONTEXT_BYTES + 1 && old.replace('a', "b") == new && old != new);
    }

    #[test]
    fn lines_that_repeat_are_not_taken_for_changes() {
        let table = |name, rows| format!("{name}\n{}{name}\n", "0\n".repeat(rows));
        assert_eq!(hunks(&table("old", 4000), &table("newer", 4000)).len(), 2);
        assert_eq!(hunks(&table("old", 600_000), &table("new", 600_000)).len(), 1);
    }

    #[test]
    fn changes_far_apart_become_diffs_of_their_own() {
        let old: String = (0..5000).map(|line| format!("line {line}\n")).collect();
        let new = old
            .replace("line 7\n", "")
            .replace("line 2500\n", "two\nlines\n")
            .replace("line 4999\n", "end");
        let hunks = hunks(&old, &new);
        assert!(
            hunks.len() == 3 && hunks.iter().all(|(old, _)| old.lines().count() <= 9),
            "{hunks:?}"
        );
        let applied = hunks.iter().fold(old.clone(), |text, (old, new)| text.replacen(old, new, 1));
        assert!(applied == new);
    }
}
