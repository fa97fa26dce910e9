//! `sdk-peer agent [--threads] [--deaf] [--listen ADDR]`,
//! `sdk-peer client TURNS PROMPT (URL | PROGRAM ARGS…)` or `sdk-peer tour URL FILE`.

mod agent;
mod client;
mod tour;

use tokio::runtime::Builder;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn main() -> Outcome {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let mut runtime = if words.contains(&"--threads") {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let runtime = runtime.enable_all().build()?;
    match words[..] {
        ["agent", .., "--listen", address] => runtime.block_on(agent::listen(address)),
        ["agent", ..] => runtime.block_on(agent::on_pipes(words.contains(&"--deaf"))),
        ["client", turns, prompt, ref agent @ ..] => {
            runtime.block_on(client::run(turns.parse()?, prompt, agent))
        }
        ["tour", url, file] => runtime.block_on(tour::run(url, file)),
        _ => Err("unknown command".into()),
    }
}
