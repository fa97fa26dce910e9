//! The real driver under random and exhaustive schedules, with the invariants checked throughout.

mod agent;
mod client;
#[path = "../common/commands.rs"]
mod commands;
#[path = "../common/flaky_store.rs"]
mod flaky_store;
#[path = "../common/follower.rs"]
mod follower;
mod layers;
mod ledger;
#[expect(dead_code, reason = "no link stays down here")]
#[path = "../common/network.rs"]
mod network;
mod script;
mod wire;

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::agent::{Action, Setting, World};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    /// RPC-2, RPC-4, CANCEL-2, CANCEL-3
    #[test]
    fn the_agent_keeps_its_invariants(bytes in vec(any::<u8>(), 0..400)) {
        agent::run_in(&[Setting::Local, Setting::Resumable, Setting::KeptTurns], &bytes);
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn the_client_keeps_its_invariants(bytes in vec(any::<u8>(), 0..400)) {
        client::run(&bytes);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    /// RPC-2, CANCEL-2, CANCEL-3
    #[test]
    fn the_invariants_hold_behind_layers(bytes in vec(any::<u8>(), 0..400)) {
        agent::run_in(&[Setting::Layered, Setting::LayeredResumable], &bytes);
    }
}

/// Calls `disturb` on each kind of turn, after each number of steps. The four pairs of versions take
/// turns, so that each meets every kind of turn, early and late, with a store and without.
fn at_every_step(setting: Setting, disturb: impl Fn(&mut World)) {
    for script in 0..script::SCRIPTS.len() as u8 {
        for steps in 0..30 {
            let mut world = World::new(steps, setting, script + steps / 2);
            world.act(0, Action::Prompt, script);
            // This one is held.
            if world.speaks_v2(0) {
                world.act(0, Action::Prompt, 0);
            }
            for _ in 0..steps {
                world.act(0, Action::Step, 0);
                world.act(0, Action::Read, 0);
                world.act(0, Action::Answer, 0);
            }
            disturb(&mut world);
            world.finish();
        }
    }
}

#[test]
fn every_kind_of_turn_is_cancelled_disconnected_and_taken_over_at_every_step() {
    for (connection, ending) in
        [(0, Action::Cancel), (0, Action::Disconnect), (0, Action::Close), (1, Action::Resume)]
    {
        at_every_step(Setting::Local, |world| world.act(connection, ending, 0));
    }
}

#[test]
fn every_kind_of_turn_is_cancelled_disconnected_and_taken_over_behind_layers() {
    let (endings, runs) =
        ([(0, Action::Cancel), (0, Action::Disconnect), (1, Action::Resume)], Cell::new(0));
    at_every_step(Setting::Layered, |world| {
        let (connection, ending) = endings[runs.replace(runs.get() + 1) % endings.len()];
        world.act(connection, ending, 0);
    });
}

#[test]
fn the_link_drops_at_every_step_of_every_kind_of_turn_and_each_frame_arrives_once() {
    at_every_step(Setting::Resumable, |world| {
        world.act(0, Action::Cut, 0);
        world.check_delivery();
    });
}

#[test]
fn every_kind_of_turn_is_left_and_joined_at_every_step() {
    for (leaves, joining) in [(true, Action::Load), (false, Action::Load), (false, Action::Resume)]
    {
        at_every_step(Setting::KeptTurns, |world| {
            if leaves {
                world.act(0, Action::Disconnect, 0);
            }
            world.act(1, joining, 0);
            for action in [Action::Step, Action::Read, Action::Answer].repeat(10) {
                world.act(1, action, 4);
            }
        });
    }
}
