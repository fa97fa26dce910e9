//! What differs from one user to the next.

use acp_core::types::{ReadTextFileRequest, WriteTextFileRequest};
use acp_core::{ReadFiles, Roots, WriteFiles};

use crate::support::*;

struct AnyFile;

#[async_trait]
impl ReadFiles for AnyFile {
    async fn read(&self, _: &Roots, _: ReadTextFileRequest) -> Result<String> {
        Ok("text".into())
    }
}

#[async_trait]
impl WriteFiles for AnyFile {
    async fn write(&self, _: &Roots, _: WriteTextFileRequest) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_user_reaches_only_their_own_folder_and_has_their_own_limits() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| turn.files().read("a").await.map(|_| EndTurn));
        let agent = agent
            .local_files(AnyFile)
            .remote_access_for(|user| {
                RemoteAccess::new().allow_root(format!("/homes/{}", user.as_str()))
            })
            .limits_for(|user, limits| {
                limits.sessions = if user.as_str() == "bob" { 1 } else { 2 }
            });
        let agent = Arc::new(agent);
        for (user, ending, second) in
            [("ann", json!("end_turn"), json!(null)), ("bob", json!(-32602), json!(-31000))]
        {
            let mut client = world.join(agent.clone(), Peer::remote(Principal::new(user))).await;
            let in_anns = json!({ "cwd": "/homes/ann", "mcpServers": [] });
            let session = client.call("session/new", in_anns).await["result"]["sessionId"].clone();
            assert_eq!(client.turn(&session, "read").await, ending);
            assert_eq!(*code(&client.call("session/new", new_session()).await), second);
        }
    });
}
