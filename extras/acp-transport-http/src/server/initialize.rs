//! The POST that makes a connection, and the task that serves that.

use std::io;
use std::sync::Arc;

use acp_core::agent::Peer;
use acp_core::rpc::Head;
use acp_core::types::{Method, RequestId};
use acp_transport_ws::Refusal;
use acp_transport_ws::extend::{CONNECTION_ID, Host, RESUMABLE};
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use tokio::sync::oneshot;

use super::connection::{Connection, Hello};
use super::connections::Entry;
use super::ends::{Routing, ServiceEnd};
use super::memory::Memory;
use super::requests::Admitted;
use super::streams::Streams;
use super::{body, presence, refusal};
use crate::wire::JSON;

impl Admitted<'_> {
    /// The agent may take any time to answer, for as long as the client waits.
    pub(super) async fn initialize(self, body: &mut Body) -> Result<Response, Refusal> {
        let Self { host, connections, principal, head } = self;
        let (limits, arriving) = (host.limits_for(&principal), host.arriving_account(&principal));
        // Not from the little room that an account has to itself, since each of these has a new account.
        let mut counted = arriving.empty();
        counted.grow(body::request_cost(body)).map_err(|_| refusal::TOO_MANY_POSTS)?;
        let posted = body::read(body, &limits, &arriving, || {}).await?;
        drop(counted);
        let Some(id) = id_of_initialize(&posted.frame) else {
            return posted.fault().ok_or(refusal::NO_CONNECTION_ID);
        };
        // Some of the errors for a malformed request would not have its id.
        if let Some(fault) = posted.fault() {
            return Ok(fault);
        }
        let offer = head.headers.get(RESUMABLE).filter(|_| !limits.away.is_zero());
        let place = host.enter(principal.clone()).await?;

        let most = Streams::most_bytes(&limits);
        let spare =
            offer.is_none().then(|| connections.spare_account(&principal, host.limits(), most / 2));
        let memory = Memory::new(host.resumable_account(&principal, most), spare);
        let (answer, answered) = oneshot::channel();
        let hello = Hello { id, answer };
        let connection = Arc::new(Connection::new(
            host,
            principal,
            place.standing(),
            offer.is_some(),
            memory,
            hello,
        ));
        let id = format!("{:032x}", connection.standing.id());
        let serving =
            serve(host.clone(), connection.clone(), connections.insert(connection.clone()));
        place.hold_while(tracing::info_span!("http", %id), offer.is_some(), serving);

        let waiting = Waiting(Some(&connection));
        connection.deliver(posted, None).await?;
        let answer = answered.await.map_err(|_| refusal::NO_ANSWER)?;
        waiting.succeed();
        let agreement = offer.map(|name| [(RESUMABLE, name.clone())]);
        Ok(([(CONTENT_TYPE, JSON), (CONNECTION_ID, &id)], agreement, answer).into_response())
    }
}

fn id_of_initialize(frame: &[u8]) -> Option<RequestId> {
    let head = Head::of_bytes(frame)?;
    head.id.filter(|_| head.method.as_deref() == Some(Method::Initialize.name()))
}

/// Ends a connection whose client leaves before it has learned the id.
struct Waiting<'a>(Option<&'a Connection>);

impl Waiting<'_> {
    fn succeed(mut self) {
        self.0 = None;
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.0 {
            connection.abandon(None);
        }
    }
}

async fn serve(host: Host, connection: Arc<Connection>, _entry: Entry) -> io::Result<()> {
    let peer = Peer::remote(connection.principal.clone()).with_router(Routing::of(&connection));
    let serving = async {
        let served = host.serve(Box::new(ServiceEnd::new(connection.clone())), peer).await;
        connection.close(served.is_err());
        presence::let_readers_finish(&connection).await;
        served
    };
    tokio::select! {
        biased;
        served = serving => served,
        never = presence::watch(&connection) => match never {},
    }
}
