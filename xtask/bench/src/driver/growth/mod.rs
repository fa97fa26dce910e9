//! Time and memory at one size and at ten times that.

mod agent;
mod command;
mod features;

use anyhow::{Context, Result};

use crate::Options;
use crate::report::{figure, percentile};

/// Seconds, and the peak memory in KiB.
type Cost = (f64, f64);

struct Row {
    name: &'static str,
    size: usize,
    job: Box<dyn Fn(usize) -> Result<Cost>>,
}

impl Row {
    fn new(name: &'static str, size: usize, job: impl Fn(usize) -> Result<Cost> + 'static) -> Self {
        Self { name, size, job: Box::new(job) }
    }

    /// The two sizes take turns, so that a busy spell of the machine does not fall on only one.
    fn print(&self, options: &Options) -> Result<()> {
        let size = options.size(self.size);
        let both = |_| Ok(((self.job)(size)?, (self.job)(10 * size)?));
        let (small, large) = (0..options.runs().min(3)).map(both).collect::<Result<_>>()?;
        let [(time, memory), (large_time, large_memory)] = [small, large].map(median);
        println!(
            "| {} | {} | {} | {} | {}× | {} | {} |",
            self.name,
            figure(size as f64),
            figure(time * 1e3),
            figure(large_time * 1e3),
            figure(large_time / time),
            figure(memory / 1024.0),
            figure(large_memory / 1024.0)
        );
        Ok(())
    }
}

fn median(costs: Vec<Cost>) -> Cost {
    let (seconds, memory) = costs.into_iter().unzip();
    (percentile(seconds, 0.5), percentile(memory, 0.5))
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let is_wanted = |row: &Row| row.name.contains(&options.only);
    let has_postgres = std::env::var_os("ACP_POSTGRES_URL").is_some();
    let rows = agent::rows().into_iter().chain(features::rows()).chain(command::rows());
    let rows = rows.chain(features::postgres_rows().filter(|_| has_postgres));
    println!("\n| Growth in | Size | Time, ms | At 10× | Ratio | Peak memory, MiB | At 10× |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for row in rows.filter(is_wanted) {
        row.print(options).context(row.name)?;
    }
    if !has_postgres && features::postgres_rows().any(|row| is_wanted(&row)) {
        println!("\nThe rows for PostgreSQL are left out, since `ACP_POSTGRES_URL` is not set.");
    }
    Ok(())
}
