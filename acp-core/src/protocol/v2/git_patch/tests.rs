use acp_types::{Diff, v2};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::quoting::{quote, unquote};
use super::{read_diff, write_diff};
use crate::protocol::excerpt::{first_lines, set_first_lines};

fn patch_of(diff: &Diff) -> String {
    write_diff(diff).patch.unwrap().text
}

fn read(changes: serde_json::Value, patch: &str) -> Vec<Diff> {
    let diff = json!({ "changes": changes, "patch": { "format": "git_patch", "text": patch } });
    read_diff(serde_json::from_value::<v2::Diff>(diff).unwrap())
}

#[test]
fn a_patch_is_what_git_writes_with_absolute_paths() {
    assert_eq!(
        patch_of(&Diff::new("/p/new é", "one\ntwo")),
        "diff --git \"/p/new \\303\\251\" \"/p/new \\303\\251\"\nnew file mode 100644\n--- /dev/null\n\
         +++ \"/p/new \\303\\251\"\t\n@@ -0,0 +1,2 @@\n+one\n+two\n\\ No newline at end of file\n"
    );
    let mut excerpt = Diff::new("/p/a", "1\n2\n3\n4\nV\n6\n").with_old_text("1\n2\n3\n4\n5\n6\n");
    set_first_lines(&mut excerpt, [100, 200]);
    assert_eq!(
        patch_of(&excerpt),
        "diff --git /p/a /p/a\n--- /p/a\n+++ /p/a\n@@ -101,5 +201,5 @@\n 2\n 3\n 4\n-5\n+V\n 6\n"
    );
    assert_eq!(write_diff(&excerpt).meta, None);
}

#[test]
fn each_change_gets_the_hunks_of_its_own_file() {
    let changes = json!([
        { "operation": "delete", "path": "/p/gone" },
        { "operation": "modify", "path": "/p/a.sql" },
        { "operation": "move", "oldPath": "/p/b", "path": "/p/c" },
    ]);
    let patch = "diff --git a/p/a.sql b/p/a.sql\n--- a/p/a.sql\n+++ b/p/a.sql\n@@ -7,2 +7,2 @@ fn\n--- x\n+++ y\n\n\
                 diff --git /p/gone /p/gone\n--- /p/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-bye\n";
    let diffs = read(changes.clone(), patch);
    let texts: Vec<_> =
        diffs.iter().map(|it| (it.old_text.as_deref().unwrap(), &*it.new_text)).collect();
    assert_eq!(texts, [("bye\n", ""), ("-- x\n\n", "++ y\n\n"), ("", "")]);
    assert_eq!(first_lines(&diffs[1]), [7, 7]);
    // What version 1 cannot say survives a relay.
    assert_eq!(json!(write_diff(&diffs[0]).changes[0]), changes[0]);
    assert_eq!(json!(write_diff(&diffs[2]).changes[0]), changes[2]);
}

#[test]
fn a_flood_of_hunks_makes_few_diffs_and_loses_no_line() {
    let patch = "--- /a\n+++ /a\n@@ -1 +1 @@\n-x\n+y\n".repeat(1000);
    let diffs = read(json!([{ "operation": "modify", "path": "/a" }]), &patch);
    assert_eq!(diffs.len(), 256);
    assert_eq!(diffs.iter().map(|it| &*it.new_text).collect::<String>(), "y\n".repeat(1000));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_hunks_of_a_patch_turn_the_old_text_into_the_new(
        same in "([a-z]\n){0,20}",
        parts in prop::array::uniform4("(-- a\n|\\+\n|\\\\\n|\r\n|\n|é){0,5}"),
    ) {
        let (old, new) = ([&*parts[0], &same, &parts[1]].concat(), [&*parts[2], &same, &parts[3]].concat());
        let mut lines: Vec<_> = old.split_inclusive('\n').collect();
        let hunks = read_diff(write_diff(&Diff::new("/a", &new).with_old_text(&old)));
        for hunk in hunks.iter().rev() {
            let (start, removed) = (first_lines(hunk)[0] - 1, hunk.old_text.as_deref().unwrap());
            let range = start..start + removed.split_inclusive('\n').count();
            prop_assert_eq!(lines.splice(range, [&*hunk.new_text]).collect::<String>(), removed);
        }
        prop_assert_eq!(lines.concat(), new);
    }

    #[test]
    fn any_path_is_read_back(path in "/(.|\n|\"|\\\\){0,12}") {
        let quoted = quote(&path);
        prop_assert!(quoted.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        prop_assert_eq!(unquote(&quoted), &*path);
    }

    #[test]
    fn any_text_can_be_read_as_a_patch(patch in "(@@ -[0-9],?[0-9]? \\+[0-9] @@\n|--- \"\\\\.{0,3}\"\n|[-+ \\\\]?é?\n?){0,12}") {
        let changes = json!([{ "operation": "modify", "path": "/a" }]);
        prop_assert!(!read(changes, &patch).is_empty());
    }
}

#[test]
fn a_long_path_is_not_copied_for_each_hunk() {
    let changes = json!([{ "operation": "modify", "path": "/long".repeat(1000) }]);
    let diffs = read(changes, &"--- /a\n+++ /a\n@@ -1 +1 @@\n-x\n+y\n".repeat(3));
    assert_eq!(diffs.iter().map(|it| &*it.new_text).collect::<Vec<_>>(), ["y\ny\ny\n"]);
}

#[test]
fn a_name_does_not_carry_over_to_the_next_header() {
    let patch = "--- /a\n+++ /a\n@@ -1 +1 @@\n-x\n+y\n--- /dev/null\n@@ -0,0 +1 @@\n+z\n";
    assert_eq!(read(json!([{ "operation": "modify", "path": "/a" }]), patch).len(), 1);
}
