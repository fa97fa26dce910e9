use std::future::poll_fn;
use std::io::{self, PipeReader, Read};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use acp_core::client::{RunningTerminal, Terminals};
use acp_core::types::{CreateTerminalRequest, TerminalExitStatus, TerminalOutputResponse};
use acp_core::{Error, Limits, Result, Roots, async_trait};
use acp_transport_stdio::{ProcessTree, Program};
use tokio::sync::{oneshot, watch};

use crate::tail::Tail;

/// How long output may follow the exit. A background process can keep the pipe open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(250);

/// Terminals as local processes, with stdout and stderr in one stream and no input.
///
/// Killing or releasing one ends [all that it started](ProcessTree). A `command` without `args` that is
/// not the name of a program is run as a [shell line](Program::shell), since several agents send it so.
#[derive(Clone, Copy, Debug)]
pub struct Processes;

struct Process {
    tree: Arc<Mutex<ProcessTree>>,
    tail: Arc<watch::Sender<Tail>>,
    status: watch::Receiver<Option<TerminalExitStatus>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[async_trait]
impl Terminals for Processes {
    async fn create(
        &self,
        roots: &Roots,
        request: CreateTerminalRequest,
    ) -> Result<Box<dyn RunningTerminal>> {
        let limit = request.output_byte_limit.and_then(|limit| limit.try_into().ok());
        let tail = Arc::new(watch::Sender::new(Tail::new(
            limit.unwrap_or(Limits::default().terminal_output_bytes),
        )));
        let (output, writer) = io::pipe()?;
        let streams = [Stdio::null(), writer.try_clone()?.into(), writer.into()];
        let tree =
            Arc::new(Mutex::new(ProcessTree::spawn_with(&program(roots, &request), streams)?));

        let (output_ended, last_output) = oneshot::channel::<()>();
        let collected = Arc::downgrade(&tail);
        std::thread::Builder::new().name("terminal".into()).spawn(move || {
            collect(output, &collected);
            drop(output_ended);
        })?;
        let (exited, status) = watch::channel(None);
        let watched = tree.clone();
        tokio::spawn(async move {
            let status = poll_fn(|cx| lock(&watched).poll_exit(cx)).await;
            tokio::time::timeout(LAST_OUTPUT, last_output).await.ok();
            exited.send_replace(Some(status.map(describe).unwrap_or_default()));
        });
        Ok(Box::new(Process { tree, tail, status }))
    }
}

fn program(roots: &Roots, request: &CreateTerminalRequest) -> Program {
    let in_place = |program: Program| {
        let program = program.cwd(request.cwd.as_ref().unwrap_or(&roots.cwd));
        request
            .env
            .iter()
            .fold(program, |program, variable| program.env(&variable.name, &variable.value))
    };
    let direct = in_place(Program::new(&request.command).args(&request.args));
    if !request.args.is_empty() || direct.find().is_ok() {
        return direct;
    }
    in_place(Program::shell(&request.command))
}

fn collect(mut output: PipeReader, tail: &Weak<watch::Sender<Tail>>) {
    let mut buffer = [0; 16 << 10];
    while let (Ok(count @ 1..), Some(tail)) = (output.read(&mut buffer), tail.upgrade()) {
        tail.send_modify(|tail| tail.push(&buffer[..count]));
    }
}

fn describe(status: ExitStatus) -> TerminalExitStatus {
    let mut described = TerminalExitStatus::new();
    described.exit_code = status.code().map(i32::cast_unsigned);
    #[cfg(unix)]
    if let Some(number) = std::os::unix::process::ExitStatusExt::signal(&status) {
        described.signal = Some(
            nix::sys::signal::Signal::try_from(number)
                .map_or(number.to_string(), |it| it.to_string()),
        );
    }
    described
}

#[async_trait]
impl RunningTerminal for Process {
    async fn output(&self) -> Result<TerminalOutputResponse> {
        let status = self.status.borrow().clone();
        let (text, is_truncated) = self.tail.borrow().text(status.is_some());
        let mut output = TerminalOutputResponse::new(text, is_truncated);
        output.exit_status = status;
        Ok(output)
    }

    async fn wait(&self) -> Result<TerminalExitStatus> {
        let mut status = self.status.clone();
        Ok(status
            .wait_for(Option::is_some)
            .await
            .map_err(Error::other)?
            .clone()
            .unwrap_or_default())
    }

    async fn kill(&self) -> Result<()> {
        lock(&self.tree).kill();
        self.wait().await.map(drop)
    }

    async fn follow(&self, position: &mut u64) -> Result<Option<String>> {
        let mut tail = self.tail.subscribe();
        loop {
            let has_exited = self.status.borrow().is_some();
            let text = tail.borrow_and_update().text_from(position, has_exited);
            // What the command has left running may write on for ever.
            if has_exited {
                *position = u64::MAX;
            }
            if !text.is_empty() || has_exited {
                return Ok(Some(text).filter(|text| !text.is_empty()));
            }
            tokio::select! {
                _ = tail.changed() => {}
                exit = self.wait() => drop(exit?),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        lock(&self.tree).kill();
    }
}
