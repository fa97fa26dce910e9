//! A load that the agent refuses leaves the session with the client that had it.

use acp_core::types::StopReason;

use crate::support::*;

/// Opens nothing for a request that has `_meta`.
struct Picky(World);

#[async_trait]
impl Agent for Picky {
    type Session = ();

    async fn open(&self, setup: &Setup) -> Result<()> {
        self.0.note(format!("{:?}", setup.kind()));
        setup.meta().map_or(Ok(()), |_| Err(Error::other("not so")))
    }

    async fn prompt(&self, (): &mut (), _: &Turn) -> Result<StopReason> {
        Ok(EndTurn)
    }
}

#[test]
fn the_old_owner_keeps_the_session_in_this_process_and_in_another() {
    for is_same_process in [true, false] {
        simulate(async |world| {
            let store = Arc::new(MemoryStore::new());
            let process =
                || Arc::new(AgentServer::new("a", "1", Picky(world.clone())).store(store.clone()));
            let agent = process();
            let (mut owner, session) = world.open(agent.clone()).await;
            let mut other =
                world.join(if is_same_process { agent } else { process() }, Peer::local()).await;

            let load = json!({ "sessionId": session, "cwd": "/project", "_meta": {} });
            assert_eq!(message(&other.call("session/load", load).await), "not so");
            assert_eq!(owner.turn(&session, "mine").await, "end_turn");
            assert_eq!(other.turn(&session, "mine").await, -32002);
            let expected = ["New", "Load", "Resume"];
            assert_eq!(world.notes(), expected[..if is_same_process { 3 } else { 2 }]);
        });
    }
}
