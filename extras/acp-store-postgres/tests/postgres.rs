//! Against a real server, which `cargo xtask postgres` starts.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use acp_core::agent::{AgentServer, Principal, Tool, Turn};
use acp_core::store::{Batch, Epoch, Record, SessionStore, StoreError};
use acp_core::types::{Json, SessionId, SessionInfo, StopReason};
use acp_core::{Result, TokioRuntime};
use acp_store_postgres::{ConnectError, Options, PostgresStore};
use acp_testkit::{ScriptedPeer, Value, json, store_contract};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc};
use tokio_postgres::NoTls;

fn variable(name: &str) -> String {
    std::env::var(name).expect("run this with `cargo xtask postgres`")
}

async fn execute(url: &str, sql: &str) {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(sql).await.unwrap();
}

/// The URL of an empty schema.
async fn schema(name: &str) -> String {
    let url = variable("ACP_POSTGRES_URL");
    execute(&url, &format!("CREATE SCHEMA {name}")).await;
    format!("{url}?options=-csearch_path%3D{name}")
}

/// A URL that leads to `url` until the notification. Then its sockets fall silent.
async fn relay(url: &str, takes_new_ones: bool) -> (String, Arc<Notify>) {
    let address = url.split(['@', '/']).nth(3).unwrap().to_owned();
    let (listener, cut) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Notify::new()));
    let relayed = (url.replace(&address, &listener.local_addr().unwrap().to_string()), cut.clone());
    let accept = move |cut: Arc<Notify>| async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, cut) = (TcpStream::connect(&address).await.unwrap(), cut.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    () = cut.notified() => pending().await,
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                }
            });
        }
    };
    tokio::spawn(async move {
        tokio::select! {
            () = accept(cut.clone()) => {}
            () = cut.notified(), if !takes_new_ones => {}
        }
    });
    relayed
}

async fn connect(url: &str) -> PostgresStore {
    PostgresStore::connect(url).await.unwrap()
}

async fn with_short_lease(url: &str) -> PostgresStore {
    let mut options = Options::default();
    options.lease = Duration::from_secs(2);
    PostgresStore::connect_with(url, options).await.unwrap()
}

fn record(in_turn: bool) -> Record {
    let info = SessionInfo::new("s", "/project").with_updated_at("2026-01-01T00:00:00.000Z");
    Record::new(info, in_turn, Json::default())
}

/// Makes the session `s` with a turn running, and returns its epoch and what its owner is told.
async fn working(store: &PostgresStore) -> (Epoch, mpsc::Receiver<StoreError>) {
    let epoch = store.create(&Principal::owner(), &record(false), false).await.unwrap();
    let (sender, news) = mpsc::channel(8);
    store.watch(&"s".into(), epoch, Arc::new(move |error| sender.try_send(error).unwrap()));
    store.append(epoch, &Batch::new(1, record(true))).await.unwrap();
    (epoch, news)
}

async fn claim(store: &PostgresStore) -> Result<Epoch, StoreError> {
    Ok(store.claim(&Principal::owner(), &"s".into(), false).await?.unwrap().epoch)
}

async fn client_of(agent: AgentServer) -> (ScriptedPeer, Value) {
    let mut client = ScriptedPeer::client_of(agent, &TokioRuntime::current());
    let session = client.start_session(json!({})).await;
    (client, session)
}

async fn load(client: &mut ScriptedPeer, session: &Value) -> Value {
    client
        .call("session/load", json!({ "sessionId": session, "cwd": "/project", "mcpServers": [] }))
        .await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_keeps_the_contract() {
    store_contract(&connect(&schema("contract").await).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn servers_that_start_together_create_the_tables_once_and_refuse_a_newer_format() {
    let url = schema("format").await;
    let (first, second, _) = tokio::join!(connect(&url), connect(&url), connect(&url));
    first.create(&Principal::new("a\0"), &record(false), false).await.unwrap();
    assert!(second.find(&Principal::new("a\0"), &"s".into()).await.unwrap().is_some());
    execute(&url, "UPDATE acp_format SET version = 2").await;
    assert!(matches!(PostgresStore::connect(&url).await, Err(ConnectError::NewerFormat(2))));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_checks_the_certificate_and_no_error_has_the_password() {
    let url = schema("tls").await;
    let trusting = format!("{url}&sslrootcert={}", variable("ACP_POSTGRES_CERTIFICATE"));
    assert!(!format!("{:?}", connect(&trusting).await).contains("logs"));
    for (url, cause) in [
        (format!("{url}&sslmode=require"), "sslrootcert"),
        (trusting.replace("@localhost", "@127.0.0.1"), "not valid for name"),
        (url.replace("acp:", "acp:x"), "password authentication failed"),
        (url.replace("/postgres?", "/none?"), "does not exist"),
    ] {
        let error = PostgresStore::connect(&url).await.unwrap_err();
        let error = format!("{error} {error:?}");
        assert!(error.contains(cause) && !error.contains("logs"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_load_on_another_server_is_answered_only_when_the_old_tool_has_stopped() {
    let url = schema("takeover").await;
    let is_running = Arc::new(AtomicBool::new(false));
    let flag = is_running.clone();
    let prompt = move |turn: Turn| {
        let flag = flag.clone();
        async move {
            turn.say("before").await?;
            flag.store(true, Ordering::SeqCst);
            turn.defer(async move |_| {
                tokio::time::sleep(Duration::from_millis(500)).await;
                flag.store(false, Ordering::SeqCst);
                Ok(())
            });
            turn.tool_call(Tool::new("Work", &())).await?.run_unasked(|_| pending()).await
        }
    };
    let server = async || AgentServer::new("agent", "1", prompt.clone()).store(connect(&url).await);
    let ((mut old, session), (mut new, _)) =
        (client_of(server().await).await, client_of(server().await).await);
    let turn = old.prompt(&session, "go").await;
    old.until(|frame| frame["params"]["update"]["status"] == "in_progress").await;

    let loaded = async { (load(&mut new, &session).await, is_running.load(Ordering::SeqCst)) };
    let ((loaded, was_running), ended) = tokio::join!(loaded, old.response(turn));
    assert!(loaded.get("result").is_some() && !was_running, "{loaded}");
    assert!(ended["error"]["message"].as_str().unwrap().contains("elsewhere"));
    assert_eq!(new.said(), ["before"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_owner_that_is_alive_and_does_not_stop_makes_the_session_busy() {
    let url = schema("stuck").await;
    let (old, new) = (with_short_lease(&url).await, with_short_lease(&url).await);
    let (epoch, mut news) = working(&old).await;
    assert_eq!(
        (claim(&new).await, news.recv().await),
        (Err(StoreError::Busy), Some(StoreError::Superseded))
    );
    old.release(&SessionId::from("s"), epoch);
    claim(&new).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_that_is_cut_off_stops_its_work_before_another_gets_the_session() {
    let url = schema("partition").await;
    let (relayed, cut) = relay(&url, false).await;
    let (old, new) = (with_short_lease(&relayed).await, with_short_lease(&url).await);
    let (_, mut news) = working(&old).await;
    cut.notify_waiters();
    claim(&new).await.unwrap();
    assert!(matches!(news.try_recv(), Ok(StoreError::Unavailable(_))));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_call_outlives_pooled_sockets_that_have_fallen_silent() {
    let (relayed, cut) = relay(&schema("silence").await, true).await;
    let store = connect(&relayed).await;
    let (epoch, _news) = working(&store).await;
    cut.notify_waiters();
    store.append(epoch, &Batch::new(2, record(false))).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_crash_of_the_database_in_mid_turn_loses_and_repeats_nothing() {
    static HAS_RESTARTED: AtomicBool = AtomicBool::new(false);
    let url = schema("restart").await;
    let prompt = async |turn: Turn| {
        for number in (0..).take_while(|_| !HAS_RESTARTED.load(Ordering::SeqCst)) {
            turn.say(format!("{number} ")).await?;
            turn.session().remember(&number).await?;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(StopReason::EndTurn)
    };
    let store = connect(&url).await;
    let (mut client, session) =
        client_of(AgentServer::new("agent", "1", prompt).store(store.clone())).await;
    let turn = client.prompt(&session, "go").await;
    client.until(|frame| frame["params"]["update"]["content"]["text"] == "50 ").await;
    let restart = tokio::task::spawn_blocking(|| {
        let command = variable("ACP_POSTGRES_RESTART");
        let words: Vec<_> = command.lines().collect();
        assert!(
            std::process::Command::new(words[0])
                .args(&words[1..])
                .current_dir("/")
                .status()
                .unwrap()
                .success()
        );
        HAS_RESTARTED.store(true, Ordering::SeqCst);
    });
    assert_eq!(client.response(turn).await["result"]["stopReason"], "end_turn");
    restart.await.unwrap();

    let (mut reader, _) =
        client_of(AgentServer::new("agent", "1", prompt).store(connect(&url).await)).await;
    load(&mut reader, &session).await;
    assert_eq!(reader.said().concat(), client.said().concat());
    let stored =
        store.read(&Principal::owner(), &session.as_str().unwrap().into()).await.unwrap().unwrap();
    assert!(
        stored.items.iter().map(|item| item.parse::<usize>().unwrap()).eq(0..client.said().len())
    );
}
