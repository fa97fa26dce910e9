//! A child's session, and the end of all that is in it.
#![cfg(target_os = "linux")]

use std::future::poll_fn;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use acp_transport_stdio::{ProcessTree, Program};

/// Starts `script` and returns its first line, and the rest of its output.
fn first_line(script: &str) -> (ProcessTree, String, impl Read + use<>) {
    let (output, writer) = std::io::pipe().unwrap();
    let streams = [Stdio::null(), writer.into(), Stdio::inherit()];
    let tree = ProcessTree::spawn_with(&Program::new("sh").args(["-c", script]), streams).unwrap();
    let (mut output, mut line) = (BufReader::new(output), String::new());
    output.read_line(&mut line).unwrap();
    (tree, line, output)
}

#[tokio::test]
async fn a_child_leads_a_session_that_has_no_terminal() {
    let (_tree, status, _) = first_line("exec cat /proc/self/stat");
    let [id, _name, _state, _parent, group, session, terminal, ..] =
        status.split(' ').collect::<Vec<_>>()[..]
    else {
        panic!("{status}")
    };
    assert_eq!([group, session, terminal], [id, id, "0"]);
}

/// `timeout` moves to a process group of its own, as the jobs of an interactive shell do. The job holds
/// the output open, so the end of that is the end of the job.
#[tokio::test]
async fn a_job_in_another_group_is_killed_even_after_the_child_has_exited() {
    for last in ["wait", "exit"] {
        let job = "timeout 60 sh -c 'echo started; sleep 30; echo survived'";
        let (mut tree, _, rest) = first_line(&format!("{job} & {last}"));
        if last == "exit" {
            poll_fn(|cx| tree.poll_exit(cx)).await.unwrap();
        }
        drop(tree);
        assert_eq!(std::io::read_to_string(rest).unwrap(), "", "{last}");
    }
}
