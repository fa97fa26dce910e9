//! Keeps the docs true to the code.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use acp_testkit::check::{RULES, scenarios};

const RULES_PAGE: &str = include_str!("../../docs/rules.md");

/// The cells of each rule's row.
fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    let cells = RULES_PAGE.lines().map(|line| {
        line.split('|').map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>()
    });
    cells.filter(|cells| {
        cells
            .first()
            .and_then(|id| id.split_once('-'))
            .is_some_and(|(_, number)| number.parse::<u8>().is_ok())
    })
}

/// The words of the doc comments on tests.
fn citations(folder: &Path, cited: &mut BTreeSet<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir()
            && !["target", "node_modules", ".git", "corpus"].iter().any(|name| path.ends_with(name))
        {
            citations(&path, cited);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let (source, mut comment) = (fs::read_to_string(path).unwrap(), Vec::new());
            for line in source.lines().map(str::trim) {
                match line.strip_prefix("///") {
                    Some(words) => comment.extend(words.split([' ', ',', '.']).map(String::from)),
                    None if line.starts_with("#[test]") || line.starts_with("#[tokio::test") => {
                        cited.extend(comment.drain(..))
                    }
                    None if !line.starts_with("#[") => comment.clear(),
                    None => {}
                }
            }
        }
    }
}

#[test]
fn every_rule_that_the_library_keeps_is_cited_by_a_test() {
    let mut cited: BTreeSet<_> =
        scenarios().iter().flat_map(|scenario| scenario.rules()).map(String::from).collect();
    citations(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap(), &mut cited);
    let kept: Vec<_> = rows()
        .filter(|cells| cells[0].starts_with("GAP") || cells.last() == Some(&"library"))
        .map(|cells| cells[0])
        .collect();
    let uncited: Vec<_> = kept.iter().filter(|id| !cited.contains(**id)).collect();
    assert!(kept.contains(&"CANCEL-2") && kept.contains(&"GAP-1"), "the page has changed its form");
    assert!(uncited.is_empty(), "{uncited:?}");
}

#[test]
fn every_rule_in_a_report_is_on_the_page_with_its_level() {
    for rule in RULES {
        let row = rows()
            .find(|cells| cells[0] == rule.id)
            .unwrap_or_else(|| panic!("{} is missing", rule.id));
        assert_eq!(row[2], rule.level.to_string(), "{}", rule.id);
    }
}

#[test]
fn the_readme_shows_the_echo_agent_as_it_is() {
    let (_, source) = include_str!("../../examples/echo-agent.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../README.md").contains(source) && source.lines().count() <= 28);
}
