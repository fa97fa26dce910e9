//! The checker's end of one connection. It shows each frame to the rules, and answers the agent.

use std::io;
use std::time::Duration;

use acp_core::proxy::Side;
use acp_core::transport::{Flow, Inbound, Transport};
use acp_core::{BoxFuture, Runtime};
use acp_types::{CancelledPermissionOutcome, CreateElicitationResponse, Method};
use futures_util::future::{Either, select};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};

use super::Checker;
use super::observer::{Conversation, Inspection};
use crate::{Transcript, permission};

/// An agent that sends more than this on one connection is not followed further.
const MOST_BYTES: usize = 64 << 20;

pub(super) struct Connection<'a, T> {
    pub(super) checker: &'a mut Checker,
    pub(super) runtime: &'a dyn Runtime,
    pub(super) scenario: &'static str,
    transport: T,
    pub(super) conversation: Conversation,
    pub(super) transcript: Transcript,
    received_bytes: usize,
    pub(super) questions: Questions,
    /// Why a transport that connects only with its first frame could not.
    pub(super) never_reached: Option<io::Error>,
}

/// What becomes of the agent's permission requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Questions {
    Deny,
    /// The next one has its turn cancelled.
    Interrupt,
    /// The turn has been cancelled.
    Cancel,
    /// The scenario answers them.
    Leave,
    /// The same, once one has come.
    Left,
}

impl Questions {
    fn are_left(self) -> bool {
        matches!(self, Self::Leave | Self::Left)
    }
}

impl<'a, T: Transport> Connection<'a, T> {
    pub(super) fn new(
        checker: &'a mut Checker,
        runtime: &'a dyn Runtime,
        scenario: &'static str,
        transport: T,
    ) -> Self {
        Self {
            conversation: Conversation::new(checker.report.version),
            checker,
            runtime,
            scenario,
            transport,
            transcript: Transcript::new(),
            received_bytes: 0,
            questions: Questions::Deny,
            never_reached: None,
        }
    }

    /// Goes on over another transport, once this one is closed.
    pub(super) fn restart(&mut self, transport: T) {
        self.transport = transport;
        self.conversation.start_again();
    }

    pub(super) async fn close(&mut self) {
        select(self.transport.close(), self.runtime.sleep(self.checker.options.deadline)).await;
    }

    pub(super) fn patience(&self) -> Duration {
        let options = &self.checker.options;
        if self.conversation.is_in_turn() { options.turn_deadline } else { options.deadline }
    }

    /// The agent's next message, or nothing at the deadline. An error says why none will come.
    pub(super) async fn receive(
        &mut self,
        deadline: &mut BoxFuture<'static, ()>,
    ) -> Result<Option<Value>, String> {
        loop {
            let frame = match select(&mut *deadline, self.transport.next()).await {
                Either::Left(_) => return Ok(None),
                Either::Right((Some(Ok(Inbound::Frame(frame))), _))
                    if self.received_bytes < MOST_BYTES =>
                {
                    frame
                }
                Either::Right((Some(Ok(Inbound::Link(_))), _)) => continue,
                Either::Right((Some(Ok(_)), _)) => return Err("more than the checker takes".into()),
                // The further lines are the end of its stderr, which has its own place in a report.
                Either::Right((Some(Err(error)), _)) => {
                    let cause = error.to_string().lines().next().unwrap_or_default().into();
                    if error.kind() == io::ErrorKind::NotConnected && self.received_bytes == 0 {
                        self.never_reached = Some(error);
                    }
                    return Err(cause);
                }
                Either::Right((None, _)) => return Err("the agent closed the connection".into()),
            };
            self.received_bytes += frame.len();
            if let Some(message) = self.observe(Side::Agent, &frame) {
                if message.get("method").is_some() && message.get("id").is_some() {
                    self.refuse(&message).await?;
                }
                return Ok(Some(message));
            }
        }
    }

    pub(super) async fn send(&mut self, frame: &str) -> Result<(), String> {
        let message = self.observe(Side::Client, frame.as_bytes()).unwrap_or_default();
        if matches!(message["method"].as_str(), Some("session/cancel" | "session/close"))
            && !self.questions.are_left()
        {
            self.questions = Questions::Cancel;
        }
        let patience = self.runtime.sleep(self.checker.options.deadline);
        match select(self.transport.send(frame.into()), patience).await {
            Either::Left((sent, _)) => sent.map_err(|error| error.to_string()),
            Either::Right(_) => Err("the agent does not read its input".into()),
        }
    }

    pub(super) async fn cancel(&mut self, session: &Value) -> Result<(), String> {
        let params = json!({ "sessionId": session });
        self.send(
            &json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": params }).to_string(),
        )
        .await
    }

    fn observe(&mut self, from: Side, frame: &[u8]) -> Option<Value> {
        self.transcript.tap()(if from == Side::Agent { Flow::Received } else { Flow::Sent }, frame);
        let mut inspection = Inspection {
            report: (from == Side::Agent).then_some(&mut self.checker.report),
            conversation: &mut self.conversation,
            place: self.scenario,
            from,
            text: &String::from_utf8_lossy(frame),
            time: None,
        };
        inspection.frame(str::from_utf8(frame).is_ok(), self.checker.options.is_stdio)
    }

    /// The checker allows no tool, fills in no form and serves no other method.
    async fn refuse(&mut self, request: &Value) -> Result<(), String> {
        let params = &request["params"];
        let (member, outcome) = match request["method"].as_str().and_then(Method::from_name) {
            Some(Method::SessionRequestPermission) if self.questions.are_left() => {
                self.questions = Questions::Left;
                return Ok(());
            }
            Some(Method::SessionRequestPermission) => {
                if self.questions == Questions::Interrupt {
                    self.cancel(&params["sessionId"]).await?;
                }
                let outcome = match permission::choices(params) {
                    Some(question) if self.questions == Questions::Deny => question.denial(),
                    _ => CancelledPermissionOutcome::new().into(),
                };
                ("result", json!({ "outcome": outcome }))
            }
            Some(Method::ElicitationCreate) if self.conversation.client_offers("/elicitation") => {
                ("result", json!(CreateElicitationResponse::decline()))
            }
            _ => ("error", json!({ "code": -32601, "message": "Method not found" })),
        };
        self.send(&json!({ "jsonrpc": "2.0", "id": request["id"], member: outcome }).to_string())
            .await
    }
}
