//! Tool calls, and the approval that they run under.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use acp_types::*;
use serde::Serialize;

use super::machine::{CallbackKind, Update};
use super::{Terminal, Turn, tasks};
use crate::engine::{lock, until};
use crate::{Error, ErrorKind, Result};

/// Describes a tool call before it is announced with [`Turn::tool_call`].
#[derive(Debug)]
#[must_use]
pub struct Tool {
    call: ToolCall,
    input: Result<Json>,
    scope: Option<String>,
}

impl Tool {
    /// A call that a person knows by `title`. `input` is all that the tool will be given, and a
    /// permission request shows it whole.
    pub fn new(title: impl Into<String>, input: &(impl Serialize + ?Sized)) -> Self {
        Self {
            call: ToolCall::new("", title),
            input: Json::new(input).map_err(Error::from),
            scope: None,
        }
    }

    /// The sort of work, from which a client picks an icon.
    pub fn kind(mut self, kind: ToolKind) -> Self {
        self.call.kind = Some(kind);
        self
    }

    /// Adds a file that the call touches. A relative path starts at the session's `cwd`.
    pub fn location(mut self, path: impl Into<PathBuf>) -> Self {
        self.call.locations.push(ToolCallLocation::new(path));
        self
    }

    /// Adds something to show from the start, such as the diff that the call would apply.
    pub fn content(mut self, content: impl Into<ToolCallContent>) -> Self {
        self.call.content.push(content.into());
        self
    }

    /// Also offers to always allow, or always reject, calls with this `scope`.
    ///
    /// The options show it, so make it say what it covers: `run git`. The answer holds until the
    /// session is closed or changes hands.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = Some(scope.into());
        self
    }
}

impl Turn {
    /// Announces a tool call, as pending.
    ///
    /// ```
    /// # use acp_core::agent::{Permission, Tool, Turn};
    /// # async fn example(turn: Turn) -> acp_core::Result<()> {
    /// let (path, text) = ("notes.txt", "Hello");
    /// let tool = Tool::new("Write notes.txt", &[path, text]).location(path);
    /// if let Permission::Allowed(approved) = turn.tool_call(tool).await?.ask().await? {
    ///     approved.run(|_| turn.files().write(path, text)).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn tool_call(&self, tool: Tool) -> Result<ToolCallHandle> {
        let Tool { mut call, input, scope } = tool;
        call.tool_call_id = format!("call-{:032x}", self.link().runtime.random()).into();
        call.status = Some(ToolCallStatus::Pending);
        call.raw_input = Some(self.session().yielding(input).await?);
        for location in &mut call.locations {
            location.path = self.session().roots().resolve(&location.path);
        }
        let update = self.session().prepare(call.clone().into()).map(Update::with_minted_id);
        self.session().send(self.fence(), update).await?;
        Ok(ToolCallHandle { turn: self.clone(), call: Box::new(call), scope })
    }

    /// Announces a tool call, [asks](ToolCallHandle::ask), and [runs](Approved::run) it if allowed.
    /// `None` means that it was denied.
    pub async fn run_tool<T, F>(
        &self,
        tool: Tool,
        run: impl FnOnce(ToolOutput) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<T>>,
    {
        match self.tool_call(tool).await?.ask().await? {
            Permission::Allowed(approved) => approved.run(run).await.map(Some),
            Permission::Denied => Ok(None),
        }
    }
}

/// A tool call that has been announced and has not run. If it never does, it fails with the turn.
#[derive(Debug)]
#[must_use = "the tool has neither been approved nor run"]
pub struct ToolCallHandle {
    turn: Turn,
    call: Box<ToolCall>,
    scope: Option<String>,
}

/// The answer to [`ToolCallHandle::ask`].
#[derive(Debug)]
#[must_use]
pub enum Permission {
    /// The tool may run.
    Allowed(Approved),
    /// It may not, and has been reported as failed.
    Denied,
}

/// Proof that one tool call may run, once, in this turn. Only [`ToolCallHandle::ask`] makes one.
///
/// This is mediation, not a sandbox: it binds the code that is put in [`run`](Self::run).
///
/// It cannot be forged,
///
/// ```compile_fail,E0423
/// # use acp_core::agent::{Approved, ToolCallHandle};
/// fn forge(call: ToolCallHandle) -> Approved {
///     Approved(call)
/// }
/// ```
///
/// cloned,
///
/// ```compile_fail,E0599
/// # use acp_core::agent::Approved;
/// fn copy(approved: Approved) -> (Approved, Approved) {
///     (approved.clone(), approved)
/// }
/// ```
///
/// or used twice.
///
/// ```compile_fail,E0382
/// # use acp_core::{Result, agent::Approved};
/// async fn twice(approved: Approved) -> Result<()> {
///     approved.run(async |_| Ok(())).await?;
///     approved.run(async |_| Ok(())).await
/// }
/// ```
#[derive(Debug)]
#[must_use = "the tool has not run"]
pub struct Approved(ToolCallHandle);

impl ToolCallHandle {
    /// The id that the client knows the call by.
    pub fn id(&self) -> &ToolCallId {
        &self.call.tool_call_id
    }

    /// Asks the user, for as long as that takes.
    ///
    /// Only the choice of an allow option that was offered gives an approval. Any other answer is a
    /// denial, a malformed one and an error included. It fails only if the turn is over.
    pub async fn ask(self) -> Result<Permission> {
        let is_allowed = match self.grant(None).await? {
            Some(is_allowed) => is_allowed,
            None if self.turn.session().attachment.asks => self.ask_client().await?,
            None => true,
        };
        if is_allowed {
            return Ok(Permission::Allowed(Approved(self)));
        }
        self.turn
            .update(ToolCallUpdate::new(self.id()).with_status(ToolCallStatus::Failed))
            .await?;
        Ok(Permission::Denied)
    }

    /// Runs a tool that needs nobody's approval, in a sealed session either. See [`Approved::run`].
    pub async fn run_unasked<T, F: Future<Output = Result<T>>>(
        self,
        tool: impl FnOnce(ToolOutput) -> F,
    ) -> Result<T> {
        Approved(self).run(tool).await
    }

    async fn ask_client(&self) -> Result<bool> {
        use PermissionOptionKind::{AllowAlways, AllowOnce, RejectAlways, RejectOnce};

        let always = |id, verb, kind| {
            Some(PermissionOption::new(id, format!("Always {verb} {}", self.scope.as_ref()?), kind))
        };
        let options = [
            Some(PermissionOption::new("allow", "Allow", AllowOnce)),
            always("allow_always", "allow", AllowAlways),
            Some(PermissionOption::new("reject", "Reject", RejectOnce)),
            always("reject_always", "reject", RejectAlways),
        ];
        let call = ToolCall::clone(&self.call);
        let request = RequestPermissionRequest::new(
            self.turn.session().id(),
            call,
            options.iter().flatten().cloned(),
        );
        let chosen =
            match self.turn.call(CallbackKind::Patient, request).await.map(|answer| answer.outcome)
            {
                Ok(RequestPermissionOutcome::Selected(selected)) => options
                    .into_iter()
                    .flatten()
                    .find(|option| option.option_id == selected.option_id),
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                _ => None,
            };
        let kind = chosen.map_or(RejectOnce, |option| option.kind);
        let is_allowed = matches!(kind, AllowOnce | AllowAlways);
        if matches!(kind, AllowAlways | RejectAlways) {
            self.grant(Some(is_allowed)).await?;
        }
        Ok(is_allowed)
    }

    /// Recalls the `always` answer for the scope, or records one.
    async fn grant(&self, answer: Option<bool>) -> Result<Option<bool>> {
        let (Some(scope), session) = (&self.scope, self.turn.session()) else { return Ok(None) };
        let granted =
            self.turn.link().lock().grant(session.id(), self.turn.shared.number, scope, answer);
        session.yielding(granted).await
    }
}

impl Approved {
    /// Runs the tool, and reports it as in progress and then as completed or failed.
    ///
    /// The tool does not start unless the turn is still running and the session is still this
    /// process's. At a cancel its future is dropped, on whichever task this runs, before `cancelled`
    /// is answered.
    pub async fn run<T, F: Future<Output = Result<T>>>(
        self,
        tool: impl FnOnce(ToolOutput) -> F,
    ) -> Result<T> {
        let ToolCallHandle { turn, call, .. } = self.0;
        let hold = turn.hold();
        let output = ToolOutput {
            turn: turn.clone(),
            id: call.tool_call_id,
            content: Arc::new(Mutex::new(call.content)),
        };
        let status = |status| ToolCallUpdate::new(&output.id).with_status(status);
        let result = until(turn.stopped(), async {
            turn.update(status(ToolCallStatus::InProgress)).await?;
            tasks::flush(&turn.session().connection, turn.session().id()).await?;
            // A cancel may have come since `until` last looked.
            if turn.is_cancelled() {
                return Err(turn.stopped().await);
            }
            tool(output.clone()).await
        });
        let result = result.await;
        let ending = match &result {
            Ok(_) => status(ToolCallStatus::Completed),
            Err(error) if error.kind() == ErrorKind::Cancelled => status(ToolCallStatus::Failed),
            Err(error) => {
                status(ToolCallStatus::Failed).with_content(output.with(error.to_string().into()))
            }
        };
        // The tool has had its effect, so its result counts even if the client cannot be told.
        hold.update(ending).await.ok();
        drop(hold);
        turn.session().yielding(result).await
    }
}

/// Shows what a running tool produces.
#[derive(Clone, Debug)]
pub struct ToolOutput {
    turn: Turn,
    id: ToolCallId,
    content: Arc<Mutex<Vec<ToolCallContent>>>,
}

impl ToolOutput {
    /// Adds text, a [`Diff`] or other content to what the call shows. The protocol sends all of it
    /// again each time, so stream long output through a terminal.
    pub async fn show(&self, content: impl Into<ToolCallContent>) -> Result<()> {
        let content = self.with(content.into());
        self.turn.update(ToolCallUpdate::new(&self.id).with_content(content)).await
    }

    /// Shows a terminal's live output, which the client keeps after the terminal is released.
    pub async fn show_terminal(&self, terminal: &Terminal) -> Result<()> {
        self.show(acp_types::Terminal::new(terminal.id())).await
    }

    /// Changes any other field of the call, such as its title or raw output.
    pub async fn update(&self, edit: impl FnOnce(ToolCallUpdate) -> ToolCallUpdate) -> Result<()> {
        let update = edit(ToolCallUpdate::new(&self.id));
        if let Some(content) = &update.content {
            lock(&self.content).clone_from(content);
        }
        self.turn.update(update).await
    }

    fn with(&self, item: ToolCallContent) -> Vec<ToolCallContent> {
        let mut content = lock(&self.content);
        content.push(item);
        content.clone()
    }
}
