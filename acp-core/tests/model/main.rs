//! The real driver under random and exhaustive schedules, with the invariants checked throughout.

mod agent;
mod client;
#[path = "../common/flaky_store.rs"]
mod flaky_store;
mod ledger;
mod script;
mod wire;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::agent::{Action, World};

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// RPC-2, RPC-4, CANCEL-2, CANCEL-3
    #[test]
    fn the_agent_keeps_its_invariants(bytes in vec(any::<u8>(), 0..400)) {
        agent::run(&bytes);
    }

    #[test]
    fn the_client_keeps_its_invariants(bytes in vec(any::<u8>(), 0..400)) {
        client::run(&bytes);
    }
}

#[test]
fn every_kind_of_turn_is_cancelled_disconnected_and_taken_over_at_every_step() {
    for script in 0..script::SCRIPTS.len() as u8 {
        for steps in 0..30 {
            for (connection, ending) in [
                (0, Action::Cancel),
                (0, Action::Disconnect),
                (0, Action::Close),
                (1, Action::Resume),
            ] {
                let mut world = World::new(steps);
                world.act(0, Action::Prompt, script);
                for _ in 0..steps {
                    world.act(0, Action::Step, 0);
                    world.act(0, Action::Read, 0);
                    world.act(0, Action::Answer, 0);
                }
                world.act(connection, ending, 0);
                world.finish();
            }
        }
    }
}
