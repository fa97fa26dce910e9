//! Ctrl-C, SIGTERM and time-outs.

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::support::*;

#[test]
fn ctrl_c_cancels_the_turn_and_waits_for_its_clean_up() {
    let folder = tempfile::tempdir().unwrap();
    let mut child = local(&["prompt", &format!("/cleanup 50 {}/clean", folder.path().display())])
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; "working".len()]).unwrap();
    signal(&child, Signal::INT);
    assert!(child.wait().unwrap().code() == Some(130) && folder.path().join("clean").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_up_ends_a_prompt_except_under_nohup() {
    for (launcher, status) in [("env", 1), ("nohup", 0)] {
        // The tests themselves may run under nohup.
        let mut command = Command::new("env");
        command.args(["--default-signal=HUP", launcher]);
        command.args([ACP, "prompt", "/spawn sh -c 'kill -HUP $ACP_PID; sleep 1'", "--"]);
        command.args(["sh", "-c", r#"ACP_PID=$PPID exec "$0""#]).arg(test_agent());
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
    }
}

#[test]
fn a_signal_ends_a_prompt_whose_reader_has_stalled() {
    for (sent, status) in [(Signal::INT, 130), (Signal::TERM, 1)] {
        // Stdout and stderr are one pipe, so the last message cannot be written either.
        let (_reader, writer) = std::io::pipe().unwrap();
        let mut command = local(&["prompt", "/tools 10000000", "--permissions", "allow"]);
        command.stdout(writer.try_clone().unwrap()).stderr(writer.try_clone().unwrap());
        let mut child = command.spawn().unwrap();
        while poll(&mut [PollFd::new(&writer, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
        {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::yield_now();
        }
        signal(&child, sent);
        assert_eq!(child.wait().unwrap().code(), Some(status));
    }
}

#[test]
fn a_reader_that_leaves_ends_the_turn() {
    let mut child = local(&["prompt", "/tick /dev/null"]).spawn().unwrap();
    read_until(&mut child.stdout.take().unwrap(), "tick");
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("cannot write to stdout"));
}

#[test]
fn a_time_out_cancels_the_turn_and_also_ends_a_start_that_hangs() {
    let (status, _, notes) = run(local(&["prompt", "/sleep 100000", "--timeout", "1s"]), "");
    assert!(status == 1 && notes.contains("timed out after 1s"), "{notes}");
    assert_eq!(
        run(Script::new().on("initialize", []).under(&["prompt", "go", "--timeout", "50ms"]), "").0,
        1
    );
}
