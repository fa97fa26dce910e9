//! Our client and our agent, over one-frame pipes, with both sides flooding.

use std::sync::atomic::{AtomicUsize, Ordering};

use acp_core::agent::{AgentServer, Tool, Turn};
use acp_core::types::{Json, ReadTextFileRequest, StopReason};
use acp_core::{Extensions, ReadFiles, Roots};
use futures_util::future::join_all;

use crate::support::*;

const CHUNKS: usize = 30;

struct Large;

#[async_trait]
impl ReadFiles for Large {
    async fn read(&self, _: &Roots, _: ReadTextFileRequest) -> Result<String> {
        Ok("x".repeat(3000))
    }
}

fn small_limits() -> Limits {
    let mut limits = Limits::default();
    (limits.unsent_bytes, limits.unread_bytes_soft) = (1024, 2048);
    limits
}

fn agent(said: Arc<AtomicUsize>) -> AgentServer {
    let prompt = move |turn: Turn| {
        let said = said.clone();
        async move {
            for index in 0..CHUNKS {
                turn.say(index.to_string()).await?;
                said.fetch_add(1, Ordering::Relaxed);
                if index % 10 == 9 {
                    turn.run_tool(Tool::new("Read", &()), |_| turn.files().read("a"))
                        .await?
                        .expect("it was allowed");
                }
            }
            Ok(StopReason::EndTurn)
        }
    };
    let call_back = async |client: acp_core::agent::ClientHandle, _, params| {
        client.request_raw("_inner", &params).await
    };
    AgentServer::new("agent", "1", prompt)
        .closable()
        .extensions(Extensions::new().raw_requests(call_back))
        .limits(small_limits())
}

async fn converse(connection: &Connection) {
    let mut session = connection.new_session("/project").await.unwrap();
    session.prompt("x".repeat(2000)).await.unwrap();
    let mut said = Vec::new();
    while let Some(event) = session.next().await {
        said.extend(event.text().map(|text| text.parse::<usize>().unwrap()));
        match event {
            Event::Permission(request) => request.allow().unwrap(),
            Event::TurnEnded(end) => {
                assert_eq!(end.unwrap().stop_reason, StopReason::EndTurn);
                break;
            }
            Event::Update { .. } => {}
        }
    }
    assert!(said.into_iter().eq(0..CHUNKS));
}

/// A deadlock makes the runtime panic, and a timer that rescued one would show on the clock.
#[test]
fn both_sides_flood_and_call_back_without_deadlock() {
    simulate(async |sim| {
        let client = client().read_files(Large).limits(small_limits());
        let client =
            client.extensions(Extensions::new().raw_requests(async |_, _, params| Ok(params)));
        let connection =
            client.connect_in_memory(agent(Arc::default()), sim.clone()).await.unwrap();
        let params = Json::new(&["y".repeat(1500)]).unwrap();
        let calls = join_all((0..25).map(|_| connection.agent().request_raw("_outer", &params)));
        let (_, answers) = join(join_all((0..5).map(|_| converse(&connection))), calls).await;
        assert!(answers.iter().all(|answer| answer.as_ref() == Ok(&params)));

        connection.close().await;
        pass(&sim, 0).await;
        assert_eq!((sim.now(), sim.tasks()), (Duration::ZERO, 0));
    });
}

#[test]
fn a_client_that_does_not_read_holds_the_agent_within_both_bounds() {
    simulate(async |sim| {
        let said = Arc::new(AtomicUsize::new(0));
        let connection = client()
            .limits(small_limits())
            .connect_in_memory(agent(said.clone()), sim.clone())
            .await
            .unwrap();
        let sessions = join_all((0..5).map(|_| connection.new_session("/project"))).await;
        join_all(sessions.iter().flatten().map(|session| session.prompt("go"))).await;
        pass(&sim, 60).await;
        // Each session has credit for five chunks, and the client and the pipe hold about eight.
        assert!(said.load(Ordering::Relaxed) < 35, "{said:?}");
    });
}
