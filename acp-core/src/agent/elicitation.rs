//! Asking the user to fill in a form or to visit a URL.

use acp_types::{CreateElicitationRequest, CreateElicitationResponse, ElicitationSchema};

use super::machine::Answer;
use super::turn::{Turn, mismatched_answer};
use crate::error::Result;

impl Turn {
    /// Asks the user to fill in `form`, for as long as that takes. The values of an accepted answer fit
    /// the form. Never ask for a secret this way, but send the user to a [URL](Self::elicit).
    ///
    /// ```
    /// # use acp_core::agent::Turn;
    /// use acp_core::types::{ElicitationSchema, StringPropertySchema};
    ///
    /// # async fn example(turn: Turn) -> acp_core::Result<()> {
    /// let form = ElicitationSchema::new().with_required_property("name", StringPropertySchema::new());
    /// let answer = turn.form("Who is this?", form).await?;
    /// match answer.value("name").and_then(|name| name.as_str()) {
    ///     Some(name) => turn.say(format!("Hello, {name}.")).await,
    ///     None => turn.say("As you wish.").await,
    /// }
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Of kind [`Unsupported`](crate::ErrorKind::Unsupported) if the client has no forms. Also if the
    /// turn is over, which withdraws the form, or the answer does not fit.
    pub async fn form(
        &self,
        message: impl Into<String>,
        form: ElicitationSchema,
    ) -> Result<CreateElicitationResponse> {
        self.elicit(&CreateElicitationRequest::form(self.session_id().clone(), message, form)).await
    }

    /// As [`form`](Self::form), for any request: one for a URL, one about a tool call, or a backend's
    /// own. The request's session id counts only if it is that of a [relayed](Self::relay) subagent.
    ///
    /// Accepting a URL means only that the user has agreed to open it. Say when they are done there
    /// with [`complete_elicitation`](super::ClientHandle::complete_elicitation).
    pub async fn elicit(
        &self,
        request: &CreateElicitationRequest,
    ) -> Result<CreateElicitationResponse> {
        let (session, turn) = (self.session(), self.shared.ticket);
        let answer = session.shared.ask_client(|machine| machine.elicit(turn, request));
        match session.yielding(answer.await).await? {
            Answer::Elicitation(answer) => Ok(*answer),
            _ => Err(mismatched_answer()),
        }
    }
}
