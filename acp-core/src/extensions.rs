use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use acp_types::{Json, Method, Notification, Request, SessionId};

use crate::error::{Error, Result, quoted};
use crate::rpc::{CustomCall, Payload};
use crate::runtime::BoxFuture;
use crate::sync::guarded;

type Handler<C, T> = Arc<dyn Fn(C, String, Json) -> BoxFuture<'static, Result<T>> + Send + Sync>;

/// Handlers for methods that the protocol does not define. `C` is the handle to the peer that each
/// handler is given.
///
/// Requests run concurrently, and one that the peer cancels is dropped. Notifications run one at a
/// time, in the order they came. A request without a handler is answered -32601.
///
/// ```
/// use acp_core::{Extensions, agent::ClientHandle, types::Request};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Double { n: u32 }
///
/// impl Request for Double {
///     const METHOD: &str = "_example/double";
///     type Response = u32;
/// }
///
/// let extensions = Extensions::new().request(async |_: ClientHandle, Double { n }| Ok(n * 2));
/// ```
#[derive(Clone)]
pub struct Extensions<C> {
    requests: Table<C, Json>,
    notifications: Table<C, ()>,
}

#[derive(Clone)]
struct Table<C, T> {
    named: HashMap<&'static str, Handler<C, T>>,
    others: Option<Handler<C, T>>,
}

impl<C: Send + 'static> Extensions<C> {
    /// No handlers.
    pub fn new() -> Self {
        Self { requests: Table::new(), notifications: Table::new() }
    }

    /// Serves the request `R`, whatever its name.
    #[must_use]
    pub fn request<R, F>(mut self, handler: impl Fn(C, R) -> F + Send + Sync + 'static) -> Self
    where
        R: Request,
        F: Future<Output = Result<R::Response>> + Send + 'static,
    {
        let erased: Handler<C, Json> = Arc::new(move |peer, _, params| {
            let answer = Payload::new(params.as_str()).parse().map(|params| handler(peer, params));
            Box::pin(async move { Ok(Json::new(&answer?.await?)?) })
        });
        self.requests.named.insert(R::METHOD, erased);
        self
    }

    /// Serves the notification `N`, whatever its name.
    #[must_use]
    pub fn notification<N, F>(mut self, handler: impl Fn(C, N) -> F + Send + Sync + 'static) -> Self
    where
        N: Notification,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let erased: Handler<C, ()> = Arc::new(move |peer, _, params| {
            let handled = Payload::new(params.as_str()).parse().map(|params| handler(peer, params));
            Box::pin(async move { handled?.await })
        });
        self.notifications.named.insert(N::METHOD, erased);
        self
    }

    /// Serves every other request, given its method and params. Absent params are `null`.
    #[must_use]
    pub fn raw_requests<F>(
        mut self,
        handler: impl Fn(C, String, Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Json>> + Send + 'static,
    {
        self.requests.others =
            Some(Arc::new(move |peer, method, params| Box::pin(handler(peer, method, params))));
        self
    }

    /// Serves every other notification, given its method and params. Absent params are `null`.
    #[must_use]
    pub fn raw_notifications<F>(
        mut self,
        handler: impl Fn(C, String, Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.notifications.others =
            Some(Arc::new(move |peer, method, params| Box::pin(handler(peer, method, params))));
        self
    }

    /// Fails unless a handler takes the request `method`, which saves a task for one that does not.
    pub(crate) fn check_request(&self, method: &str) -> Result<()> {
        self.requests.find(method).map(drop)
    }

    pub(crate) fn takes_notification(&self, method: &str) -> bool {
        self.notifications.find(method).is_ok()
    }

    pub(crate) async fn answer(&self, peer: C, call: CustomCall) -> Result<Json> {
        let CustomCall { method, params } = call;
        self.requests.find(&method)?(peer, method, params).await
    }

    pub(crate) async fn deliver(&self, peer: C, CustomCall { method, params }: CustomCall) {
        let name = quoted(&method);
        let handled =
            guarded(async { self.notifications.find(&method)?(peer, method, params).await });
        if let Err(error) = handled.await {
            tracing::warn!(method = %name, code = %error.code(), "a notification's handler failed");
        }
    }
}

impl<C, T> Table<C, T> {
    fn new() -> Self {
        Self { named: HashMap::new(), others: None }
    }

    fn find(&self, method: &str) -> Result<&Handler<C, T>> {
        self.named
            .get(method)
            .or(self.others.as_ref())
            .ok_or_else(|| Error::method_not_found(method))
    }
}

impl<C: Send + 'static> Default for Extensions<C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<C> fmt::Debug for Extensions<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set()
            .entries(self.requests.named.keys())
            .entries(self.notifications.named.keys())
            .finish()
    }
}

/// A name for a method of one's own (EXT-4).
pub(crate) fn check_own_name(method: &str) -> Result<()> {
    if method.starts_with('_') {
        return Ok(());
    }
    Err(Error::invalid_request(format!("the custom method {} must start with `_`", quoted(method))))
}

/// A name that may be relayed. A standard method would get past its gate this way (RPC-11).
pub(crate) fn check_raw_name(method: &str) -> Result<()> {
    if method.starts_with("rpc.") || Method::from_name(method).is_some() {
        return Err(Error::invalid_request(format!(
            "the method name {} is reserved",
            quoted(method)
        )));
    }
    Ok(())
}

/// The `sessionId` of params or of a result, read without copying the rest.
pub(crate) fn session_of(payload: Payload<'_>) -> Option<SessionId> {
    #[derive(serde::Deserialize)]
    struct Addressed {
        #[serde(rename = "sessionId")]
        session: SessionId,
    }
    payload.parse().ok().map(|Addressed { session }| session)
}
