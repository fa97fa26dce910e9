//! Async, typed handlers for the messages that pass a proxy.

mod address;
mod context;
mod handler;
mod host;
mod shapes;
mod stack;

use std::fmt;

use acp_types::{Method, Notification, Request};

pub use self::context::{Context, Next};
use self::handler::Handler;
pub(super) use self::host::Host;
pub(super) use self::stack::Stack;
use crate::error::Result;

/// Handlers that change, answer, refuse or pass the messages of a [`Proxy`](super::Proxy).
///
/// The type of a handler's first argument says which method it gets. Other methods pass undecoded.
///
/// ```
/// use acp_core::proxy::{Layer, Next, Proxy};
/// use acp_core::types::{PromptRequest, PromptResponse, WriteTextFileRequest};
/// use acp_core::{Error, Result};
///
/// async fn be_brief(mut prompt: PromptRequest, next: Next<PromptRequest>) -> Result<PromptResponse> {
///     prompt.prompt.push("Answer in one paragraph.".into());
///     next.run(prompt).await
/// }
///
/// let keep_lock_files = Layer::new().on_request(async |write: WriteTextFileRequest, next| {
///     if write.path.ends_with("Cargo.lock") {
///         return Err(Error::other("lock files are not edited by hand"));
///     }
///     next.run(write).await
/// });
///
/// let proxy = Proxy::new().layer(Layer::new().on_request(be_brief)).layer(keep_lock_files);
/// ```
///
/// # Order
///
/// The first layer is nearest to the client, and the last to the agent. While one holds a message, what the
/// same side sends later in that session waits, and other sessions go on. A client's answers and all cancels wait
/// for nothing. Handlers run on the relay's task, so they must not block.
///
/// A handler's future is dropped when the proxy answers its request: because that was cancelled before it
/// was passed on, its session was taken over, its relay has ended, or its [time](super::Proxy::layer_timeout)
/// is up. A panic counts as an error.
///
/// # Nothing gets past a handler
///
/// A message of a handled method is refused if it does not decode, comes from the wrong side, or is a request
/// in place of a notification or the reverse. What is passed on is written anew from the value that the handler gave.
///
/// # Versions
///
/// Some methods have a type for each protocol version, such as `PromptRequest` and `v2::PromptRequest`. Give a layer a
/// handler for each. If it has only that of version 1, the proxy asks the agent for version 1 whatever the client
/// asks for. If the agent chooses a version that a layer cannot read, `initialize` fails with the reason.
///
/// A type of your own gets its method in every version. Use one for `initialize` if a client of version 2 may meet an
/// agent of version 1, since the request and its answer then differ in version.
#[derive(Default)]
pub struct Layer {
    handlers: Vec<Handler>,
}

impl Layer {
    /// A layer that passes everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives each request of the type `R` to `handler`, whose result is the answer. [`Next::run`] passes the
    /// request on.
    ///
    /// # Panics
    ///
    /// If this layer has a handler for that type already.
    #[must_use]
    #[track_caller]
    pub fn on_request<R, F>(self, handler: impl Fn(R, Next<R>) -> F + Send + Sync + 'static) -> Self
    where
        R: Request,
        F: Future<Output = Result<R::Response>> + Send + 'static,
    {
        self.with(Handler::for_requests(handler))
    }

    /// Gives each notification of the type `N` to `handler`, and passes on the one that it returns. `None` drops
    /// it. So does an error, which is logged, but one of the kind [`Limit`](crate::ErrorKind::Limit) ends the relay.
    ///
    /// ```
    /// use acp_core::proxy::Layer;
    /// use acp_core::types::{SessionNotification, SessionUpdate};
    ///
    /// let hide_thoughts = Layer::new().on_notification(async |it: SessionNotification, _| {
    ///     Ok(Some(it).filter(|it| !matches!(it.update, SessionUpdate::AgentThoughtChunk(_))))
    /// });
    /// ```
    ///
    /// # Panics
    ///
    /// If this layer has a handler for that type already, or if it is that of `session/cancel` or
    /// `$/cancel_request`, which no layer may hold up.
    #[must_use]
    #[track_caller]
    pub fn on_notification<N, F>(
        self,
        handler: impl Fn(N, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        N: Notification,
        F: Future<Output = Result<Option<N>>> + Send + 'static,
    {
        self.with(Handler::for_notifications(handler))
    }

    #[track_caller]
    fn with(mut self, handler: Handler) -> Self {
        let method = handler.shape.method;
        assert!(
            !matches!(
                Method::from_name(method),
                Some(Method::SessionCancel | Method::CancelRequest)
            ),
            "{method} passes every layer at once; `Proxy::inspect` can watch it"
        );
        assert!(
            self.handlers.iter().all(|other| other.shape != handler.shape),
            "this layer has a handler for {method} already; put the second in a layer of its own"
        );
        self.handlers.push(handler);
        self
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Layer")?;
        f.debug_list().entries(self.handlers.iter().map(|it| it.shape.method)).finish()
    }
}
