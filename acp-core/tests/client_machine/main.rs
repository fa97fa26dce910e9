//! The client's machine by itself, through its public API, under any order of steps.
//!
//! The fuzz target `client` runs the same model.

mod agent;
mod model;
mod user;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// RPC-2, PERM-1, CANCEL-4, GAP-11
    #[test]
    fn the_machine_keeps_its_invariants(bytes in vec(any::<u8>(), 0..240)) {
        model::run(&bytes);
    }
}
