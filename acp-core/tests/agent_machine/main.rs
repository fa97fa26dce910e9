//! The agent's machines by themselves, through their public API, under any order of steps and with
//! clients of both versions.
//!
//! The fuzz target `agent` runs the same model.

mod client;
mod engine;
#[path = "../common/follower.rs"]
mod follower;
mod model;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// RPC-2, RPC-4, CANCEL-2, CANCEL-3, PERM-1, CONF-1
    #[test]
    fn the_machines_keep_their_invariants(bytes in vec(any::<u8>(), 0..360)) {
        model::run(&bytes);
    }
}
