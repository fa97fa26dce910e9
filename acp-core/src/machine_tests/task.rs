//! What a session's task does, cut at each of its awaits.

use std::sync::Arc;
use std::task::{Poll, Waker};

use acp_types::{CloseSessionResponse, PromptResponse, StopReason};

use super::World;
use super::pair::session;
use crate::Roots;
use crate::agent::machine::{Attachment, Notes, Step};
use crate::agent::{OpenKind, Principal};

#[derive(Default)]
pub(super) struct Task {
    stage: Stage,
    /// The epoch in the registry.
    lease: Option<u64>,
    pub(super) is_open: bool,
    pub(super) last_turn: Option<u64>,
    pub(super) has_returned: bool,
    pub(super) holds: usize,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Idle,
    /// With the attachment's number, and the previous owner's index and epoch.
    Claiming(u64, Option<(usize, Option<u64>)>),
    Running(u64),
    Settling,
}

impl Task {
    pub(super) fn is_in_turn(&self) -> bool {
        matches!(self.stage, Stage::Running(_) | Stage::Settling)
    }
}

pub(super) fn step(world: &mut World, index: usize) {
    let (id, waker, stage) = (session(), Waker::noop(), world.pairs[index].task.stage);
    if let Stage::Claiming(_, Some((previous, epoch))) = stage
        && world.pairs[previous].task.lease == epoch
    {
        return;
    }
    let pair = &mut world.pairs[index];
    let (agent, task) = (&mut pair.agent, &mut pair.task);
    match stage {
        Stage::Idle => match agent.poll_step(&id, waker) {
            Poll::Ready(Some(Step::Open(_))) => claim(world, index),
            Poll::Ready(Some(Step::Turn(number, _))) => {
                (task.stage, task.last_turn, task.has_returned) =
                    (Stage::Running(number), Some(number), false);
            }
            Poll::Ready(Some(Step::Detach | Step::Delete)) => {
                detach(world, index);
                world.pairs[index].agent.finish(&id, Ok(CloseSessionResponse::new()));
            }
            Poll::Ready(None) | Poll::Pending => {}
        },
        Stage::Claiming(number, _) => {
            task.stage = Stage::Idle;
            if let Poll::Ready(reason) = agent.poll_unwanted(&id, waker) {
                detach(world, index);
                return world.pairs[index].agent.finish::<()>(&id, Err(reason));
            }
            let attachment = Attachment {
                id: session(),
                number,
                roots: Roots::new("/", []),
                client: agent.client().unwrap(),
                asks: true,
            };
            agent.begin_open(Arc::new(attachment), None, Notes::default());
            agent.finish_open(&id, OpenKind::Resume);
            task.is_open = true;
        }
        Stage::Running(number) if task.has_returned || !agent.is_running(&id, number) => {
            agent.stop_turn(&id);
            task.stage = Stage::Settling;
        }
        Stage::Settling if agent.poll_quiet(&id, waker).is_ready() => {
            agent.wrap_up(&id, &Default::default());
            agent.finish_turn(&id, Ok(PromptResponse::new(StopReason::EndTurn)));
            task.stage = Stage::Idle;
        }
        Stage::Running(_) | Stage::Settling => {}
    }
}

fn claim(world: &mut World, index: usize) {
    let number = world.pairs[index].agent.attach(&session(), true).unwrap();
    let mut awaited = None;
    if world.pairs[index].task.lease.is_none() {
        let (epoch, previous) = world
            .registry
            .claim(&Principal::owner(), &session(), "/".as_ref(), (index, number), 9)
            .unwrap();
        world.pairs[index].task.lease = Some(epoch);
        if let Some((previous, attachment)) = previous {
            world.pairs[previous].agent.evict(&session(), attachment);
            awaited = Some((previous, world.pairs[previous].task.lease));
        }
    }
    let task = &mut world.pairs[index].task;
    (task.stage, task.is_open) = (Stage::Claiming(number, awaited), false);
}

fn detach(world: &mut World, index: usize) {
    let pair = &mut world.pairs[index];
    pair.agent.detach(&session());
    pair.task.is_open = false;
    pair.task.lease.take().into_iter().for_each(|epoch| world.registry.release(&session(), epoch));
}
