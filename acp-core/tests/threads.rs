//! An agent and a client on an executor that is not tokio: a thread for each task.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use acp_core::agent::{AgentServer, Tool, Turn};
use acp_core::client::{Client, Event};
use acp_core::store::MemoryStore;
use acp_core::types::StopReason;
use acp_core::{BoxFuture, Result, Runtime};
use futures_channel::oneshot;
use futures_executor::block_on;

#[derive(Clone)]
struct Threads(Instant);

impl Runtime for Threads {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn wall_time(&self) -> SystemTime {
        SystemTime::now()
    }

    fn random(&self) -> u128 {
        RandomState::new().hash_one(()).into()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let (ring, alarm) = oneshot::channel::<()>();
        thread::spawn(move || drop((thread::sleep(duration), ring)));
        Box::pin(async { alarm.await.unwrap_or(()) })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        thread::spawn(|| block_on(task));
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        thread::spawn(job);
    }
}

async fn prompt(turn: Turn) -> Result<StopReason> {
    let word = turn.run_tool(Tool::new("Think", &()), |_| turn.blocking(|| "again")).await?;
    loop {
        turn.say(word.unwrap_or("denied")).await?;
    }
}

#[test]
fn turns_stream_ask_and_are_cancelled_on_real_threads() -> Result<()> {
    block_on(async {
        let agent = AgentServer::new("agent", "1", prompt).store(MemoryStore::new());
        let agent =
            Client::new("client", "1").connect_in_memory(agent, Threads(Instant::now())).await?;
        let mut session = agent.new_session("/project").await?;
        for _ in 0..20 {
            let turn = session.prompt("go").await?;
            let end = loop {
                match session.next().await.expect("the session is open") {
                    Event::Permission(request) => request.allow()?,
                    Event::TurnEnded(end) => break end?,
                    event if event.text() == Some("again") => turn.cancel(),
                    event => assert_eq!(event.text(), None),
                }
            };
            assert_eq!(end.stop_reason, StopReason::Cancelled);
        }
        agent.close().await;
        Ok(())
    })
}
