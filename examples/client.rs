//! Sends one prompt to an agent: `cargo run --example client -- PROMPT PROGRAM ARGS…`.

use acp_core::client::{Client, Event};
use acp_transport_stdio::{Program, spawn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut words = std::env::args().skip(1);
    let (prompt, program) = words.next().zip(words.next()).ok_or("usage: PROMPT PROGRAM ARGS…")?;
    let agent = spawn(Client::new("client", "0.1.0"), Program::new(program).args(words)).await?;

    let mut session = agent.new_session(std::env::current_dir()?).await?;
    session.prompt(prompt).await?;
    while let Some(event) = session.next().await {
        // An agent's text must not drive the terminal.
        print!(
            "{}",
            event.text().unwrap_or("").replace(|c: char| c.is_control() && c != '\n', " ")
        );
        match event {
            Event::Permission(request) => request.reject(),
            Event::TurnEnded(end) => {
                println!("\n[{:?}]", end?.stop_reason);
                break;
            }
            Event::Update { .. } => {}
        }
    }
    agent.close().await;
    Ok(())
}
