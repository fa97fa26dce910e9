use std::sync::Arc;

use acp_types::*;

use super::question::Question;
use crate::error::Result;

/// The agent's request that the user fill in a form or visit a URL. A UI can keep it and answer
/// whenever the user has.
///
/// Dropping it unanswered cancels. If its turn or its call is cancelled or over, it is answered
/// `cancel`, and a later answer is an error that sends nothing.
///
/// Show the whole of a URL, and open it only once the user has agreed.
///
/// ```
/// use acp_core::client::Elicitation;
///
/// fn give_name(form: &Elicitation, name: &str) {
///     if let Err(error) = form.accept([("name", name)]) {
///         // If the name does not fit the form, that is still open.
///         eprintln!("{error}");
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Elicitation {
    pub(super) question: Question,
    pub(super) request: Arc<CreateElicitationRequest>,
}

impl Elicitation {
    /// The request as it came: its message, and its form or URL.
    pub fn params(&self) -> &CreateElicitationRequest {
        &self.request
    }

    /// Sends the form's values, by the names of their fields.
    ///
    /// # Errors
    ///
    /// If they do not fit the form. The error names the field, and the form stays open.
    pub fn accept(
        &self,
        content: impl IntoIterator<Item = (impl Into<String>, impl Into<ElicitationContentValue>)>,
    ) -> Result<()> {
        self.respond(&CreateElicitationResponse::accept_with(content))
    }

    /// Accepts without any value: the user has agreed to open the URL, or has confirmed a form that
    /// requires nothing.
    pub fn consent(&self) -> Result<()> {
        self.respond(&CreateElicitationResponse::accept())
    }

    /// Says that the user has refused.
    pub fn decline(&self) {
        self.respond(&CreateElicitationResponse::decline()).ok();
    }

    /// Sends a whole answer, such as one with `_meta`. It is checked as by [`accept`](Self::accept).
    pub fn respond(&self, answer: &CreateElicitationResponse) -> Result<()> {
        self.question.answer(|machine, id| machine.answer_elicitation(id, answer))
    }

    /// Whether it still needs an answer.
    pub fn is_open(&self) -> bool {
        self.question.is_open()
    }

    /// Completes once it needs no more answer, so that a UI can take its dialog down.
    pub async fn settled(&self) {
        self.question.settled().await;
    }
}

impl Drop for Elicitation {
    fn drop(&mut self) {
        self.respond(&CreateElicitationResponse::cancel()).ok();
    }
}
