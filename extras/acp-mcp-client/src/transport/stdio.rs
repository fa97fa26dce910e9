//! A server that is a child process, with one message on each line.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use acp_core::Limits;
use acp_core::transport::Inbound;
use acp_core::types::McpServerStdio;
use acp_transport_stdio::{Lines, Pipes, ProcessTree, Program};
use futures_util::stream::BoxStream;
use futures_util::{SinkExt, StreamExt};
use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ErrorCode, JsonRpcError, JsonRpcMessage,
    JsonRpcResponse, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use tokio::process::ChildStdin;
use tokio::sync::Mutex;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout_at};

use super::codec::{self, Heard};
use super::{MESSAGE_BYTES, Process};

/// How long a doubtful answer is held back. If it was a log line, the real one follows in this time.
const DOUBT: Duration = Duration::from_secs(1);

pub(crate) struct Stdio {
    stdin: Arc<Mutex<Lines<(), ChildStdin>>>,
    stdout: BoxStream<'static, io::Result<Inbound>>,
    unanswered: Unanswered,
    spread: SpreadObject,
}

/// The lines so far of an object that a pretty-printer has spread over several.
#[derive(Default)]
struct SpreadObject(Option<Vec<u8>>);

#[derive(Default)]
struct Unanswered {
    /// The requests that wait, each with its doubtful answer and the time at which that counts.
    requests: HashMap<RequestId, Option<(Instant, ServerJsonRpcMessage)>>,
    last_notification: Option<Instant>,
}

pub(crate) fn spawn(server: &McpServerStdio, cwd: Option<&Path>) -> io::Result<(Stdio, Process)> {
    let mut program = Program::new(&server.command).args(&server.args);
    if let Some(cwd) = cwd.filter(|cwd| cwd.is_dir()) {
        program = program.cwd(cwd);
    }
    for variable in &server.env {
        program = program.env(&variable.name, &variable.value);
    }
    let (tree, Pipes { stdin, stdout, stderr }) = ProcessTree::spawn(&program)?;
    let process = Process::watch(tree, stderr);
    let mut limits = Limits::default();
    limits.frame_bytes = MESSAGE_BYTES;
    let transport = Stdio {
        stdin: Arc::new(Mutex::new(Lines::new((), stdin, &limits))),
        stdout: Lines::new(stdout, (), &limits).take_until(process.silenced()).fuse().boxed(),
        unanswered: Unanswered::default(),
        spread: SpreadObject::default(),
    };
    Ok((transport, process))
}

impl Transport<RoleClient> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.unanswered.note_sent(&message);
        let stdin = self.stdin.clone();
        async move {
            let line = codec::encode(&message)?;
            stdin.lock().await.send(line).await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            // One read can hold thousands of log lines.
            consume_budget().await;
            let line = match self.unanswered.next_due() {
                Some(due) if due <= Instant::now() => None,
                Some(due) => timeout_at(due, self.stdout.next()).await.unwrap_or(None),
                None => self.stdout.next().await,
            };
            let heard = match line {
                Some(Ok(Inbound::Frame(line))) => match self.spread.gather(&line) {
                    Some(object) => codec::decode_spread(&object),
                    None => codec::decode(&line),
                },
                Some(Ok(Inbound::Oversized(start))) => codec::decode_oversized(&start),
                // Time is up or the output has ended, so no better answer will come.
                _ => return self.unanswered.take_doubtful(),
            };
            if let Some(message) = self.unanswered.admit(heard) {
                return Some(message);
            }
        }
    }

    /// rmcp drops the transport next, which closes the pipes.
    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpreadObject {
    /// Returns the object if `line` is its last. Only its own two braces are not indented.
    fn gather(&mut self, line: &[u8]) -> Option<Vec<u8>> {
        let line = line.trim_ascii_end();
        if line == b"{" {
            self.0 = Some(Vec::new());
        }
        self.0.take_if(|object| object.len() + line.len() > MESSAGE_BYTES);
        self.0.as_mut()?.extend_from_slice(line);
        self.0.take_if(|_| line == b"}")
    }
}

impl Unanswered {
    fn note_sent(&mut self, message: &ClientJsonRpcMessage) {
        match message {
            JsonRpcMessage::Request(request) => {
                self.requests.insert(request.id.clone(), None);
            }
            JsonRpcMessage::Notification(sent) => {
                self.last_notification = Some(Instant::now());
                if let ClientNotification::CancelledNotification(cancel) = &sent.notification
                    && let Some(id) = &cancel.params.request_id
                {
                    self.requests.remove(id);
                }
            }
            _ => {}
        }
    }

    /// The message, if it is to be passed on now.
    fn admit(&mut self, heard: Heard) -> Option<ServerJsonRpcMessage> {
        let (message, is_doubtful) = match heard {
            Heard::Message(message) => (message, false),
            Heard::Doubtful(message) => (message, true),
            Heard::Noise => return None,
        };
        let due = Instant::now() + DOUBT;
        match &message {
            JsonRpcMessage::Response(JsonRpcResponse { id, .. })
            | JsonRpcMessage::Error(JsonRpcError { id: Some(id), .. }) => {
                if !is_doubtful {
                    return self.requests.remove(id).and(Some(message));
                }
                let held = self.requests.get_mut(id)?;
                *held = Some((held.as_ref().map_or(due, |(due, _)| *due), message));
                None
            }
            // Without an id, it may be about any request.
            JsonRpcMessage::Error(JsonRpcError { error, .. }) => {
                if !self.may_be_about_a_notification(error.code) {
                    for (id, held) in self.requests.iter_mut().filter(|(_, held)| held.is_none()) {
                        *held = Some((due, JsonRpcMessage::error(error.clone(), Some(id.clone()))));
                    }
                }
                None
            }
            _ => Some(message),
        }
    }

    /// Careless servers answer a notification, or fail at it, with an error that has no id.
    fn may_be_about_a_notification(&self, code: ErrorCode) -> bool {
        let is_recent = self.last_notification.is_some_and(|sent| sent.elapsed() < DOUBT);
        code == ErrorCode::METHOD_NOT_FOUND || (is_recent && code != ErrorCode::PARSE_ERROR)
    }

    fn next_due(&self) -> Option<Instant> {
        self.requests.values().flatten().map(|(due, _)| *due).min()
    }

    /// The doubtful answer that has been held the longest.
    fn take_doubtful(&mut self) -> Option<ServerJsonRpcMessage> {
        let next = self.next_due()?;
        let mut taken =
            self.requests.extract_if(|_, held| held.as_ref().is_some_and(|it| it.0 == next));
        taken.next()?.1.map(|(_, answer)| answer)
    }
}
