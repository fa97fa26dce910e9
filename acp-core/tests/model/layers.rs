//! Layers that take their time, fail and meddle, as the seed decides.

use std::future::pending;
use std::time::Duration;

use acp_core::proxy::{Context, Layer, Proxy, Side};
use acp_core::types::{
    CloseSessionRequest, DeleteSessionRequest, ListSessionsRequest, LoadSessionRequest,
    NewSessionRequest, Notification, PromptRequest, Request, RequestPermissionRequest,
    RequestPermissionResponse, ResumeSessionRequest, SelectedPermissionOutcome,
    SessionNotification, WriteTextFileRequest, v2,
};
use acp_core::{Error, Limits, Result, Runtime};
use acp_testkit::Sim;
use futures_util::future::select;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;

/// A question of a layer's own.
#[derive(Serialize, Deserialize)]
struct Ask {}

impl Request for Ask {
    const METHOD: &str = "_ask";
    type Response = Ask;
}

/// Two moody layers, with a policy between them.
pub(crate) fn proxy(sim: &Sim, ledger: &Ledger, limits: Limits) -> Proxy {
    Proxy::new()
        .limits(limits)
        .layer(moody(sim))
        .layer(policy(sim, ledger))
        .layer(moody(sim))
        .layer_timeout(Duration::from_secs(8))
}

/// Approves one tool in three without the client.
fn policy(sim: &Sim, ledger: &Ledger) -> Layer {
    let (sim, ledger) = (sim.clone(), ledger.clone());
    let approve = move |title: &str| {
        sim.random().is_multiple_of(3).then(|| {
            ledger.facts().allowed.insert(title.into());
            SelectedPermissionOutcome::new("allow")
        })
    };
    let approve_v2 = approve.clone();
    Layer::new()
        .on_request(move |request: RequestPermissionRequest, next| {
            let outcome = approve(request.tool_call.title.as_deref().unwrap_or_default());
            async move {
                match outcome {
                    Some(outcome) => Ok(RequestPermissionResponse::new(outcome)),
                    None => next.run(request).await,
                }
            }
        })
        .on_request(move |request: v2::RequestPermissionRequest, next| {
            let outcome = approve_v2(&request.title);
            async move {
                match outcome {
                    Some(outcome) => Ok(v2::RequestPermissionResponse::new(outcome)),
                    None => next.run(request).await,
                }
            }
        })
}

/// A client that is refused what the agent has done would be right to complain of what follows. So the
/// answers that tell it how its session stands are only delayed.
fn moody(sim: &Sim) -> Layer {
    Moody(Layer::new(), sim.clone())
        .request::<PromptRequest>(true)
        .request::<RequestPermissionRequest>(true)
        .request::<v2::RequestPermissionRequest>(true)
        .request::<WriteTextFileRequest>(true)
        .request::<v2::PromptRequest>(false)
        .request::<LoadSessionRequest>(false)
        .request::<ResumeSessionRequest>(false)
        .request::<v2::ResumeSessionRequest>(false)
        .request::<CloseSessionRequest>(false)
        .request::<DeleteSessionRequest>(false)
        .request::<NewSessionRequest>(false)
        .request::<v2::NewSessionRequest>(false)
        .notification::<SessionNotification>()
        .notification::<v2::UpdateSessionNotification>()
        .0
}

struct Moody(Layer, Sim);

impl Moody {
    fn request<R: Request>(self, may_spoil_answer: bool) -> Self {
        let Self(layer, sim) = self;
        let runtime = sim.clone();
        let layer = layer.on_request(move |request: R, next| {
            let (sim, context) = (runtime.clone(), next.context().clone());
            async move {
                misbehave(&sim, &context).await?;
                if !may_spoil_answer {
                    let answer = next.run(request).await;
                    dawdle(&sim).await;
                    return answer;
                }
                if sim.random().is_multiple_of(16) {
                    select(Box::pin(next.run(request)), sim.sleep(Duration::from_millis(50))).await;
                    return Err(Error::other("given up"));
                }
                let answer = next.run(request).await;
                misbehave(&sim, &context).await.and(answer)
            }
        });
        Self(layer, sim)
    }

    fn notification<N: Notification>(self) -> Self {
        let Self(layer, sim) = self;
        let runtime = sim.clone();
        let layer = layer.on_notification(move |notification: N, _| {
            let sim = runtime.clone();
            async move {
                dawdle(&sim).await;
                Ok(Some(notification))
            }
        });
        Self(layer, sim)
    }
}

async fn dawdle(sim: &Sim) {
    match sim.random() % 16 {
        0 => sim.sleep(Duration::from_millis(5)).await,
        1..=4 => sim.yield_now().await,
        _ => {}
    }
}

async fn misbehave(sim: &Sim, context: &Context) -> Result<()> {
    match sim.random() % 48 {
        0 => pending().await,
        1 => std::panic::resume_unwind(Box::new(())),
        2 => return Err(Error::other("refused")),
        3 | 4 => drop(context.request(Side::Client, Ask {}).await),
        5 | 6 => drop(context.request(Side::Agent, ListSessionsRequest::new()).await),
        7..=10 => sim.sleep(Duration::from_millis(80)).await,
        _ => dawdle(sim).await,
    }
    Ok(())
}
