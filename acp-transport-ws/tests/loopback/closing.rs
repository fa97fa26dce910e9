//! What each side learns when the other ends the connection.

use std::io;

use acp_core::agent::Peer;
use acp_core::proxy::Proxy;
use acp_core::transport::{Transport, in_memory};
use acp_core::{TokioRuntime, async_trait};
use acp_transport_ws::Service;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

use super::*;

#[derive(Clone, Copy, Debug)]
enum Ending {
    Return,
    Error,
    Panic,
    RelayToADeadAgent,
}

struct EndsAtOnce(Ending, Limits);

#[async_trait]
impl Service for EndsAtOnce {
    fn limits(&self) -> &Limits {
        &self.1
    }

    async fn serve(self: Arc<Self>, client: Box<dyn Transport>, peer: Peer) -> io::Result<()> {
        match self.0 {
            Ending::Return => Ok(()),
            Ending::Error => Err(io::Error::other("private words")),
            Ending::Panic => panic!("private words"),
            Ending::RelayToADeadAgent => {
                let (agent, _) = in_memory();
                let relayed =
                    Proxy::new().relay(client, agent, TokioRuntime::current(), peer).await;
                relayed.map_err(io::Error::other)
            }
        }
    }
}

#[tokio::test]
async fn a_service_that_fails_closes_with_1011_and_keeps_its_error_to_itself() {
    let failed = (1011, "the agent failed");
    for (ending, expected) in [
        (Ending::Return, (1000, "")),
        (Ending::Error, failed),
        (Ending::Panic, failed),
        (Ending::RelayToADeadAgent, failed),
    ] {
        let service = EndsAtOnce(ending, Limits::default());
        let server = Server::new(service, Admission::key(Key::new("ann").unwrap()));
        let last = raw(&run(&server, LOOPBACK).await).await.0.next().await;
        let Some(Ok(Message::Close(Some(frame)))) = last else { panic!("{ending:?}: {last:?}") };
        assert_eq!((frame.code.into(), frame.reason.as_str()), expected, "{ending:?}");
    }
}

#[tokio::test]
async fn the_peers_close_reason_is_in_the_error_as_harmless_text() {
    for (code, reason, expected) in [
        (1008, "quota used up\n\x1b[2J", r#"code 1008: "quota used up\n\u{1b}[2J""#),
        (1000, "idle", r#"code 1000: "idle""#),
        (4000, "", "code 4000"),
    ] {
        let listener = TcpListener::bind(LOOPBACK).await.unwrap();
        let url = format!("ws://{}/acp", listener.local_addr().unwrap());
        let refuse = async {
            let (stream, _) = listener.accept().await.unwrap();
            let mut socket = tokio_tungstenite::accept_async(stream).await.unwrap();
            let frame = CloseFrame { code: code.into(), reason: reason.into() };
            socket.close(Some(frame)).await.unwrap();
        };
        let error = tokio::join!(user(&url, "ann"), refuse).0.unwrap_err();
        assert!(error.message().ends_with(expected), "{error}");
    }
}
