//! The machines in pairs, several on one registry, with no tasks and no runtime.
//!
//! The test stands in for the driver, the session's task, the handler and the user, so it can order
//! their steps in any way.

mod pair;
mod task;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use self::pair::{Action, Pair};
use crate::agent::registry::Registry;

const PAIRS: usize = 3;

struct World {
    pairs: Vec<Pair>,
    /// An owner is the index of its pair and the number of its attachment.
    registry: Registry<(usize, u64)>,
}

impl World {
    fn new() -> Self {
        Self { pairs: (0..PAIRS).map(|_| Pair::new()).collect(), registry: Registry::new() }
    }

    fn act(&mut self, index: usize, action: Action) {
        match action {
            Action::Work => task::step(self, index),
            other => self.pairs[index].act(other),
        }
        self.pairs[index].check();
        assert!(self.pairs.iter().filter(|pair| pair.task.is_open).count() <= 1, "two owners");
        let is_held = self.pairs.iter().any(|pair| pair.task.is_open);
        assert!(!is_held || self.registry.len() == 1, "an open session has left the registry");
    }

    fn settle(&mut self) {
        for _ in 0..20 {
            for index in 0..PAIRS {
                [Action::ToAgent, Action::Work, Action::ToClient, Action::Read]
                    .into_iter()
                    .for_each(|action| self.act(index, action));
            }
        }
    }

    fn finish(mut self) {
        for index in 0..PAIRS {
            self.act(index, Action::Disconnect);
            self.act(index, Action::ReleaseHolds);
        }
        self.settle();
        self.pairs.iter_mut().for_each(Pair::check_empty);
        assert_eq!(self.registry.len(), 0);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// RPC-2, CANCEL-2, CANCEL-3, GAP-1
    #[test]
    fn the_invariants_hold_after_every_step(actions in vec((select(&[0, 0, 0, 0, 1, 2][..]), select(Action::MIX)), 0..200)) {
        let mut world = World::new();
        world.act(0, Action::Resume);
        world.settle();
        actions.into_iter().for_each(|(index, action)| world.act(index, action));
        world.finish();
    }
}

#[test]
fn a_takeover_in_mid_turn_on_the_wire() {
    let mut world = World::new();
    for (index, action) in [
        (0, Action::Resume),
        (0, Action::Prompt),
        (0, Action::Say),
        (0, Action::Ask),
        (1, Action::Resume),
    ] {
        world.act(index, action);
        world.settle();
    }
    insta::assert_snapshot!(format!(
        "old:\n{}\nnew:\n{}",
        world.pairs[0].transcript, world.pairs[1].transcript
    ));
    world.finish();
}
