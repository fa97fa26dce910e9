//! The process of a server on stdio, and what can be said of its end.

use std::future::poll_fn;
use std::process::ExitStatus;
use std::time::Duration;

use acp_core::Secrets;
use acp_transport_stdio::{ProcessTree, StderrTail};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

/// How much of the end of stderr is reported.
const REPORTED_BYTES: usize = 2 << 10;
/// More is kept, so that a secret that reaches into the reported part is still recognized.
const KEPT_BYTES: usize = 32 << 10;
/// How long a pipe is read after the exit. It has no end while a child of the server holds it.
const LAST_OUTPUT: Duration = Duration::from_millis(250);
/// How long after the connection's end the exit may come.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it kills the server and all that it started.
pub(crate) struct Process {
    stderr: StderrTail,
    /// Has no status if the server was ended from here.
    exit: Shared<BoxFuture<'static, Option<ExitStatus>>>,
    shut_down: oneshot::Sender<()>,
}

impl Process {
    pub(super) fn watch(mut tree: ProcessTree, pipe: ChildStderr) -> Self {
        let (stderr, (shut_down, asked)) = (StderrTail::new(KEPT_BYTES), oneshot::channel());
        let reading = AbortOnDropHandle::new(tokio::spawn(keep_tail(pipe, stderr.clone())));
        let exit = tokio::spawn(async move {
            tokio::select! {
                status = poll_fn(|cx| tree.poll_exit(cx)) => {
                    timeout(LAST_OUTPUT, reading).await.ok();
                    status.ok()
                }
                asked = asked => {
                    if asked.is_ok() {
                        tree.shut_down().await;
                    }
                    None
                }
            }
        });
        Self { stderr, exit: exit.map(Result::unwrap_or_default).boxed().shared(), shut_down }
    }

    /// Ready once no more output can be the server's own.
    pub(super) fn silenced(&self) -> impl Future<Output = ()> + use<> {
        self.exit.clone().then(|_| sleep(LAST_OUTPUT))
    }

    /// How the server exited, for when its connection has ended.
    pub(crate) async fn exit_status(&self) -> Option<ExitStatus> {
        timeout(EXIT_PATIENCE, self.exit.clone()).await.ok().flatten()
    }

    /// The end of what the server has written to stderr.
    pub(crate) fn stderr(&self, secrets: &Secrets) -> String {
        secrets.blank_end(&self.stderr.text(), REPORTED_BYTES)
    }

    /// Gives a server whose stdin is closed some time to exit, and waits until it has.
    pub(crate) async fn shut_down(self) {
        self.shut_down.send(()).ok();
        self.exit.await;
    }
}

async fn keep_tail(mut pipe: ChildStderr, tail: StderrTail) {
    let mut chunk = vec![0; KEPT_BYTES];
    while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
        tail.push(&chunk[..count]);
    }
}
