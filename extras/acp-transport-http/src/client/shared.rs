//! What all requests of one connection share: their headers, their cookies and their sockets.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_core::Limits;
use acp_core::types::SessionId;
use acp_transport_ws::extend::{
    CONNECTION_ID, Cookies, Dialer, RESUMABLE, offer_resumption, while_resumable,
};
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::pool::{Connector, Failure, MOST_REQUESTS, Pool};
use crate::sync::lock;
use crate::wire::{EVENT_STREAM, JSON, SESSION_ID};

/// Node and uvicorn close a socket that has been idle for five seconds. A POST that met that could not be
/// repeated, since nobody would know whether it had arrived.
const SHORT_IDLE: Duration = Duration::from_secs(4);
const LONG_IDLE: Duration = Duration::from_secs(60);

pub(super) struct Shared {
    /// With the shorter lease of a resumable connection, if it is one.
    pub(super) limits: Limits,
    pub(super) is_resumable: bool,
    /// Whether the link is down: a request keeps failing, and none has succeeded since.
    pub(super) is_away: watch::Sender<bool>,
    /// How many requests have succeeded.
    pub(super) successes: AtomicU64,
    /// The right to gather a large event. With one at a time, many streams cannot fill the memory.
    pub(super) large_event: tokio::sync::Mutex<()>,
    /// Whether the server has ended a stream as its last, and so will end all when they are written.
    pub(super) is_closed_by_server: AtomicBool,
    connector: Connector,
    headers: HeaderMap,
    cookies: Mutex<Cookies>,
    pool: Mutex<Arc<Pool>>,
    idle: Duration,
}

/// A response, and the pool whose socket its body comes on.
pub(super) struct Answer {
    pub(super) response: Response<Incoming>,
    pub(super) pool: Arc<Pool>,
}

impl Shared {
    pub(super) fn new(dialer: Dialer, limits: &Limits) -> io::Result<Self> {
        let mut headers = dialer.headers().clone();
        offer_resumption(&mut headers, limits)?;
        let connector = Connector { dialer: dialer.into(), limits: limits.clone().into() };
        let pool = Pool::new(connector.clone(), LONG_IDLE, CancellationToken::new());
        Ok(Self {
            limits: limits.clone(),
            is_resumable: false,
            is_away: watch::Sender::new(false),
            successes: 0.into(),
            large_event: Default::default(),
            is_closed_by_server: false.into(),
            connector,
            cookies: Cookies::new(&headers).into(),
            headers,
            pool: Mutex::new(pool.into()),
            idle: LONG_IDLE,
        })
    }

    pub(super) fn address(&self) -> &str {
        self.connector.dialer.address()
    }

    pub(super) fn is_connected(&self) -> bool {
        self.headers.contains_key(CONNECTION_ID)
    }

    /// Takes the headers of the answer to `initialize`, and the version that it has chosen (WS-7).
    pub(super) fn connect(&mut self, answer: &HeaderMap, version: Option<u16>) {
        let Some(id) = answer.get(CONNECTION_ID) else { return };
        self.headers.insert(CONNECTION_ID, id.clone());
        if let Some(version) = version {
            self.headers.insert("acp-protocol-version", version.into());
        }
        self.is_resumable = self.headers.contains_key(RESUMABLE) && answer.contains_key(RESUMABLE);
        if self.is_resumable {
            self.limits = while_resumable(&self.limits);
        } else {
            self.idle = SHORT_IDLE;
            *lock(&self.pool) = self.new_pool(CancellationToken::new());
        }
    }

    pub(super) fn request(
        &self,
        method: Method,
        session: Option<&SessionId>,
        body: Bytes,
    ) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        let headers = request.headers_mut();
        headers.clone_from(&self.headers);
        lock(&self.cookies).add_to(headers);
        if let Some(Ok(session)) = session.map(|it| HeaderValue::from_str(it.as_str())) {
            headers.insert(SESSION_ID, session);
        }
        match method {
            Method::GET => headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM)),
            Method::POST => headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON)),
            _ => None,
        };
        (*request.method_mut(), *request.uri_mut()) = (method, self.connector.dialer.url().clone());
        request
    }

    /// Waits up to `patience` for the head of the response, and keeps its cookies (WS-4).
    pub(super) async fn send(
        &self,
        request: Request<Full<Bytes>>,
        patience: Duration,
    ) -> Result<Answer, Failure> {
        let pool = self.pool();
        let late = |_| Failure { cause: silence(patience), may_have_arrived: true };
        let response = timeout(patience, pool.send(request)).await.map_err(late)??;
        lock(&self.cookies).keep(response.headers());
        Ok(Answer { response, pool })
    }

    /// A socket of `pool` has fallen silent. The others probably have too, so all requests start again.
    pub(super) fn abandon(&self, pool: &Pool) {
        if !pool.abandoned.is_cancelled() {
            *lock(&self.pool) = self.new_pool(CancellationToken::new());
            pool.abandoned.cancel();
        }
    }

    /// Each request holds its pool for as long as it lasts, and that is how they are counted.
    fn pool(&self) -> Arc<Pool> {
        let mut pool = lock(&self.pool);
        if Arc::strong_count(&pool) > MOST_REQUESTS {
            *pool = self.new_pool(pool.abandoned.clone());
        }
        pool.clone()
    }

    fn new_pool(&self, abandoned: CancellationToken) -> Arc<Pool> {
        Pool::new(self.connector.clone(), self.idle, abandoned).into()
    }
}

pub(super) fn silence(time: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("the server gave no sign of life for {time:?}"))
}
