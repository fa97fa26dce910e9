//! A real server and real clients on loopback.
#![cfg(all(feature = "client", feature = "server"))]

#[path = "../../../../acp-transport-ws/tests/loopback/any_transport/mod.rs"]
mod any_transport;
mod by_hand;
mod lifetime;
mod other_servers;
mod pace;
mod requests;
mod routing;
mod scripted;
mod version2;

use acp_transport_http::{StreamableHttp, connect};

use self::any_transport::support::*;

const SCHEME: &str = "http";
const ENDED_BY_SERVER: &str = "has ended the connection";

fn with_transports(server: Server) -> Server {
    server.with_transport(StreamableHttp::new())
}
