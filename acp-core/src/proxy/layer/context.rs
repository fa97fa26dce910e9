//! What a handler is given with its message.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use acp_types::{Method, Notification, ProtocolVersion, Request, RequestId};

use super::address::Address;
use super::handler::{Origin, Outcome, metered};
use super::host::Host;
use super::shapes::Shape;
use crate::error::{Error, Result};
use crate::peer::Peer;
use crate::proxy::machine::{Call, Ticket};
use crate::proxy::side::Side;
use crate::rpc::{self, Message, Reply};

/// The rest of a request's way: the layers that are still ahead of it, and then the other peer.
pub struct Next<R> {
    context: Context,
    origin: Origin,
    request: PhantomData<fn(R)>,
}

impl<R: Request> Next<R> {
    pub(super) fn new(context: Context, origin: Origin) -> Self {
        Self { context, origin, request: PhantomData }
    }

    /// The connection that the request belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Passes `request` on, and waits for its answer.
    ///
    /// A handler that returns before that has withdrawn the request. If it is a prompt, or opens or ends a session,
    /// the client gets the handler's answer only once the agent has given its own.
    ///
    /// # Errors
    ///
    /// If the answer is an error or does not decode, or if the request's `sessionId` has been changed.
    pub async fn run(self, request: R) -> Result<R::Response> {
        let frame = rpc::request(&self.origin.id, R::METHOD, &request)?;
        drop((request, self.origin));
        let answer =
            self.context.pass_request(R::METHOD, self.context.address.check(frame)?).await?;
        self.context.read_answer::<R>(answer)
    }
}

impl<R: Request> fmt::Debug for Next<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("method", &R::METHOD).finish_non_exhaustive()
    }
}

/// A layer's place in one connection, from which it can send messages of its own.
///
/// Those pass the layers between it and their receiver, and go ahead of the message that it holds. The proxy
/// treats them as the other peer's: a prompt is cancelled when the client leaves, and a load takes its session over.
/// It does not check that the receiver has the capability. A clone may outlive the handler.
///
/// ```
/// use acp_core::proxy::{Layer, Side};
/// use acp_core::types::{NewSessionRequest, SetSessionModeRequest};
///
/// let start_by_asking = Layer::new().on_request(async |new: NewSessionRequest, next| {
///     let context = next.context().clone();
///     let created = next.run(new).await?;
///     context.request(Side::Agent, SetSessionModeRequest::new(&created.session_id, "ask")).await?;
///     Ok(created)
/// });
/// ```
#[derive(Clone)]
pub struct Context {
    pub(super) host: Arc<Host>,
    pub(super) address: Arc<Address>,
    job: Ticket,
    from: Side,
    version: Option<ProtocolVersion>,
    /// That of the layer which has the message. `None` before the first.
    place: Option<usize>,
    /// Whether a layer has sent the message, and not a peer.
    is_own: bool,
    /// For a layer's prompt: what a cancel finds until the agent has it.
    stand_in: Option<Ticket>,
}

impl Context {
    /// The client of this connection.
    pub fn peer(&self) -> &Peer {
        &self.host.peer
    }

    /// The side from which the message has come. Either may send a custom method.
    pub fn sender(&self) -> Side {
        self.from
    }

    /// The protocol version of the message. There is none for what an agent sends before it has answered
    /// `initialize`.
    pub fn version(&self) -> Option<ProtocolVersion> {
        self.version
    }

    /// Sends a request, and waits for its answer. Dropping the future withdraws it.
    ///
    /// # Errors
    ///
    /// If the answer is an error or does not decode, the type is another version's, a limit is reached, or the client
    /// has left.
    pub async fn request<R: Request>(&self, to: Side, request: R) -> Result<R::Response> {
        // The machine gives it its id.
        let frame = rpc::request(&RequestId::Number(0), R::METHOD, &request)?;
        drop(request);
        let own = self.toward(to, Shape::of_request::<R>(), &frame)?;
        let answer = if to == Side::Agent && R::METHOD == Method::SessionPrompt.name() {
            let (own, session) = (own.clone(), own.address.session.clone());
            let send = move |ticket| async move {
                Self { stand_in: Some(ticket), ..own }.pass_request(R::METHOD, frame).await
            };
            self.host.prompt(self.job, session, send).await
        } else {
            own.pass_request(R::METHOD, frame).await
        };
        own.read_answer::<R>(answer?)
    }

    /// Sends a notification, as soon as the receiver has read enough of what came before.
    ///
    /// # Errors
    ///
    /// If a layer refuses it, the type is another version's, it is too large, or the connection has ended.
    pub async fn notify<N: Notification>(&self, to: Side, notification: N) -> Result<()> {
        let frame = rpc::notification(N::METHOD, &notification)?;
        let own = self.toward(to, Shape::of_notification::<N>(), &frame)?;
        match own.pass_notification(N::METHOD, frame).await? {
            Some(frame) => self.host.notify(to, frame).await,
            None => Ok(()),
        }
    }

    /// Takes a peer's message through the layers.
    pub(super) async fn run_job(host: Arc<Host>, job: Ticket, call: Call) -> Outcome {
        let Call { from, method, is_request, version, frame } = call;
        let address = Address::of(&frame).into();
        let context =
            Self { host, address, job, from, version, place: None, is_own: false, stand_in: None };
        match is_request {
            true => context.pass_request(method, frame).await,
            false => context.pass_notification(method, frame).await,
        }
    }

    /// The context of a message that this layer sends.
    fn toward(&self, to: Side, message: Shape, frame: &str) -> Result<Self> {
        if let Some(version) = message.version.filter(|it| Some(*it) != self.version) {
            return Err(Error::other(format_args!(
                "a layer has sent {} in protocol version {version}, which is not the connection's",
                message.method
            )));
        }
        let address = Address::of(frame).into();
        Ok(Self { address, from: to.other(), is_own: true, stand_in: None, ..self.clone() })
    }

    fn read_answer<R: Request>(&self, answer: Option<String>) -> Result<R::Response> {
        let answer = answer.unwrap_or_default();
        let Ok(Message::Response { result, .. }) = Message::parse(answer.as_bytes()) else {
            return Err(Error::other("the answer is no response"));
        };
        let result = result?;
        if R::METHOD == Method::Initialize.name()
            && let Some(expected) = Shape::of_request::<R>().version
            && let Some(Ok(chosen)) =
                result.member("protocolVersion").map(|it| it.parse::<ProtocolVersion>())
            && chosen.max(ProtocolVersion::V1) != expected
        {
            return Err(Error::other(format_args!(
                "the agent has chosen protocol version {chosen}, but a layer reads its answer as \
                 version {expected}; ask for version {chosen}"
            )));
        }
        Ok(metered(self, || Reply::parse_text(result))?.0)
    }

    async fn pass_request(&self, method: &'static str, frame: String) -> Outcome {
        let message = Shape { method, is_request: true, version: self.version };
        match self.host.layers.next(self.from, self.place, message)? {
            Some((place, handler)) => (handler.run)(frame, self.at(place)).await,
            None if self.is_own => {
                self.host.request(self.job, self.stand_in, self.from.other(), frame).await.map(Some)
            }
            None => self.host.pass(self.job, frame).await.map(Some),
        }
    }

    async fn pass_notification(&self, method: &'static str, mut frame: String) -> Outcome {
        let (message, mut behind) =
            (Shape { method, is_request: false, version: self.version }, self.place);
        while let Some((place, handler)) = self.host.layers.next(self.from, behind, message)? {
            let Some(passed) = (handler.run)(frame, self.at(place)).await? else { return Ok(None) };
            (frame, behind) = (passed, Some(place));
        }
        Ok(Some(frame))
    }

    fn at(&self, place: usize) -> Self {
        Self { place: Some(place), ..self.clone() }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("peer", self.peer())
            .field("sender", &self.from)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
