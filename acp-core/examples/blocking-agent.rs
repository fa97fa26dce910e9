//! An agent on the bare machines, with blocking I/O and no async runtime.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use acp_core::agent::Peer;
use acp_core::agent::machine::*;
use acp_core::transport::Inbound;
use acp_core::types::{ErrorCode, PromptResponse, StopReason};
use acp_core::{Budget, Error, Result};

/// Says each prompt back. Every job ends at once, so no deadline ever comes.
fn main() -> io::Result<()> {
    let (config, start) = (Arc::new(AgentConfig::new("blocking-agent", "0.1.0")), Instant::now());
    let budget = Budget::new("server_request_bytes", config.limits.server_request_bytes);
    let seed = RandomState::new().hash_one(start).into();
    let mut connection =
        Connection::new(config.clone(), Peer::local(), &budget, seed, start.elapsed());
    let (mut sessions, mut stdout) = (HashMap::new(), io::stdout().lock());

    for line in io::stdin().lock().split(b'\n') {
        let received = Received::decode(&Inbound::Frame(line?.into()), &config.limits);
        connection.handle_received(received, start.elapsed());
        loop {
            // Writing gives sessions credit, which is an event too.
            while let Some(frame) = connection.poll_transmit(start.elapsed()) {
                writeln!(stdout, "{frame}")?;
            }
            match connection.poll_event() {
                Some(ConnectionEvent::Session(input)) => {
                    let id = input.session().clone();
                    let new = || Session::new(config.clone(), id.clone());
                    let mut session = sessions.remove(&id).unwrap_or_else(new);
                    session.handle_input(input, SystemTime::now());
                    run_jobs(&mut session);
                    while let Some(output) = session.poll_output() {
                        connection.handle_output(session.id(), output, || start.elapsed());
                    }
                    sessions.extend((!session.is_finished()).then_some((id, session)));
                }
                Some(ConnectionEvent::Request(id, _)) => {
                    let unknown = Error::new(ErrorCode::METHOD_NOT_FOUND, "no such method");
                    connection.respond::<()>(&id, Err(unknown));
                }
                Some(ConnectionEvent::Notifications) => {
                    while connection.poll_notification().is_some() {}
                }
                Some(_) => {}
                None => break,
            }
        }
    }
    Ok(())
}

fn run_jobs(session: &mut Session) {
    while let Some(effect) = session.poll_effect() {
        let Effect::Start(ticket, job) = effect else { continue };
        let outcome = match job {
            Job::Sleep(_) => continue,
            Job::Open { .. } | Job::Save { .. } => Ok(Outcome::Saved(None)),
            Job::Prompt(request) => {
                let text: String =
                    request.prompt.iter().filter_map(|block| block.as_text()).collect();
                answer(session, ticket, &text)
            }
            _ => Ok(Outcome::Done),
        };
        session.finish(ticket, outcome, SystemTime::now());
    }
}

fn answer(session: &mut Session, turn: Ticket, text: &str) -> Result<Outcome> {
    // All earlier output has been written, so the session has credit for this.
    if session.send(Fence::Turn(turn), Update::Message(text))?.is_pending() {
        return Err(Error::other("the client is behind"));
    }
    Ok(Outcome::Response(PromptResponse::new(StopReason::EndTurn)))
}
