//! Takes a patch apart into the old and the new text of each hunk.

use std::borrow::Cow;
use std::collections::HashMap;

use acp_types::v2::{DiffChange, DiffFileType, DiffOperation, DiffPatchFormat};
use acp_types::{Diff, Meta, v2};

use super::NO_FILE;
use super::quoting::unquote;
use crate::protocol::excerpt::set_first_lines;
use crate::protocol::marks::{self, FILE_CHANGE};

/// Each hunk gets a copy of its path. Past this many the rest of a file's are joined, so that a
/// patch cannot take much more memory than its frame did.
const MOST_HUNKS: usize = 256;
const MOST_COPIED_PATH_BYTES: usize = 4 << 10;

#[derive(Default)]
struct Hunk {
    first_lines: [usize; 2],
    texts: [String; 2],
}

/// One diff for each hunk, and one without text for a change that has none.
pub(in crate::protocol::v2) fn read_diff(diff: v2::Diff) -> Vec<Diff> {
    let patch = diff.patch.filter(|patch| patch.format == DiffPatchFormat::GitPatch);
    let mut files = patch.as_ref().map(|patch| hunks_by_file(&patch.text)).unwrap_or_default();
    let (is_only_file, mut meta) = (diff.changes.len() == 1 && files.len() == 1, diff.meta);
    let mut diffs = Vec::new();
    for change in &diff.changes {
        let Some(plain) = without_text(change, &mut meta) else { continue };
        let hunks = match is_only_file {
            true => files.drain().next().map(|(_, hunks)| hunks),
            false => files.remove(key(&plain.path.to_string_lossy())),
        };
        let mut hunks = hunks.unwrap_or_default();
        if plain.path.as_os_str().len() > MOST_COPIED_PATH_BYTES {
            std::mem::take(&mut hunks).into_iter().for_each(|hunk| add_hunk(&mut hunks, hunk, 1));
        }
        let mut hunks = hunks.into_iter();
        let (path, is_new) = (plain.path.clone(), plain.old_text.is_none());
        diffs.push(match hunks.next() {
            Some(first) => with_text(plain, first),
            None => plain,
        });
        for hunk in hunks {
            let mut further = Diff::new(&path, "");
            further.old_text = (!is_new).then(String::new);
            diffs.push(with_text(further, hunk));
        }
    }
    diffs
}

/// The first diff takes the `meta` of the whole.
fn without_text(change: &DiffChange, meta: &mut Option<Meta>) -> Option<Diff> {
    use DiffOperation::{Add, Copy, Delete, Modify, Move};
    let (path, is_plain) = match &change.operation {
        Add(it) | Modify(it) => {
            (&it.path, matches!(change.file_type, None | Some(DiffFileType::Text)))
        }
        Delete(it) => (&it.path, false),
        Move(it) | Copy(it) => (&it.path, false),
        _ => return None,
    };
    let mut diff = Diff::new(path, "");
    (diff.old_text, diff.meta) =
        ((!matches!(change.operation, Add(_))).then(String::new), meta.take());
    if !is_plain {
        marks::set(&mut diff.meta, FILE_CHANGE, change);
    }
    Some(diff)
}

fn with_text(mut diff: Diff, Hunk { first_lines, texts: [old, new] }: Hunk) -> Diff {
    (diff.old_text, diff.new_text) = (diff.old_text.and(Some(old)), new);
    set_first_lines(&mut diff, first_lines);
    diff
}

/// What a path is looked up by. Agents that have Git write the patch leave its prefixes in.
fn key(path: &str) -> &str {
    path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path).trim_start_matches('/')
}

fn hunks_by_file(patch: &str) -> HashMap<String, Vec<Hunk>> {
    let mut files = HashMap::<_, Vec<Hunk>>::new();
    let (mut file, mut hunks) = (Cow::from(""), Vec::<Hunk>::new());
    let mut finish = |file: &mut Cow<'_, str>, hunks: &mut Vec<Hunk>| {
        if !hunks.is_empty() {
            let kept = files.entry(key(&std::mem::take(file)).to_owned()).or_default();
            hunks.drain(..).for_each(|hunk| add_hunk(kept, hunk, MOST_HUNKS));
        }
    };
    let mut lines = patch.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("--- ").or(line.strip_prefix("+++ ")) {
            finish(&mut file, &mut hunks);
            let name = name.split(['\t', '\r', '\n']).next().unwrap_or_default();
            if name != NO_FILE {
                file = unquote(name);
            }
        } else if let Some((first_lines, counts)) = read_spans(line) {
            add_hunk(
                &mut hunks,
                Hunk { first_lines, texts: read_lines(&mut lines, counts) },
                MOST_HUNKS,
            );
        }
    }
    finish(&mut file, &mut hunks);
    files
}

fn add_hunk(hunks: &mut Vec<Hunk>, hunk: Hunk, most: usize) {
    let is_full = hunks.len() >= most;
    match hunks.last_mut() {
        Some(last) if is_full => {
            last.texts.iter_mut().zip(hunk.texts).for_each(|(text, more)| *text += &more)
        }
        _ => hunks.push(hunk),
    }
}

/// The first line and the number of lines on each side, from `@@ -1,2 +1,3 @@`.
fn read_spans(line: &str) -> Option<([usize; 2], [u32; 2])> {
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let read = |span: &str| {
        let (start, count) = span.split_once(',').unwrap_or((span, "1"));
        let (start, count) = (start.parse::<u32>().ok()?, count.parse::<u32>().ok()?);
        Some((start.saturating_add((count == 0).into()) as usize, count))
    };
    let (old, new) = (read(old)?, read(rest.split_once(" @@")?.0)?);
    Some(([old.0, new.0], [old.1, new.1]))
}

/// Only the counts tell a line that takes out `-- x` from the header of the next file.
fn read_lines<'a>(
    lines: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>,
    mut counts: [u32; 2],
) -> [String; 2] {
    let mut texts = [String::new(), String::new()];
    while let Some(line) =
        lines.next_if(|line| counts != [0, 0] && line.starts_with([' ', '-', '+', '\n']))
    {
        // An empty line of context may have lost its space.
        let text = if line == "\n" { line } else { &line[1..] };
        let lacks_newline = lines.next_if(|line| line.starts_with('\\')).is_some();
        let text = text.strip_suffix('\n').filter(|_| lacks_newline).unwrap_or(text);
        for (side, other_sign) in ['+', '-'].into_iter().enumerate() {
            if !line.starts_with(other_sign) {
                texts[side] += text;
                counts[side] = counts[side].saturating_sub(1);
            }
        }
    }
    texts
}
