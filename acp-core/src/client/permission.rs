use acp_types::*;

use super::question::Question;
use crate::error::{Error, Result};
#[cfg(feature = "v2")]
use crate::protocol::v2::tools;

/// The agent's request to run a tool. A UI can keep it and answer whenever the user has decided.
///
/// Dropping it unanswered rejects. If its turn is cancelled, it is answered `cancelled`, and a later
/// answer is an error that sends nothing.
#[derive(Debug)]
pub struct PermissionRequest {
    pub(super) question: Question,
    pub(super) request: Box<RequestPermissionRequest>,
}

impl PermissionRequest {
    /// What the agent wants to do. Fields that it announced earlier may be left out; a
    /// [`SessionView`](super::SessionView) has them all.
    pub fn tool_call(&self) -> &ToolCallUpdate {
        &self.request.tool_call
    }

    /// The question in the agent's own words, which only version 2 has. It is plain text.
    #[cfg(feature = "v2")]
    pub fn title(&self) -> Option<String> {
        self.request.unknown.get(tools::TITLE)?.parse().ok()
    }

    /// Why the agent asks, which only version 2 can say. It may be Markdown.
    #[cfg(feature = "v2")]
    pub fn description(&self) -> Option<String> {
        self.request.unknown.get(tools::DESCRIPTION)?.parse().ok()
    }

    /// The answers to choose from.
    pub fn options(&self) -> &[PermissionOption] {
        &self.request.options
    }

    /// The request as it came. If a subagent asks, `session_id` is the subagent's.
    pub fn params(&self) -> &RequestPermissionRequest {
        &self.request
    }

    /// Answers with one of the [`options`](Self::options).
    pub fn select(&self, option: &PermissionOptionId) -> Result<()> {
        self.answer(SelectedPermissionOutcome::new(option).into())
    }

    /// Answers with the one option of `kind`. If there is none, or several that may mean different
    /// things, this fails and the request stays open.
    pub fn choose(&self, kind: PermissionOptionKind) -> Result<()> {
        match self.options().iter().filter(|option| option.kind == kind).collect::<Vec<_>>()[..] {
            [only] => self.select(&only.option_id),
            ref several => Err(Error::other(format_args!(
                "the agent offers {} options of kind `{kind}`",
                several.len()
            ))),
        }
    }

    /// Allows the tool this once, and never for longer. See [`choose`](Self::choose).
    pub fn allow(&self) -> Result<()> {
        self.choose(PermissionOptionKind::AllowOnce)
    }

    /// Rejects the tool, with the first option that does so once, or else with the first that does
    /// so always. Only with neither does it answer `cancelled`, which some agents take as the end of
    /// the turn.
    pub fn reject(&self) {
        self.answer(self.request.denial()).ok();
    }

    /// Sends a whole answer, such as one with `_meta`. An option in it must be one of those offered.
    pub fn respond(&self, answer: &RequestPermissionResponse) -> Result<()> {
        self.question.answer(|machine, id| machine.answer_permission(id, answer))
    }

    /// Whether it still needs an answer. It does not after a cancel, or once its turn is over.
    pub fn is_open(&self) -> bool {
        self.question.is_open()
    }

    /// Completes once the request needs no more answer, so that a UI can take its dialog down.
    pub async fn settled(&self) {
        self.question.settled().await;
    }

    fn answer(&self, outcome: RequestPermissionOutcome) -> Result<()> {
        self.respond(&RequestPermissionResponse::new(outcome))
    }
}

impl Drop for PermissionRequest {
    fn drop(&mut self) {
        self.reject();
    }
}
