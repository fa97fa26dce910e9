//! The task of one connection.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use acp_core::BoxFuture;
use acp_core::transport::{Inbound, LinkState};
use bytes::Bytes;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hyper::Method;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::channels::User;
use super::follow::{Arrived, Follower};
use super::hello::greet;
use super::ledger::{Arrival, Ledger, Need};
use super::post::{Outcome, post};
use super::queue::{Kind, Post, Queue, Ticket};
use super::receipts::Receipts;
use super::shared::Shared;
use crate::wire::StreamKey;

/// How long the server has for the DELETE. Without one, it ends the connection by itself in time.
const DELETING: Duration = Duration::from_secs(2);
/// How long streams are still read after the connection has failed.
const READING_ON: Duration = Duration::from_secs(2);
/// How long requests wait for their stream. Its reader may be there although a proxy holds the response back,
/// and every server keeps output until it has one.
const OPENING: Duration = Duration::from_secs(2);
/// After so long a silence, a replay is taken to be over even if its marker has no answer.
const END_OF_REPLAY: Duration = Duration::from_secs(2);

type Input = mpsc::Sender<io::Result<Vec<Inbound>>>;

pub(super) async fn run(mut shared: Shared, user: User) {
    let User { mut frames, input, left, running: _running } = user;
    let greeted = left.run_until_cancelled(greet_until_connected(&mut shared, &mut frames, &input));
    let mut outcome = greeted.await.unwrap_or(Ok(()));
    if shared.is_connected() {
        let (receipts, (arrived, arrivals)) = (Receipts::default(), mpsc::channel(1));
        let connection = Connection::new(&shared, &receipts, arrived);
        outcome = connection.run(&mut frames, &input, arrivals, &left).await;
    }
    drop(frames);
    let report = left.run_until_cancelled(async move {
        if let Err(cause) = outcome {
            input.send(Err(cause)).await.ok();
        }
    });
    let delete = async {
        if shared.is_connected() {
            shared.send(shared.request(Method::DELETE, None, Bytes::new()), DELETING).await.ok();
        }
    };
    tokio::join!(report, delete);
}

async fn greet_until_connected(
    shared: &mut Shared,
    frames: &mut mpsc::Receiver<String>,
    input: &Input,
) -> io::Result<()> {
    while !shared.is_connected()
        && let Some(frame) = frames.recv().await
    {
        if let Some(answer) = greet(shared, frame.into()).await? {
            input.send(Ok(vec![Inbound::Frame(answer)])).await.ok();
        }
    }
    Ok(())
}

struct Connection<'a> {
    shared: &'a Shared,
    receipts: &'a Receipts,
    ledger: Ledger,
    queue: Queue,
    posts: FuturesUnordered<BoxFuture<'a, (Ticket, io::Result<Outcome>)>>,
    streams: HashMap<StreamKey, Stream>,
    /// Each gives `None` if its stream is no longer needed.
    followers: FuturesUnordered<BoxFuture<'a, Option<io::Result<()>>>>,
    arrived: mpsc::Sender<Arrived>,
    /// What the user has yet to be given. No stream is read meanwhile.
    inbox: Vec<Inbound>,
    is_reported_away: bool,
    /// When to stop holding frames back for a replay, if nothing arrives until then.
    replays_end_at: Option<Instant>,
    /// How the connection has ended. The streams are then read to their ends, and nothing is posted.
    outcome: Option<io::Result<()>>,
    ending: CancellationToken,
}

struct Stream {
    opened: CancellationToken,
    awaited_until: Instant,
    _needed: DropGuard,
}

impl<'a> Connection<'a> {
    fn new(shared: &'a Shared, receipts: &'a Receipts, arrived: mpsc::Sender<Arrived>) -> Self {
        let most = shared.limits.requests.max(shared.limits.sessions).saturating_mul(2);
        let mut connection = Self {
            shared,
            receipts,
            ledger: Ledger::new(shared.is_resumable, most),
            queue: Queue::default(),
            posts: FuturesUnordered::new(),
            streams: HashMap::new(),
            followers: FuturesUnordered::new(),
            arrived,
            inbox: Vec::new(),
            is_reported_away: false,
            replays_end_at: None,
            outcome: None,
            ending: CancellationToken::new(),
        };
        connection.open_stream(None);
        connection
    }

    async fn run(
        mut self,
        frames: &mut mpsc::Receiver<String>,
        input: &Input,
        mut arrivals: mpsc::Receiver<Arrived>,
        left: &CancellationToken,
    ) -> io::Result<()> {
        let (shared, mut is_away) = (self.shared, self.shared.is_away.subscribe());
        let mut receipts = pin!(self.receipts.send_all(shared));
        let mut out_of_time = pin!(left.cancelled().then(|()| sleep(shared.limits.settle)));
        let ending = self.ending.clone();
        let mut has_ended_long_ago = pin!(ending.cancelled().then(|()| sleep(READING_ON)).fuse());
        let mut has_sent_all = false;
        loop {
            self.start_what_is_due();
            let is_open = self.outcome.is_none();
            let has_read_all =
                self.followers.is_empty() && arrivals.is_empty() && self.inbox.is_empty();
            if (has_sent_all && self.queue.is_empty()) || (!is_open && has_read_all) {
                return self.outcome.unwrap_or(Ok(()));
            }
            let takes_frames = !has_sent_all && self.queue.has_room();
            let replays_end = self.replays_end_at.filter(|_| self.inbox.is_empty());
            tokio::select! {
                biased;
                Some((ticket, outcome)) = self.posts.next() => self.finish_post(ticket, outcome),
                frame = frames.recv(), if takes_frames => match frame {
                    Some(frame) if is_open => match self.ledger.address(frame) {
                        Ok(post) => self.queue.push(post),
                        Err(refusal) => self.inbox.push(Inbound::Frame(refusal.into())),
                    },
                    Some(_) => {}
                    None => has_sent_all = true,
                },
                room = input.reserve(), if !self.inbox.is_empty() => {
                    let batch = std::mem::take(&mut self.inbox);
                    room.map(|room| room.send(Ok(batch))).ok();
                }
                Err(cause) = &mut receipts, if shared.is_resumable && is_open => self.end(Err(cause)),
                Some(ended) = self.followers.next() => ended.into_iter().for_each(|it| self.end(it)),
                Ok(()) = is_away.changed(), if is_open && self.inbox.is_empty() => {
                    self.report_link(*is_away.borrow_and_update());
                }
                Some((stream, messages)) = arrivals.recv(), if self.inbox.is_empty() => {
                    messages.into_iter().for_each(|message| self.receive(&stream, message));
                    self.replays_end_at.iter_mut().for_each(|end| *end = Instant::now() + END_OF_REPLAY);
                }
                Some(()) = OptionFuture::from(replays_end.map(sleep_until)) => {
                    self.replays_end_at = None;
                    self.inbox.extend(self.ledger.release_answers().map(Inbound::Frame));
                    self.ledger.early.release_all();
                    self.receive_released();
                }
                () = &mut has_ended_long_ago => self.stop_reading_if_failed(),
                () = &mut out_of_time => return Ok(()),
            }
        }
    }

    /// A request waits until the stream on which its answer will come has a reader.
    fn start_what_is_due(&mut self) {
        if self.outcome.is_some() {
            return;
        }
        while let Some((session, need)) = self.ledger.next_change() {
            match need {
                Need::Stream => _ = self.open_stream(Some(session)),
                Need::Answer => {}
                Need::Nothing => _ = self.streams.remove(&Some(session)),
            }
        }
        while let Some((next, ticket)) = self.queue.start() {
            let opened = (matches!(next.kind, Kind::Request(_)) && next.session.is_some())
                .then(|| self.await_stream(&next.session));
            let shared = self.shared;
            self.posts.push(Box::pin(async move {
                OptionFuture::from(opened).await;
                (ticket, post(shared, next, ticket).await)
            }));
        }
    }

    /// A session that is not open gets its stream only now, so that requests which wait in the queue hold no socket.
    fn await_stream(&mut self, key: &StreamKey) -> impl Future + use<> {
        let Stream { opened, awaited_until, .. } = self.open_stream(key.clone());
        timeout_at(*awaited_until, opened.clone().cancelled_owned())
    }

    fn open_stream(&mut self, stream: StreamKey) -> &Stream {
        if self.streams.contains_key(&stream) {
            return &self.streams[&stream];
        }
        let (opened, unneeded) = (CancellationToken::new(), CancellationToken::new());
        let follower = Follower {
            shared: self.shared,
            receipts: self.receipts,
            last_event: None,
            stream: stream.clone(),
            arrived: self.arrived.clone(),
            opened: opened.clone(),
            ending: self.ending.clone(),
        };
        let awaited_until = Instant::now() + OPENING;
        self.followers.push(Box::pin(unneeded.clone().run_until_cancelled_owned(follower.run())));
        self.streams.entry(stream).or_insert(Stream {
            opened,
            awaited_until,
            _needed: unneeded.drop_guard(),
        })
    }

    fn receive(&mut self, stream: &StreamKey, message: Inbound) {
        let Inbound::Frame(frame) = message else { return self.inbox.push(message) };
        self.receive_frame(stream, frame);
        self.receive_released();
    }

    fn receive_released(&mut self) {
        while let Some((session, frame)) = self.ledger.early.next_released() {
            self.receive_frame(&Some(session), frame);
        }
    }

    fn receive_frame(&mut self, stream: &StreamKey, frame: Bytes) {
        match self.ledger.receive(stream, frame) {
            Arrival::Deliver(frame) => self.inbox.push(Inbound::Frame(frame)),
            Arrival::Await(marker) => {
                self.queue.push(marker);
                self.replays_end_at = Some(Instant::now() + END_OF_REPLAY);
            }
            Arrival::Early => self.replays_end_at = Some(Instant::now() + END_OF_REPLAY),
            Arrival::Drop => {}
        }
    }

    fn finish_post(&mut self, ticket: Ticket, outcome: io::Result<Outcome>) {
        let Some(Post { session, .. }) = self.queue.finish(ticket) else { return };
        match outcome {
            Ok(Outcome::Accepted) => {}
            Ok(Outcome::Answered(answer)) => self.receive(&session, Inbound::Frame(answer)),
            Ok(Outcome::Replaced(frame)) => {
                self.queue.push(Post::new(frame.into(), session, Kind::Other));
            }
            Err(cause) => self.end(Err(cause)),
        }
    }

    fn report_link(&mut self, is_away: bool) {
        if std::mem::replace(&mut self.is_reported_away, is_away) != is_away {
            let away = LinkState::Away { silent_for: Duration::ZERO };
            self.inbox.push(Inbound::Link(if is_away { away } else { LinkState::Back }));
        }
    }

    /// The server knows nothing of a failure on our side, and its turns would talk on for ever.
    fn stop_reading_if_failed(&mut self) {
        let is_closed = self.shared.is_closed_by_server.load(Ordering::Relaxed);
        if matches!(self.outcome, Some(Err(_))) && !is_closed {
            self.followers.clear();
        }
    }

    /// The first cause is the one that counts.
    fn end(&mut self, outcome: io::Result<()>) {
        self.outcome.get_or_insert(outcome);
        self.ending.cancel();
        (self.queue, self.posts) = Default::default();
    }
}
