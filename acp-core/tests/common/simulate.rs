use acp_testkit::Sim;

/// Runs `test` under several task orders.
#[track_caller]
pub(crate) fn simulate(test: impl AsyncFn(Sim)) {
    for seed in 0..20 {
        let sim = Sim::new(seed);
        sim.run(test(sim.clone()));
    }
}
