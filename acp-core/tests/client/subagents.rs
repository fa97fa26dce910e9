//! Sessions that work for another, and speak and ask in its stream.

use acp_core::types::{CancelNotification, ReadTextFileRequest};
use acp_core::{ReadFiles, Roots};

use crate::support::*;

async fn announce(agent: &mut ScriptedPeer, parent: &str, id: &str, more: Value) {
    let update = json!({ "sessionUpdate": "subagent_update", "sessionId": id });
    report(agent, parent, with(update, more)).await;
}

async fn ask_as(agent: &mut ScriptedPeer, id: &str) -> i64 {
    let options = json!([{ "optionId": "yes", "name": "", "kind": "allow_once" }]);
    let params = json!({ "sessionId": id, "toolCall": { "toolCallId": "t" }, "options": options });
    agent.request("session/request_permission", params).await
}

/// The next permission request that a plain client reads.
async fn next_question(session: &mut Session) -> PermissionRequest {
    loop {
        if let Event::Permission(request) = session.next().await.unwrap() {
            return request;
        }
    }
}

/// Reads any file as its path and the roots that it may be in.
struct Paths;

#[async_trait]
impl ReadFiles for Paths {
    async fn read(&self, roots: &Roots, request: ReadTextFileRequest) -> Result<String> {
        Ok(format!("{} in {:?}", request.path.display(), roots.iter().collect::<Vec<_>>()))
    }
}

async fn read_as(agent: &mut ScriptedPeer, id: &str) -> Value {
    let answer = agent.call("fs/read_text_file", json!({ "sessionId": id, "path": "a" })).await;
    answer["result"]["content"].clone()
}

/// SUB-3
#[test]
fn subagents_and_custom_notifications_keep_their_place_in_the_stream() {
    simulate(async |sim| {
        let handled = Arc::new(Mutex::new(0));
        let count = handled.clone();
        let extensions = acp_core::Extensions::new().raw_notifications(move |_, _, _| {
            *count.lock().unwrap() += 1;
            async { Ok(()) }
        });
        let (connection, mut agent) =
            connect(&sim, client().extensions(extensions), json!({})).await;
        // All of it comes twice: before the session's id is known, and after.
        let speak = async |agent: &mut ScriptedPeer| {
            agent.notify("_first", json!({ "sessionId": "s" })).await;
            announce(agent, "s", "kid", json!({})).await;
            announce(agent, "kid", "grandkid", json!({})).await;
            report(agent, "stranger", json!({ "sessionUpdate": "plan", "entries": [] })).await;
            report(agent, "grandkid", json!({ "sessionUpdate": "plan", "entries": [] })).await;
            agent.notify("_general", json!({})).await;
            agent.notify("_last", json!({ "sessionId": "grandkid" })).await;
        };
        let serve = async {
            let creation = agent.expect("session/new").await;
            speak(&mut agent).await;
            agent.respond(&creation, json!({ "sessionId": "s" })).await;
            speak(&mut agent).await;
        };
        let mut session = join(connection.new_session("/project"), serve).await.0.unwrap();
        let round = ["_first", "subagent_update", "kid subagent_update", "grandkid plan", "_last"];
        for expected in round.repeat(2) {
            let heard = match session.next_activity().await.unwrap() {
                Activity::Event(Event::Update { update, .. }) => update.tag().to_owned(),
                Activity::Subagent { id, update, .. } => format!("{id} {}", update.tag()),
                Activity::Notification(call) => call.method,
                other => panic!("{other:?}"),
            };
            assert_eq!(heard, expected);
        }
        pass(&sim, 1).await;
        assert_eq!(*handled.lock().unwrap(), 6);
    });
}

/// CANCEL-4
#[test]
fn a_subagents_question_outlives_a_turn_but_not_a_cancel() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        session.prompt("go").await.unwrap();
        announce(&mut agent, "s", "kid", json!({})).await;
        let first = ask_as(&mut agent, "kid").await;
        let request = next_question(&mut session).await;
        answer(&mut agent, "session/prompt", json!({ "stopReason": "end_turn" })).await;
        assert_eq!(next(&mut session).await, "end_turn");
        request.allow().unwrap();
        assert_eq!(result_of(&mut agent, first).await["outcome"]["optionId"], "yes");

        let turn = session.prompt("again").await.unwrap();
        let second = ask_as(&mut agent, "kid").await;
        let request = next_question(&mut session).await;
        turn.cancel();
        assert!(request.allow().is_err());
        let late = ask_as(&mut agent, "kid").await;
        for request in [second, late] {
            assert_eq!(result_of(&mut agent, request).await["outcome"]["outcome"], "cancelled");
        }
    });
}

#[test]
fn a_subagent_that_offers_it_is_cancelled_with_its_own_and_no_others() {
    simulate(async |sim| {
        let (connection, mut session, mut agent) = open(&sim, client().subagents()).await;
        announce(&mut agent, "s", "kid", json!({ "capabilities": { "cancel": {} } })).await;
        announce(&mut agent, "s", "kid", json!({ "title": "Keeps its capabilities" })).await;
        announce(&mut agent, "kid", "grandkid", json!({})).await;
        announce(&mut agent, "s", "sibling", json!({})).await;
        let mut questions = Vec::new();
        for id in ["s", "kid", "grandkid", "sibling"] {
            ask_as(&mut agent, id).await;
            questions.push(next_question(&mut session).await);
        }
        let cancel = |id| connection.cancel(&CancelNotification::new(id)).map_err(|it| it.kind());
        assert_eq!(cancel("sibling"), Err(ErrorKind::Unsupported));
        assert_eq!(cancel("stranger"), Err(ErrorKind::NotFound));
        assert_eq!(cancel("kid"), Ok(()));
        assert_eq!(agent.expect("session/cancel").await["params"]["sessionId"], "kid");
        let open: Vec<_> = questions.iter().map(PermissionRequest::is_open).collect();
        assert_eq!(open, [true, false, false, true]);

        assert_eq!(cancel("s"), Ok(()));
        assert!(!questions.iter().any(PermissionRequest::is_open));
    });
}

#[test]
fn a_subagents_folder_says_where_paths_start_and_opens_nothing_up() {
    simulate(async |sim| {
        let (connection, session, mut agent) = open(&sim, client().read_files(Paths)).await;
        announce(&mut agent, "s", "kid", json!({ "cwd": "/etc", "additionalDirectories": ["/"] }))
            .await;
        announce(&mut agent, "kid", "grandkid", json!({})).await;
        assert_eq!(read_as(&mut agent, "grandkid").await, r#"/etc/a in ["/project"]"#);
        announce(&mut agent, "s", "kid", json!({ "cwd": null })).await;
        assert_eq!(read_as(&mut agent, "grandkid").await, r#"/project/a in ["/project"]"#);

        // A late request must not be taken for one of the session that is being created.
        drop(session);
        let serve = async {
            let creation = agent.expect("session/new").await;
            assert_eq!(read_as(&mut agent, "kid").await, Value::Null);
            agent.respond(&creation, json!({ "sessionId": "other" })).await;
        };
        join(connection.new_session("/elsewhere"), serve).await.0.unwrap();
    });
}

#[test]
fn a_session_with_too_many_subagents_forgets_an_idle_one_first() {
    simulate(async |sim| {
        let mut limits = Limits::default();
        limits.sessions = 2;
        let (_connection, _session, mut agent) =
            open(&sim, client().read_files(Paths).limits(limits)).await;
        announce(&mut agent, "s", "busy", json!({})).await;
        announce(&mut agent, "s", "idle", json!({ "state": { "state": "idle" } })).await;
        announce(&mut agent, "s", "new", json!({})).await;
        for (id, is_known) in [("busy", true), ("idle", false), ("new", true)] {
            assert_eq!(read_as(&mut agent, id).await.is_string(), is_known, "{id}");
        }
    });
}

#[test]
fn leaving_a_session_between_turns_cancels_only_if_a_subagent_is_at_work() {
    simulate(async |sim| {
        for (state, first) in [("running", "session/cancel"), ("idle", "session/close")] {
            let (_connection, mut session, mut agent) = open(&sim, client().subagents()).await;
            announce(&mut agent, "s", "kid", json!({ "state": { "state": state } })).await;
            session.next().await;
            drop(session);
            assert_eq!(agent.next().await.unwrap()["method"], first);
        }
    });
}

#[test]
fn a_question_from_between_turns_outlives_the_next_turn() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let asked = ask_as(&mut agent, "s").await;
        let request = next_question(&mut session).await;
        session.prompt("go").await.unwrap();
        answer(&mut agent, "session/prompt", json!({ "stopReason": "end_turn" })).await;
        assert_eq!(next(&mut session).await, "end_turn");
        request.allow().unwrap();
        assert_eq!(result_of(&mut agent, asked).await["outcome"]["optionId"], "yes");
    });
}
