//! Telling the server of a resumable connection which events have arrived, and that we are still here.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Mutex;

use acp_core::resumable::DialError;
use acp_transport_ws::extend::Refused;
use bytes::Bytes;
use hyper::header::HeaderValue;
use hyper::{Method, StatusCode};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::retries::Retries;
use super::shared::Shared;
use crate::sync::lock;
use crate::wire::{LAST_EVENT_ID, StreamKey};

#[derive(Default)]
pub(super) struct Receipts {
    /// The last event of each stream, until the server has been told of it.
    owed: Mutex<BTreeMap<StreamKey, HeaderValue>>,
    asked: Notify,
}

impl Receipts {
    pub(super) fn note(&self, stream: &StreamKey, last_event: HeaderValue) {
        lock(&self.owed).insert(stream.clone(), last_event);
    }

    /// What a stream that was closed must say when it is opened again, so that nothing comes twice.
    pub(super) fn owed(&self, stream: &StreamKey) -> Option<HeaderValue> {
        lock(&self.owed).get(stream).cloned()
    }

    pub(super) fn ask(&self) {
        self.asked.notify_one();
    }

    /// Sends them when the server asks, and all at every ping. Fails when the connection does.
    pub(super) async fn send_all(&self, shared: &Shared) -> io::Result<Infallible> {
        let mut last_sent = Instant::now();
        loop {
            let until_ping = shared.limits.ping.saturating_sub(last_sent.elapsed());
            let is_asked = timeout(until_ping, self.asked.notified()).await.is_ok();
            let mut owed = lock(&self.owed).clone();
            if owed.is_empty() && !is_asked {
                owed.insert(None, 0.into());
            }
            for (stream, last_event) in owed {
                last_sent = Instant::now();
                send(shared, &stream, &last_event).await?;
                lock(&self.owed).retain(|key, newest| *key != stream || *newest != last_event);
            }
        }
    }
}

async fn send(shared: &Shared, stream: &StreamKey, last_event: &HeaderValue) -> io::Result<()> {
    let mut retries = Retries::new(shared);
    loop {
        // It has no message, but a firewall may insist on JSON.
        let mut request = shared.request(Method::POST, stream.as_ref(), Bytes::from_static(b"{}"));
        request.headers_mut().insert(LAST_EVENT_ID, last_event.clone());
        let failure = match shared.send(request, retries.patience()).await {
            Ok(answer) if answer.response.status() == StatusCode::ACCEPTED => {
                retries.note_answer();
                return Ok(());
            }
            Ok(mut answer) => Refused::read(&mut answer.response).await.into_dial_error(),
            Err(failure) => DialError::Passing(failure.cause),
        };
        retries.pause(failure).await?;
    }
}
