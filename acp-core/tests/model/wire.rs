//! A peer that sends and reads only when the model says so, and never waits.

use std::collections::VecDeque;

use acp_core::transport::{Inbound, Transport};
use acp_testkit::{Schema, Value, json};
use futures_util::{FutureExt, SinkExt, StreamExt};

use super::follower::Follower;

pub(crate) struct Wire {
    transport: Box<dyn Transport>,
    /// Every frame that it has handed over, and every one that it has read.
    pub(crate) sent: Vec<String>,
    pub(crate) read: Vec<String>,
    unsent: VecDeque<String>,
    /// The ids of our requests that have no answer yet.
    pub(crate) awaited: Vec<Value>,
    /// The other side's requests that we have not answered.
    pub(crate) questions: VecDeque<Value>,
    /// For a client of version 2.
    pub(crate) follower: Option<Follower>,
    pub(crate) has_ended: bool,
}

impl Wire {
    pub(crate) fn new(transport: impl Transport) -> Self {
        Self {
            transport: Box::new(transport),
            sent: Vec::new(),
            read: Vec::new(),
            unsent: VecDeque::new(),
            awaited: Vec::new(),
            questions: VecDeque::new(),
            follower: None,
            has_ended: false,
        }
    }

    pub(crate) fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.awaited.extend(message.get("id").filter(|_| message.get("method").is_some()).cloned());
        self.follower.iter_mut().for_each(|follower| follower.note_sent(&message));
        self.send_text(message.to_string());
    }

    pub(crate) fn send_text(&mut self, frame: String) {
        self.unsent.push_back(frame);
        self.pump();
    }

    /// Hands over one frame if the pipe has room.
    pub(crate) fn pump(&mut self) -> bool {
        let frame = self.unsent.front().cloned();
        let is_sent =
            frame.is_some_and(|frame| self.transport.feed(frame).now_or_never().is_some());
        self.transport.flush().now_or_never();
        self.sent.extend(self.unsent.pop_front_if(|_| is_sent));
        is_sent
    }

    pub(crate) fn read(&mut self) -> Option<Value> {
        let frame = loop {
            let inbound = self.transport.next().now_or_never()?.and_then(Result::ok);
            self.has_ended |= inbound.is_none();
            if let Inbound::Frame(frame) = inbound? {
                break frame;
            }
        };
        self.read.push(String::from_utf8_lossy(&frame).into_owned());
        let message: Value = serde_json::from_slice(&frame).expect("a frame is not JSON");
        if let Some(follower) = &mut self.follower {
            follower.note_read(&message);
            self.check_schema(&message);
        }
        match (message.get("method"), message.get("id")) {
            (Some(_), Some(_)) => self.questions.push_back(message.clone()),
            (None, Some(id)) if !id.is_null() => {
                let index = self.awaited.iter().position(|awaited| awaited == id);
                self.awaited.remove(
                    index.unwrap_or_else(|| {
                        panic!("a second answer, or one to no request: {message}")
                    }),
                );
            }
            _ => {}
        }
        Some(message)
    }

    /// A flood repeats one frame, which is checked once.
    fn check_schema(&self, message: &Value) {
        let is_repeat = matches!(&self.read[..], [.., before, last] if before == last);
        if let Some(method) =
            message["method"].as_str().filter(|it| !is_repeat && !it.starts_with('_'))
        {
            assert_eq!(Schema::V2.check_params(method, &message["params"]), Ok(()), "{message}");
        }
    }
}
