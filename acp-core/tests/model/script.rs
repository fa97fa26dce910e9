//! An agent that does what its prompt spells out, and checks nothing.

use std::future::pending;
use std::time::Duration;

use acp_core::agent::{Agent, Command, Permission, SessionHandle, Setup, Tool, Turn};
use acp_core::types::{
    ContentChunk, Meta, SessionConfigId, SessionConfigValue, SessionUpdate, StopReason,
};
use acp_core::{Error, Result, Runtime, async_trait};
use acp_testkit::{Sim, json};

use super::ledger::{Alive, Ledger};

/// Each letter is one thing that `Scripted::perform` does.
pub(crate) const SCRIPTS: &[&str] = &[
    "s", "ds.", "l", "a", "A.", "Aw", "hs.", "ps.", "bs", "rs", "Ws", "t", "df", "h!", "ks", "zs",
    "dhpaWts", "ak.",
];

pub(crate) const MODES: [&str; 3] = ["ask", "code", REFUSED_MODE];
const REFUSED_MODE: &str = "refused";

pub(crate) struct Scripted {
    pub(crate) sim: Sim,
    pub(crate) ledger: Ledger,
}

#[async_trait]
impl Agent for Scripted {
    type Session = Alive;

    async fn open(&self, setup: &Setup) -> Result<Alive> {
        let state = self.ledger.state(setup.session().id().as_str());
        self.sim.yield_now().await;
        Ok(state)
    }

    async fn prompt(&self, _: &mut Alive, turn: &Turn) -> Result<StopReason> {
        let (name, script) =
            turn.texts().next().and_then(|text| text.split_once(' ')).expect("a name and a script");
        let _handler = self.ledger.work(name);
        self.ledger.turn_starts(name);
        // In version 2, nothing else in the end of a turn says which it was.
        turn.set_response_meta(Meta::new(&json!({ "turn": name }))?);
        self.check_mode(turn.session());
        for letter in script.chars() {
            self.perform(letter, turn, name.to_owned()).await?;
        }
        self.ledger.facts().unfinished.remove(name);
        Ok(StopReason::EndTurn)
    }

    async fn configured(
        &self,
        session: &SessionHandle,
        _: &SessionConfigId,
        value: &SessionConfigValue,
    ) -> Result<()> {
        self.check_mode(session);
        self.sim.sleep(Duration::from_millis(50)).await;
        if *value == REFUSED_MODE.into() { Err(Error::other("no")) } else { Ok(()) }
    }
}

impl Scripted {
    fn check_mode(&self, session: &SessionHandle) {
        let is_allowed = session.mode() != Some(REFUSED_MODE.into());
        self.ledger.facts().require(
            is_allowed,
            "a refused mode is in force",
            session.id().as_str(),
        );
    }

    async fn perform(&self, letter: char, turn: &Turn, name: String) -> Result<()> {
        let (sim, ledger) = (self.sim.clone(), self.ledger.clone());
        let nap = |millis| self.sim.sleep(Duration::from_millis(millis));
        let say = {
            let (ledger, name) = (ledger.clone(), name.clone());
            async move |turn: Turn| {
                let chunk = ContentChunk::new("x".repeat(100)).with_message_id(&*name);
                turn.update(SessionUpdate::AgentThoughtChunk(chunk)).await?;
                *ledger.facts().unwritten.entry(name).or_default() += 100;
                Ok(())
            }
        };
        match letter {
            's' => say(turn.clone()).await?,
            'l' => loop {
                for _ in 0..50 {
                    say.clone()(turn.clone()).await.ok();
                }
                // Nothing else slows a turn that has no client, and the clock moves only when all wait.
                nap(5000).await;
            },
            'w' => nap(100).await,
            '.' => pending().await,
            'f' => return Err(Error::other("failed")),
            '!' => std::panic::resume_unwind(Box::new(())),
            'r' => drop(turn.files().read("a").await),
            'W' => drop(turn.files().write("a", "").await),
            't' => drop(turn.terminal(Command::new(name).args(["a"])).await?.wait().await),
            'd' | 'z' => {
                let work = ledger.work(&name);
                turn.defer(async move |turn| {
                    sim.sleep(Duration::from_millis(if letter == 'z' { 7000 } else { 50 })).await;
                    say(turn).await.map(|()| drop(work))
                });
            }
            'h' => {
                let (hold, work) = (turn.hold(), ledger.work(&name));
                self.sim.spawn(Box::pin(async move {
                    hold.cancelled().await;
                    sim.sleep(Duration::from_millis(50)).await;
                    say(Turn::clone(&hold)).await.ok();
                    drop(work);
                }));
            }
            'p' => {
                let work = ledger.work(&name);
                drop(turn.spawn(async move { pending::<Result<()>>().await.map(|()| drop(work)) }));
            }
            'b' => {
                let work = ledger.work(&name);
                turn.blocking(move || drop(work)).await?;
            }
            // Keeps the turn's handle, and uses it whenever.
            'k' => {
                let (turn, later) = (turn.clone(), nap(200));
                self.sim.spawn(Box::pin(async move { drop((later.await, say(turn).await)) }));
            }
            // Runs a tool, in the handler or later on a task that the turn does not know.
            'a' | 'A' => {
                let Permission::Allowed(approved) =
                    turn.tool_call(Tool::new(&name, &())).await?.ask().await?
                else {
                    return Ok(());
                };
                let tool = approved.run(move |_| {
                    ledger.tool_starts(&name);
                    let work = ledger.work(&name);
                    async move {
                        sim.sleep(Duration::from_millis(100)).await;
                        drop(work);
                        Ok(())
                    }
                });
                if letter == 'a' {
                    return tool.await;
                }
                let later = self.sim.yield_now();
                self.sim.spawn(Box::pin(async move { drop((later.await, tool.await)) }));
            }
            _ => unreachable!("not in any script"),
        }
        Ok(())
    }
}
