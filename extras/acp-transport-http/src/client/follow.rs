//! Reading one stream, over as many responses as that takes.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use acp_core::resumable::DialError;
use acp_core::transport::Inbound;
use acp_transport_ws::extend::Refused;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::decoder::{Decoded, Decoder};
use super::pool::{Failure, root_cause};
use super::receipts::Receipts;
use super::retries::{Retries, lost};
use super::shared::{Answer, Shared, silence};
use crate::wire::{ACKNOWLEDGE, EVENT_STREAM, LAST, LAST_EVENT_ID, StreamKey, lists_type};

/// From this size on, an event needs the [right](Shared::large_event) to be gathered.
const LARGE_BYTES: usize = 1 << 20;
/// Once the connection is ending, a stream that is silent for so long is taken to have said all.
const ENDING_SILENCE: Duration = Duration::from_secs(1);

/// A proxy may hold a response's head until its body starts, which on other servers is with a comment after
/// 15 seconds.
const FIRST_BYTE: Duration = Duration::from_secs(50);
/// A stream that has lasted for so long has worked, even if it had nothing to say.
const WORKING: Duration = Duration::from_secs(1);

/// Messages, and the stream that they have come on.
pub(super) type Arrived = (StreamKey, Vec<Inbound>);

pub(super) struct Follower<'a> {
    pub(super) shared: &'a Shared,
    pub(super) receipts: &'a Receipts,
    pub(super) stream: StreamKey,
    pub(super) arrived: mpsc::Sender<Arrived>,
    /// Cancelled once the server has given this stream its reader.
    pub(super) opened: CancellationToken,
    /// Cancelled when the connection is over. What is on its way is still read.
    pub(super) ending: CancellationToken,
    pub(super) last_event: Option<HeaderValue>,
}

/// How a response has ended.
enum End {
    /// As one does when its server has no more to say, or when a proxy has had enough.
    Finished,
    Cut(io::Error),
    /// With the server's word that the connection is over, and its reason.
    Last(String),
}

impl Follower<'_> {
    /// Returns only when the connection is over: without an error if the server has simply closed it.
    pub(super) async fn run(mut self) -> io::Result<()> {
        self.last_event = self.receipts.owed(&self.stream);
        let (mut retries, ending) = (Retries::new(self.shared), self.ending.clone());
        loop {
            let Some(opened) = ending.run_until_cancelled(self.open(&retries)).await else {
                return Ok(());
            };
            let failure = match opened {
                Ok(answer) => {
                    self.opened.cancel();
                    retries.note_answer();
                    DialError::Passing(match self.read(answer, &mut retries).await {
                        _ if ending.is_cancelled() => return Ok(()),
                        End::Last(reason) if reason.is_empty() => return Ok(()),
                        End::Last(reason) => return Err(closed(&reason)),
                        End::Finished if self.stream.is_none() && !self.can_resume() => {
                            return Ok(());
                        }
                        End::Finished => io::Error::other("the server has ended a stream"),
                        End::Cut(cause) if self.can_resume() => cause,
                        // Events may have been lost on the way, and nobody could tell.
                        End::Cut(cause) => return Err(lost(self.shared, &cause)),
                    })
                }
                Err(failure) => failure,
            };
            ending.run_until_cancelled(retries.pause(failure)).await.transpose()?;
        }
    }

    fn can_resume(&self) -> bool {
        self.shared.is_resumable || self.last_event.is_some()
    }

    async fn open(&self, retries: &Retries<'_>) -> Result<Answer, DialError> {
        let mut request = self.shared.request(Method::GET, self.stream.as_ref(), Bytes::new());
        request.headers_mut().extend(self.last_event.clone().map(|id| (LAST_EVENT_ID, id)));
        let is_resumable = self.shared.is_resumable;
        let sent =
            self.shared.send(request, if is_resumable { retries.patience() } else { FIRST_BYTE });
        let mut answer = sent.await.map_err(|Failure { cause, may_have_arrived }| {
            if is_resumable || !may_have_arrived || cause.kind() != io::ErrorKind::TimedOut {
                return DialError::Passing(cause);
            }
            DialError::Final(io::Error::new(
                cause.kind(),
                format!("{cause}; a proxy may be buffering its streams"),
            ))
        })?;
        let response = &mut answer.response;
        if response.status() == StatusCode::OK
            && lists_type(response.headers(), CONTENT_TYPE, EVENT_STREAM)
        {
            return Ok(answer);
        }
        let refused = Refused::read(response).await;
        Err(match refused.status {
            StatusCode::GONE => DialError::Final(io::Error::other(refused)),
            // For a session's stream, the official Rust server says that too when it has no room yet.
            StatusCode::NOT_FOUND if self.stream.is_none() && !self.shared.is_resumable => {
                DialError::Final(io::Error::other(refused))
            }
            _ => refused.into_dial_error(),
        })
    }

    async fn read(&mut self, mut answer: Answer, retries: &mut Retries<'_>) -> End {
        let (shared, started) = (self.shared, Instant::now());
        let (mut decoder, mut large_event) = (Decoder::new(shared.limits.frame_bytes), None);
        loop {
            let chunk = match self.next_chunk(&mut answer).await {
                Ok(Some(chunk)) => chunk,
                Ok(None) => return End::Finished,
                Err(cause) => return End::Cut(cause),
            };
            let Decoded { messages, comments, id } = decoder.decode(&chunk);
            if !messages.is_empty() || started.elapsed() > WORKING {
                retries.note_progress();
            }
            if !messages.is_empty() {
                self.arrived.send((self.stream.clone(), messages)).await.ok();
            }
            if let Some(id) = id {
                self.note_event(&id);
            }
            for comment in &comments {
                let comment = String::from_utf8_lossy(comment);
                match comment.split_once(' ').unwrap_or((&comment, "")) {
                    (ACKNOWLEDGE, _) => self.receipts.ask(),
                    (LAST, reason) => {
                        shared.is_closed_by_server.store(true, Ordering::Relaxed);
                        return End::Last(reason.chars().take(200).collect());
                    }
                    _ => {}
                }
            }
            if decoder.held_bytes() < LARGE_BYTES {
                large_event = None;
            } else if large_event.is_none() {
                large_event = Some(shared.large_event.lock().await);
            }
        }
    }

    /// Only our own server promises to say something at every ping.
    async fn next_chunk(&self, answer: &mut Answer) -> io::Result<Option<Bytes>> {
        let Answer { response, pool } = answer;
        let lease = if self.shared.is_resumable { self.shared.limits.lease } else { Duration::MAX };
        let ending_silence = async {
            self.ending.cancelled().await;
            let will_end = self.shared.is_closed_by_server.load(Ordering::Relaxed);
            sleep(if will_end { self.shared.limits.lease } else { ENDING_SILENCE }).await;
        };
        let frame = tokio::select! {
            biased;
            frame = timeout(lease, pool.while_in_use(response.body_mut().frame())) => frame,
            () = ending_silence => return Ok(None),
        };
        let Ok(frame) = frame else {
            self.shared.abandon(pool);
            return Err(silence(lease));
        };
        let frame = frame?.transpose().map_err(|error| root_cause(&error))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// An empty id means that there is none to go on from.
    fn note_event(&mut self, id: &[u8]) {
        self.last_event = HeaderValue::from_bytes(id).ok().filter(|id| !id.is_empty());
        if let Some(id) = self.last_event.clone().filter(|_| self.shared.is_resumable) {
            self.receipts.note(&self.stream, id);
        }
    }
}

fn closed(reason: &str) -> io::Error {
    let message = format!("the server closed the connection: {reason:?}");
    io::Error::new(io::ErrorKind::ConnectionAborted, message)
}
