pub(crate) use std::future::pending;
pub(crate) use std::sync::Arc;
pub(crate) use std::time::Duration;

pub(crate) use acp_core::agent::{AgentServer, Principal, Turn};
pub(crate) use acp_core::client::{Client, Connection, Event, Session};
pub(crate) use acp_core::store::MemoryStore;
pub(crate) use acp_core::types::StopReason;
pub(crate) use acp_core::{Limits, Result};
pub(crate) use acp_transport_ws::{Admission, Applicant, Key, Listen, Remote, Server};
pub(crate) use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
pub(crate) use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{SCHEME, connect, with_transports};

pub(crate) const LOOPBACK: &str = "127.0.0.1:0";

/// Says `working`, and goes on until it is cancelled.
pub(crate) fn agent(lower: impl FnOnce(&mut Limits)) -> AgentServer {
    let mut limits = Limits::default();
    lower(&mut limits);
    let prompt = async |turn: Turn| {
        turn.say("working").await?;
        pending().await
    };
    AgentServer::new("agent", "1", prompt).store(MemoryStore::new()).limits(limits)
}

/// Each key is the name of a user.
pub(crate) fn by_name() -> Admission {
    Admission::authenticator(async |who: Applicant| {
        who.key().map(|key| Principal::new(key.expose()))
    })
}

pub(crate) fn server(agent: AgentServer) -> Server {
    with_transports(Server::new(agent, by_name()))
}

pub(crate) async fn run(server: &Server, listen: impl Into<Listen>) -> String {
    let listener = server.listen(listen).await.unwrap();
    let url = listener.url().replacen("ws", SCHEME, 1);
    tokio::spawn(listener.run_until(pending()));
    url
}

pub(crate) async fn join(remote: Remote, user: &str) -> Result<Connection> {
    connect(Client::new("test", "1"), &remote.key(&Key::new(user)?)?).await
}

pub(crate) async fn user(url: &str, name: &str) -> Result<Connection> {
    join(Remote::new(url)?, name).await
}

pub(crate) async fn working(connection: &Connection) -> Session {
    let mut session = connection.new_session("/project").await.unwrap();
    session.prompt("go").await.unwrap();
    assert_eq!(session.next().await.unwrap().text(), Some("working"));
    session
}

pub(crate) async fn was_cancelled(session: &mut Session) -> bool {
    matches!(session.next().await, Some(Event::TurnEnded(Ok(end))) if end.stop_reason == StopReason::Cancelled)
}

pub(crate) async fn tcp(url: &str) -> TcpStream {
    TcpStream::connect(url.split('/').nth(2).unwrap()).await.unwrap()
}

/// The head of an HTTP request or response.
pub(crate) async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head
}

/// A relay on the way to a server. While it leads nowhere, it hangs up on everyone.
pub(crate) struct Network {
    pub(crate) url: String,
    target: watch::Sender<Option<String>>,
}

impl Network {
    pub(crate) async fn to(url: &str) -> Self {
        let (listener, (target, mut targets)) =
            (TcpListener::bind(LOOPBACK).await.unwrap(), watch::channel(Some(url.to_owned())));
        let url = format!("{SCHEME}://{}/acp", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let mut links = JoinSet::new();
            loop {
                let mut near = tokio::select! {
                    biased;
                    Ok(()) = targets.changed() => {
                        links.shutdown().await;
                        continue;
                    }
                    accepted = listener.accept() => accepted.unwrap().0,
                };
                let Some(target) = targets.borrow().clone() else { continue };
                links.spawn(async move {
                    tokio::io::copy_bidirectional(&mut near, &mut tcp(&target).await).await
                });
            }
        });
        Self { url, target }
    }

    /// Cuts all its links.
    pub(crate) fn lead_to(&self, url: Option<&str>) {
        self.target.send_replace(url.map(String::from));
    }
}

pub(crate) async fn health(url: &str) -> String {
    let mut stream = tcp(url).await;
    stream.write_all(b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
    read_head(&mut stream).await[9..12].to_owned()
}

pub(crate) const ANN: (&str, &str) = ("authorization", "Bearer ann");
