//! `_meta` and further members, on requests and answers that the library handles.

use acp_core::types::*;

use crate::support::{Result, *};

/// Answers with the request's method and `_meta`, and tries to replace a member of the library's.
fn mirror() -> Result<()> {
    let request = CurrentRequest::get().unwrap();
    let (method, got) = (request.method().name(), request.meta());
    request.add_answer_meta(Meta::new(&json!({ "method": method }))?);
    request.add_answer_meta(Meta::new(&json!({ "got": got }))?);
    let mut members = UnknownMembers::default();
    members.insert("region", "eu");
    if request.method() == Method::SessionNew {
        members.insert("sessionId", "forged");
    }
    request.add_answer_members(&members);
    Ok(())
}

struct Mirror;

#[async_trait]
impl Agent for Mirror {
    type Session = ();

    async fn open(&self, _: &Setup) -> Result<()> {
        mirror()
    }

    async fn prompt(&self, (): &mut (), _: &Turn) -> Result<StopReason> {
        assert!(CurrentRequest::get().is_none());
        Ok(EndTurn)
    }

    async fn configured(
        &self,
        _: &SessionHandle,
        _: &SessionConfigId,
        _: &SessionConfigValue,
    ) -> Result<()> {
        mirror()
    }

    async fn close(&self, (): ()) {
        if CurrentRequest::get().is_some() {
            mirror().unwrap();
        }
    }
}

#[test]
fn every_callback_reads_its_request_and_adds_to_its_answer() {
    simulate(async |world| {
        let login = Login::new([AuthMethodAgent::new("key", "Key")], async |_, _| mirror())
            .logout(async |_| mirror());
        let history = OwnHistory::new(async |_, id| Ok(Some(SessionInfo::new(id, "/project"))))
            .resume()
            .list(async |_, _| mirror().map(|()| ListSessionsResponse::new([])))
            .delete(async |_, _| mirror())
            .set_title(async |_, request| mirror().map(|()| request.title));
        let modes = SessionModeState::new("a", [SessionMode::new("a", "A")]);
        let agent =
            AgentServer::new("mirror", "1", Mirror).login(login).own_history(history).modes(modes);
        let agent = agent.edit_hello(|hello| hello.unknown.insert("region", "eu"));
        let mut client = world.join(agent, Peer::local()).await;
        assert_eq!(client.received()[0]["result"]["region"], "eu");

        let methods = "authenticate session/new session/resume session/resume session/set_mode \
                       session/set_config_option session/set_title session/list session/close session/delete logout";
        for method in methods.split_whitespace() {
            let params = json!({
                "_meta": { "trace": method }, "methodId": "key", "cwd": "/project", "mcpServers": [],
                "sessionId": "s", "modeId": "a", "configId": "mode", "value": "a", "title": "Mine",
            });
            let answer = client.call(method, params).await["result"].clone();
            assert_eq!(answer["_meta"], json!({ "method": method, "got": { "trace": method } }));
            assert!(answer["region"] == "eu" && answer["sessionId"] != "forged", "{answer}");
            if method == "session/set_mode" {
                assert_eq!(client.turn(&json!("s"), "go").await, "end_turn");
            }
        }
    });
}
