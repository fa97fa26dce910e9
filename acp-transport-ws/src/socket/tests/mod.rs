//! Sockets on a paused clock, over pipes in memory.

mod framing;
mod keep_alive;
mod memory;

use std::future::{pending, poll_fn};
use std::io;
use std::task::Poll;
use std::time::Duration;

use acp_core::agent::Principal;
use acp_core::transport::Inbound;
use acp_core::{Account, Budget, Limits};
use futures_util::future::join;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tungstenite::Message;
use tungstenite::protocol::Role;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::Socket;

const HOUR: Duration = Duration::from_secs(3600);
const MIB: usize = 1 << 20;

fn account(budget: &Budget, name: &str) -> Account {
    budget.account(&Principal::new(name), "arriving", usize::MAX)
}

fn server_with(stream: DuplexStream, account: Account) -> Socket<DuplexStream> {
    Socket::server(stream, &Limits::default(), account, Box::pin(pending()))
}

fn server(stream: DuplexStream) -> Socket<DuplexStream> {
    server_with(stream, account(&Budget::new("arriving", 512 * MIB), "ann"))
}

fn client(stream: DuplexStream) -> Socket<DuplexStream> {
    Socket::client(stream, &Limits::default())
}

/// A peer that is not ours. As a browser does, it answers pings and sends none.
async fn browser(stream: DuplexStream, role: Role) -> WebSocketStream<DuplexStream> {
    WebSocketStream::from_raw_socket(stream, role, None).await
}

/// A client's header, with a mask that changes nothing.
fn header(kind: Data, is_final: bool, length: usize) -> Vec<u8> {
    let (opcode, mask, mut bytes) = (OpCode::Data(kind), Some([0; 4]), Vec::new());
    let header = FrameHeader { is_final, opcode, mask, ..FrameHeader::default() };
    header.format(length as u64, &mut bytes).unwrap();
    bytes
}

/// What a driver does while it wants input.
async fn receive(socket: &mut Socket<DuplexStream>) -> io::Result<Inbound> {
    poll_fn(|cx| {
        let _ = socket.poll_flush_unpin(cx)?;
        socket.poll_next_unpin(cx).map(Option::unwrap)
    })
    .await
}

/// What a driver does while it does not.
async fn pause(socket: &mut Socket<DuplexStream>) -> io::Error {
    poll_fn(|cx| match socket.poll_flush_unpin(cx) {
        Poll::Ready(Err(error)) => Poll::Ready(error),
        _ => Poll::Pending,
    })
    .await
}
