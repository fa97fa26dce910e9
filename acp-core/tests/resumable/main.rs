//! Resumable connections: the machine by itself, and then between a real client and a real agent.

mod absence;
mod model;
#[path = "../common/network.rs"]
mod network;
#[path = "../common/simulate.rs"]
mod simulate;
mod transport;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_frame_arrives_once_and_in_order(actions in vec(any::<u8>(), 0..300)) {
        model::run(&[&[0], &actions[..]].concat());
    }

    #[test]
    fn no_line_of_a_peers_makes_it_panic(lines in "((#ack [0-9]|#ack x|#last|#new|frame|)\n){0,30}") {
        model::run(&[&[1], lines.as_bytes()].concat());
    }
}
