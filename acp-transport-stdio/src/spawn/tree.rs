use std::future::poll_fn;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use acp_core::Limits;
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::Program;
#[cfg(unix)]
use super::session::Session;

/// No console window opens for the child, and Ctrl-C in ours does not reach it.
#[cfg(windows)]
const APART_FROM_OUR_CONSOLE: process_wrap::tokio::CreationFlags = {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x0000_0200;
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    process_wrap::tokio::CreationFlags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW)
};

/// How long a child may take to end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grace {
    /// From the end of its input until it is asked to terminate.
    to_exit: Duration,
    /// From then until it is killed.
    to_terminate: Duration,
}

impl Grace {
    const BRIEF: Self =
        Self { to_exit: Duration::from_secs(2), to_terminate: Duration::from_millis(500) };

    /// An agent settles its turns and then saves. SIGTERM must wait for both, because it kills an
    /// agent that has no handler for it.
    pub(super) fn for_agent(limits: &Limits) -> Self {
        let to_save = Duration::from_secs(1);
        Self { to_exit: limits.settle.saturating_add(to_save), to_terminate: to_save }
    }

    #[cfg(unix)]
    pub(super) fn total(self) -> Duration {
        self.to_exit.saturating_add(self.to_terminate)
    }
}

/// A child process with all that it starts. Dropping it kills them all.
///
/// On Unix the child leads a session of its own. It has no controlling terminal, so a program that
/// would ask there, such as `ssh` or `sudo`, fails instead of being stopped. On Linux the whole session
/// is killed, and on other Unix systems the child's process group. On Windows it is a job object,
/// with no console window and out of the reach of Ctrl-C.
#[derive(Debug)]
pub struct ProcessTree {
    child: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    session: Session,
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
        command.wrap(process_wrap::tokio::ProcessSession);
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject).wrap(APART_FROM_OUR_CONSOLE);
        let child = command.wrap(KillOnDrop).spawn().map_err(|cause| program.explain(&cause))?;
        Ok(Self {
            #[cfg(unix)]
            session: Session::led_by(child.id()),
            child,
        })
    }

    /// Ready when the child itself has exited. What it started may live on.
    pub fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<ExitStatus>> {
        // The wake-up is kept by the child, so this future need not be.
        let status = ready!(self.child.inner_mut().wait().as_mut().poll(cx));
        #[cfg(unix)]
        self.session.leader_has_exited();
        Poll::Ready(status)
    }

    /// Kills the child and all that it started.
    pub fn kill(&mut self) {
        #[cfg(unix)]
        self.session.kill();
        #[cfg(not(unix))]
        self.child.start_kill().ok();
    }

    /// Ends a child whose stdin has been closed: waits briefly, asks it to terminate, then kills.
    pub async fn shut_down(self) {
        self.shut_down_within(Grace::BRIEF).await;
    }

    pub(super) async fn shut_down_within(mut self, grace: Grace) {
        if timeout(grace.to_exit, self.exit()).await.is_err() {
            #[cfg(unix)]
            self.session.terminate();
            timeout(grace.to_terminate, self.exit()).await.ok();
        }
        self.kill();
        self.exit().await;
    }

    async fn exit(&mut self) {
        poll_fn(|cx| self.poll_exit(cx)).await.ok();
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
    }
}
