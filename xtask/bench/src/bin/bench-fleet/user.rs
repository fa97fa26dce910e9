//! A user who goes from server to server, often in mid-turn, and checks the history each time.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use acp_core::client::{Client, Connection, Event, Session};
use acp_core::types::{SessionId, SessionUpdate, StopReason};
use acp_transport_ws::{Key, Remote, connect};
use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep, timeout};

use crate::fleet::Fleet;
use crate::{KEY, random};

const TURNS_IN_A_SESSION: u64 = 50;
/// More than a lease and a restart together.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) answered: u64,
    left_in_mid_turn: u64,
    failed_turns: u64,
    histories_checked: u64,
    failed_openings: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.answered += other.answered;
        self.left_in_mid_turn += other.left_in_mid_turn;
        self.failed_turns += other.failed_turns;
        self.histories_checked += other.histories_checked;
        self.failed_openings += other.failed_openings;
    }
}

#[derive(Default)]
struct Conversation {
    id: Option<SessionId>,
    prompts: u64,
    answered: Vec<u64>,
}

pub(crate) async fn work_until(fleet: Arc<Fleet>, end: Instant) -> Result<Tally> {
    let (mut tally, mut conversation) = (Tally::default(), Conversation::default());
    // The last server's connection stays open until the next has the session.
    let mut last_visit = None;
    loop {
        ensure!(Instant::now() < end + PATIENCE, "a session cannot be opened any more");
        let Ok((connection, mut session, history)) =
            timeout(PATIENCE, open(&fleet, &conversation)).await?
        else {
            tally.failed_openings += 1;
            sleep(Duration::from_millis(200)).await;
            continue;
        };
        drop(last_visit.take());
        conversation.id = Some(session.id().clone());
        conversation.check(&history)?;
        tally.histories_checked += 1;
        if Instant::now() >= end {
            return Ok(tally);
        } else if conversation.prompts >= TURNS_IN_A_SESSION {
            connection.delete_session(session.id()).await.ok();
            conversation = Conversation::default();
            continue;
        }
        timeout(PATIENCE, conversation.talk(&mut session, &mut tally)).await??;
        last_visit = Some((connection, session));
    }
}

async fn open(fleet: &Fleet, conversation: &Conversation) -> Result<(Connection, Session, String)> {
    let remote = Remote::new(fleet.any_url())?.key(&Key::new(KEY)?)?;
    let connection = connect(Client::new("soak", "1"), &remote).await?;
    let Some(id) = &conversation.id else {
        let session = connection.new_session("/project").await?;
        return Ok((connection, session, String::new()));
    };
    let (mut session, mut history) =
        (connection.load_session(id, "/project").await?, String::new());
    while let Ok(Some(event)) =
        timeout(Duration::ZERO, tokio::task::unconstrained(session.next())).await
    {
        if let Event::Update { update: SessionUpdate::AgentMessageChunk(chunk), .. } = event {
            history += chunk.content.as_text().unwrap_or_default();
        }
    }
    Ok((connection, session, history))
}

impl Conversation {
    fn check(&self, history: &str) -> Result<()> {
        let words: Vec<_> = history.split_whitespace().collect();
        let place = |word: &&str| {
            Some((word.trim_matches(['<', '>']).parse::<u64>().ok()?, word.ends_with('>')))
        };
        ensure!(
            words.iter().map(place).is_sorted_by(|a, b| a < b),
            "a history repeats itself: {history}"
        );
        for turn in &self.answered {
            ensure!(
                history.contains(&format!("<{turn} {turn}> ")),
                "turn {turn} is lost: {history}"
            );
        }
        Ok(())
    }

    async fn talk(&mut self, session: &mut Session, tally: &mut Tally) -> Result<()> {
        for _ in 0..=random(6) {
            self.prompts += 1;
            let (turn, mut said) = (self.prompts, String::new());
            if session.prompt(turn.to_string()).await.is_err() {
                break;
            } else if random(6) == 0 {
                sleep(Duration::from_millis(random(100))).await;
                tally.left_in_mid_turn += 1;
                break;
            }
            let end = loop {
                match session.next().await {
                    Some(Event::TurnEnded(end)) => break end.ok().map(|it| it.stop_reason),
                    Some(event) => said += event.text().unwrap_or_default(),
                    None => break None,
                }
            };
            if end != Some(StopReason::EndTurn) {
                tally.failed_turns += 1;
                break;
            }
            // What comes before it is the rest of a turn that was joined.
            let own = said.find(&format!("<{turn} ")).map(|start| &said[start..]);
            ensure!(own == Some(&format!("<{turn} {turn}> ")), "turn {turn} arrived as {said:?}");
            self.answered.push(turn);
            tally.answered += 1;
        }
        Ok(())
    }
}
