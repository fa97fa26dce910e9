//! A client that asks for version 2 of an agent that has only version 1.

use acp_core::types::{ProtocolVersion, ReadTextFileRequest};
use acp_core::{ReadFiles, Roots};

use super::*;

struct Files;

#[async_trait]
impl ReadFiles for Files {
    async fn read(&self, _: &Roots, _: ReadTextFileRequest) -> Result<String> {
        Ok("text".into())
    }
}

/// How agents take a version that they do not know: properly, by repeating its number, and by refusing.
fn first_answers() -> [Value; 3] {
    [
        json!({ "result": { "protocolVersion": 1 } }),
        json!({ "result": { "protocolVersion": 2, "agentCapabilities": {} } }),
        json!({ "error": { "code": -32602, "message": "clientCapabilities is missing" } }),
    ]
}

async fn refuse(agent: &mut ScriptedPeer, how: &Value) {
    let hello = agent.expect("initialize").await;
    assert_eq!(
        hello["params"],
        json!({ "protocolVersion": 2, "info": { "name": "client", "version": "1" }, "capabilities": {} })
    );
    agent.send(with(json!({ "id": hello["id"] }), how.clone())).await;
}

async fn agree(agent: &mut ScriptedPeer) {
    let hello = answer(agent, "initialize", json!({ "protocolVersion": 1 })).await;
    assert_eq!(
        (&hello["protocolVersion"], &hello["clientCapabilities"]["fs"]["readTextFile"]),
        (&json!(1), &json!(true))
    );
}

async fn read_file(connection: &Connection, agent: &mut ScriptedPeer) -> Value {
    let _session = start(connection, agent, json!({ "sessionId": "s" })).await;
    agent.call("fs/read_text_file", json!({ "sessionId": "s", "path": "/project/a" })).await
}

fn unchecked(transport: impl acp_core::transport::Transport) -> ScriptedPeer {
    let mut agent = ScriptedPeer::new(transport);
    agent.set_schema(None);
    agent
}

#[test]
fn over_one_transport_the_agent_is_initialized_again() {
    for how in first_answers() {
        simulate(async |sim| {
            let (ours, theirs) = in_memory();
            let mut agent = unchecked(theirs);
            let serve = async {
                refuse(&mut agent, &how).await;
                agree(&mut agent).await;
            };
            let connecting = client().read_files(Files).protocol_v2().connect(ours, sim.clone());
            let connection = join(connecting, serve).await.0.unwrap();
            assert_eq!(connection.hello().protocol_version, ProtocolVersion::V1);
            assert_eq!(read_file(&connection, &mut agent).await["result"]["content"], "text");
        });
    }
}

#[test]
fn where_it_can_be_the_agent_is_started_again() {
    for how in first_answers() {
        simulate(async |sim| {
            let ((first, refusing), (second, agreeing)) = (in_memory(), in_memory());
            let (mut refusing, mut agent, mut transports) =
                (unchecked(refusing), unchecked(agreeing), vec![second, first]);
            let serve = async {
                refuse(&mut refusing, &how).await;
                assert_eq!(refusing.next().await, None);
                refusing.close().await;
                agree(&mut agent).await;
            };
            let open = || std::future::ready(Ok(transports.pop().unwrap()));
            let connecting =
                client().read_files(Files).protocol_v2().connect_with(open, sim.clone());
            let connection = join(connecting, serve).await.0.unwrap();
            assert_eq!(read_file(&connection, &mut agent).await["result"]["content"], "text");
        });
    }
}

#[test]
fn an_agent_of_version_2_gets_no_files() {
    simulate(async |sim| {
        let (connection, mut agent) =
            greet(&sim, client().read_files(Files).protocol_v2(), hello()).await;
        agent.set_schema(None);
        assert_eq!(read_file(&connection, &mut agent).await["error"]["code"], -32601);
    });
}
