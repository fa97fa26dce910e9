use std::future::poll_fn;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::Program;

/// Time to exit at the end of input, and then on being asked to.
const PATIENCE: [Duration; 2] = [Duration::from_secs(2), Duration::from_millis(500)];

/// A child process with all that it starts: a process group on Unix, a job object on Windows.
/// Dropping it kills them all.
#[derive(Debug)]
pub struct ProcessTree {
    child: Box<dyn ChildWrapper>,
    /// The id of an empty group may be given to another, so no signal goes to it any more.
    is_gone: bool,
}

/// The standard streams of a child.
#[derive(Debug)]
#[expect(missing_docs, reason = "the names are the streams'")]
pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl ProcessTree {
    /// Starts `program` with a pipe for each standard stream.
    pub fn spawn(program: &Program) -> io::Result<(Self, Pipes)> {
        let mut tree = Self::spawn_with(program, [Stdio::piped(), Stdio::piped(), Stdio::piped()])?;
        let child = &mut tree.child;
        match (child.stdin().take(), child.stdout().take(), child.stderr().take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok((tree, Pipes { stdin, stdout, stderr }))
            }
            _ => Err(io::Error::other("the child has no pipes")),
        }
    }

    /// Starts `program` with the given stdin, stdout and stderr.
    pub fn spawn_with(program: &Program, [stdin, stdout, stderr]: [Stdio; 3]) -> io::Result<Self> {
        let mut command = program.command()?;
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Ok(Self { child: command.wrap(KillOnDrop).spawn()?, is_gone: false })
    }

    /// Ready when the child itself has exited. What it started may live on.
    pub fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<ExitStatus>> {
        // The wake-up is kept by the child, so this future need not be.
        let status = ready!(self.child.inner_mut().wait().as_mut().poll(cx));
        #[cfg(unix)]
        self.signal(rustix::process::Signal::CONT);
        Poll::Ready(status)
    }

    /// Kills the child and all that it started.
    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_gone, true) {
            self.child.start_kill().ok();
        }
    }

    /// Ends a child whose stdin has been closed: waits briefly, asks it to terminate, then kills.
    pub async fn shut_down(mut self) {
        for patience in PATIENCE {
            if timeout(patience, poll_fn(|cx| self.poll_exit(cx))).await.is_ok() {
                break;
            }
            #[cfg(unix)]
            self.signal(rustix::process::Signal::TERM);
        }
        self.kill();
        poll_fn(|cx| self.poll_exit(cx)).await.ok();
    }

    /// Also finds out whether the group still has members.
    #[cfg(unix)]
    fn signal(&mut self, signal: rustix::process::Signal) {
        self.is_gone = self.is_gone || self.child.signal(signal.as_raw()).is_err();
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
    }
}
