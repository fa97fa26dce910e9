//! Passing on what a backend says and asks, when that runs its own tools.

use acp_types::*;

use super::machine::{Answer, Fence};
use super::session::{Context, SessionHandle};
use super::turn::{Turn, mismatched_answer};
use crate::error::Result;
use crate::files::Roots;
use crate::protocol::settings::drop_repeats;

impl SessionHandle {
    /// As [`update`](Self::update), for a backend's whole notification. Its session id must be this
    /// session's, or that of a subagent which a [`SubagentUpdate`] has announced. Its own `_meta` is sent
    /// and not stored.
    ///
    /// What engines often get wrong is mended: a tool call that is announced again becomes an update to
    /// it, a relative path starts at the session's `cwd`, and a choice that is listed twice counts once.
    pub async fn relay(&self, notification: SessionNotification) -> Result<()> {
        let SessionNotification { session_id, update, meta, .. } = notification;
        let context = Context {
            speaker: self.subagent_named(&session_id),
            meta: meta.as_ref(),
            ..Context::default()
        };
        self.send_update(self.fence, self.mend(self.fence, context, update), context).await
    }

    fn subagent_named<'a>(&self, id: &'a SessionId) -> Option<&'a SessionId> {
        Some(id).filter(|id| *id != self.id())
    }

    fn mend(&self, fence: Fence, context: Context<'_>, mut update: SessionUpdate) -> SessionUpdate {
        match &mut update {
            SessionUpdate::ToolCall(call) => {
                resolve_paths(self.roots(), &mut call.content, &mut call.locations);
            }
            SessionUpdate::ToolCallUpdate(call) => resolve_update(self.roots(), call),
            SessionUpdate::ConfigOptionUpdate(update) => drop_repeats(&mut update.config_options),
            _ => {}
        }
        let is_known =
            |id| self.shared.read(|machine| machine.has_announced(fence, context.speaker, id));
        match update {
            SessionUpdate::ToolCall(call) if is_known(call.tool_call_id.clone()) => {
                ToolCallUpdate::from(call).into()
            }
            other => other,
        }
    }
}

impl Turn {
    /// As [`SessionHandle::relay`], for what belongs to this turn. A tool call, a compaction or a subagent
    /// that it leaves open is cut off when the turn ends.
    pub async fn relay(&self, notification: SessionNotification) -> Result<()> {
        let (session, SessionNotification { session_id, update, meta, .. }) =
            (self.session(), notification);
        let context = Context {
            speaker: session.subagent_named(&session_id),
            meta: meta.as_ref(),
            ..Context::default()
        };
        self.update_in(context, session.mend(self.fence, context, update)).await
    }

    /// Puts a backend's own question to the user, about a tool call that this turn only
    /// [relays](Self::relay). The request's session id counts only if it is that of a subagent.
    ///
    /// The answer is one of the request's options, or else `cancelled`. An
    /// [unattended](super::AgentServer::unattended) agent gets the first that allows once.
    ///
    /// # Errors
    ///
    /// As for [`ask`](super::ToolCallHandle::ask), and if two options have one id.
    pub async fn request_permission(
        &self,
        request: &RequestPermissionRequest,
    ) -> Result<RequestPermissionResponse> {
        let (session, turn, mut request) = (self.session(), self.shared.ticket, request.clone());
        resolve_update(session.roots(), &mut request.tool_call);
        let answer = session.shared.ask_client(|machine| machine.ask_with_options(turn, &request));
        match session.yielding(answer.await).await? {
            // On another task than the handler's, a cancel may have come right behind the answer.
            Answer::Choice(_) if self.is_cancelled() => Err(self.stopped().await),
            Answer::Choice(choice) => Ok(*choice),
            _ => Err(mismatched_answer()),
        }
    }
}

fn resolve_update(roots: &Roots, call: &mut ToolCallUpdate) {
    let (content, locations) = (call.content.as_deref_mut(), call.locations.as_deref_mut());
    resolve_paths(roots, content.unwrap_or_default(), locations.unwrap_or_default());
}

fn resolve_paths(
    roots: &Roots,
    content: &mut [ToolCallContent],
    locations: &mut [ToolCallLocation],
) {
    let diffs = content.iter_mut().filter_map(|item| match item {
        ToolCallContent::Diff(diff) => Some(&mut diff.path),
        _ => None,
    });
    for path in diffs.chain(locations.iter_mut().map(|location| &mut location.path)) {
        *path = roots.resolve(&*path);
    }
}
