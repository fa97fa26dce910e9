//! Moves frames between the two legs, and decides when the relay is over.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll};

use acp_types::{AgentCapabilities, RequestId, SessionId};
use futures_util::future::{join, select};
use futures_util::{SinkExt, StreamExt};

use super::leg::Leg;
use super::owners::{Claim, Holdings};
use super::{Proxy, Side};
use crate::agent::Peer;
use crate::rpc::AgentOutput;
use crate::transport::Transport;
use crate::{BoxFuture, Error, Result, Runtime};

/// Frames read from one side before the other gets its turn.
const FRAMES_PER_TURN: usize = 256;

pub(super) struct Relay<'a> {
    pub(super) proxy: &'a Proxy,
    runtime: &'a dyn Runtime,
    pub(super) client: Leg,
    pub(super) agent: Leg,
    pub(super) holdings: Holdings,
    /// By the id of the request that made them.
    pub(super) claims: BTreeMap<RequestId, Claim>,
    /// A request that waits for its claim. Nothing more is read from the client until it has gone.
    pub(super) parked: Option<(RequestId, SessionId, String)>,
    pub(super) agent_output: AgentOutput,
    pub(super) offer: Option<AgentCapabilities>,
    /// Runs until a remote client has sent `initialize`.
    pub(super) handshake: Option<BoxFuture<'static, ()>>,
    /// Runs while the agent is expected to settle something.
    patience: Option<BoxFuture<'static, ()>>,
}

pub(super) async fn run(
    proxy: &Proxy,
    client: Box<dyn Transport>,
    agent: Box<dyn Transport>,
    runtime: &dyn Runtime,
    peer: Peer,
) -> Result<()> {
    let mut relay = Relay {
        proxy,
        runtime,
        client: Leg::new(client),
        agent: Leg::new(agent),
        holdings: Holdings::new(proxy.owners.clone(), peer.principal),
        claims: BTreeMap::new(),
        parked: None,
        agent_output: AgentOutput::default(),
        offer: None,
        handshake: peer.is_remote.then(|| runtime.sleep(proxy.limits.handshake)),
        patience: None,
    };
    let outcome = poll_fn(|cx| relay.poll(cx)).await;
    if let Err(cause) = &outcome {
        // The rest may be the agent's stderr, which is for the operator.
        relay.fail_requests_of(
            Side::Client,
            &Error::other(cause.message().lines().next().unwrap_or_default()),
        );
    }

    let Relay { mut client, mut agent, holdings, .. } = relay;
    let (limits, has_failed) = (&proxy.limits, outcome.is_err());
    let end_client = async move {
        let last_frames = pin!(async {
            poll_fn(|cx| client.poll_write(cx, true)).await.ok();
            // Left unclosed, the transport can tell the client that this end was a failure.
            if !has_failed {
                client.transport.close().await.ok();
            }
        });
        select(last_frames, runtime.sleep(limits.settle)).await;
    };
    let end_agent = async move {
        select(poll_fn(|cx| agent.poll_write(cx, false)), runtime.sleep(limits.settle)).await;
        select(agent.transport.close(), runtime.sleep(limits.peer_exit())).await;
        // A claimant goes on when the holdings are dropped, which is after the agent is gone.
        drop((agent, holdings));
    };
    join(end_client, end_agent).await;
    outcome
}

impl Relay<'_> {
    pub(super) fn leg(&mut self, side: Side) -> &mut Leg {
        match side {
            Side::Client => &mut self.client,
            Side::Agent => &mut self.agent,
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        for session in self.holdings.poll_evictions(cx) {
            self.cancel_turns(Some(&session));
        }
        let mut has_more = self.unpark(cx);
        let mut paused = [None; 2];
        for (side, paused) in [Side::Client, Side::Agent].into_iter().zip(&mut paused) {
            let (read, ran_dry) = self.read(side, cx)?;
            // Flushing waits until the source has run dry, so a burst is written as one.
            if let Poll::Ready(Err(error)) =
                self.leg(side.other()).poll_write(cx, read < FRAMES_PER_TURN)
            {
                self.end(side.other(), Some(error))?;
                has_more = true;
            }
            has_more |= read > 0;
            *paused = (!ran_dry).then_some(side);
        }
        has_more |= paused.into_iter().flatten().any(|side| self.may_read(side));
        self.poll_deadlines(cx)?;
        if !self.client.can_read && self.client.asked.is_empty() {
            return Poll::Ready(Ok(()));
        }
        if has_more {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Each side is read at the pace of the other, and while it takes its own refusals.
    fn may_read(&mut self, side: Side) -> bool {
        let limit = self.proxy.limits.unsent_bytes;
        // A claimant must not wait for the old owner's socket, so the turn's end is read ahead of it.
        let reads_ahead = side == Side::Agent
            && self.client.queued_bytes > limit
            && self.holdings.unsettled().next().is_some();
        let room = if reads_ahead { self.proxy.limits.frame_bytes } else { limit };
        let is_parked = side == Side::Client && self.parked.is_some();
        let leg = self.leg(side);
        leg.can_read
            && leg.refusal_bytes <= limit
            && !is_parked
            && self.leg(side.other()).queued_bytes <= room
    }

    /// Returns how many frames it read, and whether the transport will wake us for more.
    fn read(&mut self, side: Side, cx: &mut Context<'_>) -> Result<(usize, bool)> {
        let mut count = 0;
        while count < FRAMES_PER_TURN && self.may_read(side) {
            match self.leg(side).transport.poll_next_unpin(cx) {
                Poll::Pending => return Ok((count, true)),
                Poll::Ready(Some(Ok(inbound))) => self.route(side, inbound),
                Poll::Ready(end) => self.end(side, end.and_then(Result::err))?,
            }
            count += 1;
        }
        Ok((count, false))
    }

    /// The agent's end is the relay's. The client's end starts the settling of its turns.
    fn end(&mut self, side: Side, error: Option<io::Error>) -> Result<()> {
        if side == Side::Agent {
            return Err(error.map_or(
                Error::disconnected("the agent closed the connection"),
                Error::disconnected,
            ));
        }
        if std::mem::take(&mut self.client.can_read) {
            self.cancel_turns(None);
            self.patience = None;
        }
        Ok(())
    }

    fn poll_deadlines(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.handshake.take_if(|deadline| deadline.as_mut().poll(cx).is_ready()).is_some() {
            self.end(Side::Client, None)?;
            cx.waker().wake_by_ref();
        }
        for session in self.holdings.unsettled().cloned().collect::<Vec<_>>() {
            if !self.is_working_in(&session) {
                self.holdings.settle(&session);
            }
        }
        if self.client.can_read && self.holdings.unsettled().next().is_none() {
            self.patience = None;
            return Ok(());
        }
        let time = self.proxy.limits.peer_settle();
        let patience = self.patience.get_or_insert_with(|| self.runtime.sleep(time));
        match patience.as_mut().poll(cx) {
            Poll::Ready(()) => {
                Err(Error::disconnected("the agent did not stop its work in time, and was ended"))
            }
            Poll::Pending => Ok(()),
        }
    }
}
