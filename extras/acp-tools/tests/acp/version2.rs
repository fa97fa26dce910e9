//! `--protocol 2`.

use crate::support::*;

fn with_v2(arguments: &[&str]) -> Command {
    let mut command = local(&[arguments, &["--protocol", "2"]].concat());
    command.arg("--v2");
    command
}

#[test]
fn a_conversation_reads_the_same_under_both_versions() {
    let prompts = "hello\n/tools 2\n/show 40\n/choose\n/child hi\n/notice careful\n/fail\n";
    let arguments = ["chat", "--permissions", "allow"];
    let [old, new] = [local(&arguments), with_v2(&arguments)].map(|command| {
        let (status, stdout, stderr) = run(command, prompts);
        let notes: Vec<_> = stderr
            .lines()
            .filter(|line| !line.starts_with("[session]"))
            .map(String::from)
            .collect();
        (status, stdout, notes)
    });
    assert!(old.1.starts_with("hello\ndone\ndone\nonce\n"), "{old:?}");
    assert_eq!(old, new);
}

#[test]
fn the_version_is_what_the_agent_takes() {
    for (command, version) in [(with_v2(&["info"]), 2), (local(&["info", "--protocol", "2"]), 1)] {
        let (status, stdout, stderr) = run(command, "");
        assert!(
            status == 0 && stdout.contains(&format!("protocol version {version}")),
            "{stdout}{stderr}"
        );
    }
}

#[test]
fn an_agent_of_version_1_is_still_served_files() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a"), "text").unwrap();
    let command =
        local(&["prompt", "/read a", "--protocol", "2", "--cwd", folder.path().to_str().unwrap()]);
    assert_eq!(run(command, "").1, "text\n");
}
