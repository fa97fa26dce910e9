//! Tool calls, and the approval that they run under.

use std::path::PathBuf;

use acp_types::*;
use serde::Serialize;

use super::machine::{Answer, Session};
use super::tool_output::ToolOutput;
use super::turn::Turn;
use crate::error::{Error, Result};
use crate::history::diff;
use crate::history::updates::tool_content;
use crate::protocol::markdown;

/// Describes a tool call before it is announced with [`Turn::tool_call`].
#[derive(Debug)]
#[must_use]
pub struct Tool {
    call: ToolCall,
    input: Result<Json>,
    scope: Option<String>,
}

impl Tool {
    /// A call that a person knows by `title`. `input` is all that the tool will be given.
    ///
    /// Editors show a question's title and content, and not its input. So unless the call has
    /// [`content`](Self::content) of its own, a permission request has the input as its content too.
    pub fn new(title: impl Into<String>, input: &(impl Serialize + ?Sized)) -> Self {
        Self {
            call: ToolCall::new("", title),
            input: Json::new(input).map_err(Error::from),
            scope: None,
        }
    }

    /// Gives the call an id of the agent's own, such as its model's. It must be unique in the session.
    pub fn id(mut self, id: impl Into<ToolCallId>) -> Self {
        self.call.tool_call_id = id.into();
        self
    }

    /// The tool's name as the model knows it, such as `read_file`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.call.name = Some(name.into());
        self
    }

    /// Sets the call's `_meta`.
    pub fn meta(mut self, meta: Meta) -> Self {
        self.call.meta = Some(meta);
        self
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
        let has_own_id = !call.tool_call_id.as_str().is_empty();
        if !has_own_id {
            call.tool_call_id = format!("call-{:032x}", self.runtime().random()).into();
        }
        call.status = Some(ToolCallStatus::Pending);
        call.raw_input = Some(self.session().yielding(input).await?);
        for location in &mut call.locations {
            location.path = self.session().roots().resolve(&location.path);
        }
        let mut announcement = call.clone().into();
        self.resolve_terminals(&mut announcement).await;
        let send = |machine: &mut Session, call: &SessionUpdate| {
            machine.send_news(self.fence, call.into(), has_own_id)
        };
        // No diff is left out here, since nobody can approve what is not shown.
        self.session().send_reducing(&mut announcement, &[diff::trim_all], send).await?;
        call.content = tool_content(&mut announcement).map(std::mem::take).unwrap_or_default();
        Ok(ToolCallHandle { turn: self.clone(), call: Box::new(call), scope })
    }

    /// Announces a tool call, [asks](ToolCallHandle::ask), and [runs](Approved::run) it if allowed.
    /// `None` means that it was denied, or that the user has stopped it.
    pub async fn run_tool<T, F>(
        &self,
        tool: Tool,
        run: impl FnOnce(ToolOutput) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<T>>,
    {
        match self.tool_call(tool).await?.ask().await? {
            Permission::Allowed(approved) => match approved.run(run).await {
                Err(error) if error == Error::tool_cancelled() => Ok(None),
                result => result.map(Some),
            },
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

/// The answer to [`ToolCallHandle::ask_with`].
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub struct Choice {
    /// The option that the user chose, unless the answer was none of those offered.
    pub option: Option<PermissionOptionId>,
    /// Whether that option is of a kind that allows.
    pub permission: Permission,
}

/// Proof that one tool call may run, once, in this turn. Only the user's choice to allow it makes one.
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
    /// denial, a malformed one and an error included.
    ///
    /// # Errors
    ///
    /// If the turn is over, or a [limit](crate::Limits) on either side kept the question from the user.
    pub async fn ask(self) -> Result<Permission> {
        let (session, turn, call) = (self.turn.session(), self.turn.shared.ticket, self.to_show());
        let answer =
            session.shared.ask_client(|machine| machine.ask(turn, &call, self.scope.as_deref()));
        let answer = session.yielding(answer.await).await;
        self.conclude(answer.map(|answer| matches!(answer, Answer::Permission(true)))).await
    }

    /// As [`ask`](Self::ask), with the agent's own options. What an answer for always covers is then up
    /// to the agent.
    ///
    /// ```
    /// # use acp_core::agent::{Permission, Tool, Turn};
    /// # use acp_core::types::{PermissionOption, PermissionOptionKind as Kind};
    /// # async fn example(turn: Turn) -> acp_core::Result<()> {
    /// let call = turn.tool_call(Tool::new("Fetch example.org", &())).await?;
    /// let once = PermissionOption::new("once", "This time", Kind::AllowOnce);
    /// let explain = PermissionOption::new("explain", "Tell me why", Kind::RejectOnce);
    /// let choice = call.ask_with([once, explain]).await?;
    /// match choice.permission {
    ///     Permission::Allowed(approved) => approved.run(async |_| Ok(())).await,
    ///     _ if choice.option == Some("explain".into()) => turn.say("It has the manual.").await,
    ///     Permission::Denied => Ok(()),
    /// }
    /// # }
    /// ```
    pub async fn ask_with(
        self,
        options: impl IntoIterator<Item = PermissionOption>,
    ) -> Result<Choice> {
        use PermissionOptionKind::{AllowAlways, AllowOnce};

        let request = RequestPermissionRequest::new("", self.to_show(), options);
        let chosen = self.turn.request_permission(&request).await.map(|answer| {
            let RequestPermissionOutcome::Selected(selected) = answer.outcome else { return None };
            request.options.into_iter().find(|option| option.option_id == selected.option_id)
        });
        let option = chosen.iter().flatten().next().map(|option| option.option_id.clone());
        let is_allowed =
            chosen.map(|it| it.is_some_and(|it| matches!(it.kind, AllowOnce | AllowAlways)));
        Ok(Choice { option, permission: self.conclude(is_allowed).await? })
    }

    async fn conclude(self, is_allowed: Result<bool>) -> Result<Permission> {
        let failed = ToolCallUpdate::new(self.id()).with_status(ToolCallStatus::Failed);
        match is_allowed {
            Ok(true) => Ok(Permission::Allowed(Approved(self))),
            Ok(false) => self.turn.update(failed).await.map(|()| Permission::Denied),
            Err(error) => {
                self.turn.update(failed.with_content([error.to_string().into()])).await?;
                Err(error)
            }
        }
    }

    /// Runs a tool that needs nobody's approval, in a sealed session either. See [`Approved::run`].
    pub async fn run_unasked<T, F: Future<Output = Result<T>>>(
        self,
        tool: impl FnOnce(ToolOutput) -> F,
    ) -> Result<T> {
        Approved(self).run(tool).await
    }

    /// The call as a question shows it.
    fn to_show(&self) -> ToolCall {
        let mut call = ToolCall::clone(&self.call);
        if call.content.is_empty() {
            call.content.extend(call.raw_input.as_ref().and_then(markdown::input));
        }
        call
    }
}

impl Approved {
    /// Runs the tool, and reports it as in progress and then as completed or failed.
    ///
    /// The tool does not start unless the turn is still running and the session is still this
    /// process's. At a cancel its future is dropped, on whichever task this runs, before `cancelled`
    /// is answered. It is then reported as failed, unless the last thing that it did was to write
    /// through [`Turn::files`] and that write succeeds.
    ///
    /// A client of version 2 can also cancel this call alone. The future is then dropped once no write
    /// or blocking job of its own is under way, and the error is of kind [`Cancelled`](crate::ErrorKind::Cancelled).
    /// A handler that returns that error ends its turn as cancelled.
    pub async fn run<T, F: Future<Output = Result<T>>>(
        self,
        tool: impl FnOnce(ToolOutput) -> F,
    ) -> Result<T> {
        let ToolCallHandle { turn, call, .. } = self.0;
        ToolOutput::new(turn, *call).run(tool).await
    }

    /// Starts the tool in the [background](super::SessionHandle::background), where it outlives the
    /// turn and its cancel. `tool` is given the [`Turn`] to use from then on.
    ///
    /// # Errors
    ///
    /// If the turn is over, since the approval has ended with it.
    pub fn run_in_background<F>(
        self,
        tool: impl FnOnce(Turn, ToolOutput) -> F + Send + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let ToolCallHandle { turn, call, .. } = self.0;
        let (work, id) = (turn.shared.ticket, &call.tool_call_id);
        let branch =
            turn.branch_off(|machine, branch| machine.move_tool(work, id, Some(branch)))?;
        let turn = branch.turn().clone();
        branch.run(ToolOutput::new(turn.clone(), *call).run(|output| tool(turn, output)));
        Ok(())
    }
}
