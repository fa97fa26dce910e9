//! The connection to a server on stdio or HTTP: the handshake, requests that always end, and the goodbye.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use acp_core::Secrets;
use acp_core::agent::Hold;
use acp_core::types::McpServer;
use futures_util::FutureExt;
use rmcp::RoleClient;
use rmcp::model::{
    CancelledNotificationParam, ClientConfig, ClientRequest, ErrorData, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService};
use rmcp::transport::Transport;
use serde::Deserialize;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use crate::fault::Fault;
use crate::transport::{Paced, Process, codec, http, stdio};

/// For saying goodbye to a server, or that a call is cancelled.
const COURTESY: Duration = Duration::from_secs(1);
/// How much longer than the first handshake a second may take, which a server may well ignore.
const SECOND_TRY: Duration = Duration::from_secs(5);
/// rmcp adds a deadline to the present time, which would overflow with `Duration::MAX`.
const FOREVER: Duration = Duration::from_hours(365 * 24);

type Service = RunningService<RoleClient, ClientConfig>;

pub(crate) struct Connection {
    service: Service,
    process: Option<Process>,
}

/// A handshake that failed, and the process that can say more about it.
struct Failed(Fault, Option<Process>);

impl Connection {
    /// Connects, or says why that failed.
    ///
    /// It starts with `initialize`, and tries the revision that has none only if that is refused. The
    /// other order would be slow or fatal with old servers, which may ignore an unknown first request
    /// or die of it.
    pub(crate) async fn open(
        server: &McpServer,
        cwd: Option<&Path>,
        secrets: &Arc<Secrets>,
        deadline: Duration,
    ) -> Result<Self, String> {
        let started = Instant::now();
        let attempt = |revision, time| Self::attempt(server, cwd, secrets, revision, time);
        let (fault, process) =
            match attempt(ProtocolVersion::LATEST_WITH_INITIALIZE, deadline).await {
                Ok(connection) => return Ok(connection),
                Err(Failed(fault, process)) => (fault, process),
            };
        let explanation = explain(&fault, process.as_ref(), secrets).await;
        let Fault::Answered(refusal) = fault else { return Err(explanation) };
        // The first process may hold a lock or a port that the second needs.
        if let Some(process) = process {
            process.shut_down().await;
        }
        let spent = started.elapsed();
        let time = deadline.saturating_sub(spent).min(spent + SECOND_TRY);
        attempt(revision_after(&refusal), time).await.map_err(|second| match second {
            Failed(fault @ Fault::Revisions(_), _) => fault.to_string(),
            _ => explanation,
        })
    }

    async fn attempt(
        server: &McpServer,
        cwd: Option<&Path>,
        secrets: &Arc<Secrets>,
        revision: ProtocolVersion,
        time: Duration,
    ) -> Result<Self, Failed> {
        let unstarted = |fault| Failed(fault, None);
        let (handshake, process) = match server {
            McpServer::Stdio(program) => {
                let spawned = stdio::spawn(program, cwd).map_err(Fault::other);
                let (transport, process) = spawned.map_err(unstarted)?;
                (shake_hands(transport, revision).boxed(), Some(process))
            }
            McpServer::Http(endpoint) => {
                let transport = http::open(endpoint, secrets.clone()).map_err(Fault::other);
                (shake_hands(transport.map_err(unstarted)?, revision).boxed(), None)
            }
            other => {
                let words = format!("the transport {:?} is not supported", other.tag());
                return Err(unstarted(Fault::Other(words)));
            }
        };
        let late = |_| Err(Fault::late_start(time));
        match timeout(time, handshake).await.unwrap_or_else(late) {
            Ok(service) => Ok(Self { service, process }),
            Err(fault) => Err(Failed(fault, process)),
        }
    }

    pub(crate) fn offers_tools(&self) -> bool {
        self.service.peer_info().is_none_or(|server| server.capabilities.tools.is_some())
    }

    /// Whether a tool may want some arguments as headers too. rmcp learns which from the list of tools.
    pub(crate) fn mirrors_arguments(&self) -> bool {
        let server = self.service.peer_info();
        self.process.is_none()
            && server.is_some_and(|it| it.protocol_version >= ProtocolVersion::STANDARD_HEADERS)
    }

    /// The JSON text of the result. It fails after `patience` with neither an answer nor progress.
    ///
    /// If this future is dropped, the server is told, and `hold` lasts until then.
    pub(crate) async fn request(
        &self,
        request: ClientRequest,
        patience: Duration,
        hold: Option<Hold>,
    ) -> Result<String, Fault> {
        let options =
            PeerRequestOptions::with_timeout(patience.min(FOREVER)).reset_timeout_on_progress();
        let sent = self.service.send_cancellable_request(request, options).await?;
        let (mut caller, answer) = oneshot::channel();
        tokio::spawn(async move {
            let (peer, id) = (sent.peer.clone(), sent.id.clone());
            let mut response = pin!(sent.await_response());
            tokio::select! {
                response = &mut response => drop(caller.send(response)),
                () = caller.closed() => {
                    let cancel = peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None));
                    // The cancel ends the wait for the response, which tidies up after the request.
                    timeout(COURTESY, cancel.then(|_| response)).await.ok();
                }
            }
            drop(hold);
        });
        Ok(codec::result_text(answer.await.map_err(|_| Fault::Ended)??)?)
    }

    /// The words for a fault of a request.
    pub(crate) async fn explain(&self, fault: &Fault, secrets: &Secrets) -> String {
        let ended = self.process.as_ref().filter(|_| matches!(fault, Fault::Ended));
        explain(fault, ended, secrets).await
    }

    pub(crate) async fn close(mut self) {
        self.service.close_with_timeout(COURTESY).await.ok();
        if let Some(process) = self.process {
            process.shut_down().await;
        }
    }
}

async fn shake_hands(
    transport: impl Transport<RoleClient> + 'static,
    revision: ProtocolVersion,
) -> Result<Service, Fault> {
    let lifecycle = if revision.has_initialize() {
        ClientLifecycleMode::Initialize
    } else {
        ClientLifecycleMode::Discover { preferred_versions: vec![revision.clone()] }
    };
    let client = ClientConfig::default().with_protocol_version(revision);
    Ok(client.serve_with_lifecycle(Paced::new(transport), lifecycle).await?)
}

/// The newest known revision of those that the refusal lists, or else the newest of all.
fn revision_after(refusal: &ErrorData) -> ProtocolVersion {
    let listed = refusal.data.as_ref().and_then(|data| data.get("supported"));
    let listed = listed.and_then(|it| Vec::<ProtocolVersion>::deserialize(it).ok());
    let listed = listed.unwrap_or_default();
    let shared = ProtocolVersion::KNOWN_VERSIONS.iter().rfind(|known| listed.contains(known));
    shared.cloned().unwrap_or(ProtocolVersion::LATEST)
}

/// The fault, with the exit status and the end of stderr where there is a `process`.
async fn explain(fault: &Fault, process: Option<&Process>, secrets: &Secrets) -> String {
    let mut words = fault.to_string();
    let Some(process) = process else { return words };
    if matches!(fault, Fault::Ended)
        && let Some(status) = process.exit_status().await
    {
        words = format!("it exited ({status})");
    }
    let stderr = process.stderr(secrets);
    if !stderr.trim().is_empty() {
        words.push_str(". Its stderr ended with:");
        words.extend(stderr.trim().lines().flat_map(|line| ["\n  ", line]));
    }
    words
}
