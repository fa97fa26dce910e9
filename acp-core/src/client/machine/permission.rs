//! Permission requests that wait for the user (PERM-1).

use std::task::{Poll, Waker};

use acp_types::*;

use super::{ClientMachine, Queued};
use crate::engine::Wakers;
use crate::settings::check_unique;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Question {
    request: RequestId,
    session: SessionId,
    waiters: Wakers,
}

impl ClientMachine {
    pub(super) fn ask(
        &mut self,
        id: &RequestId,
        bytes: usize,
        request: Box<RequestPermissionRequest>,
    ) -> Result<()> {
        // A rejection under an id that also allows would approve.
        check_unique("option", request.options.iter().map(|option| option.option_id.as_str()))?;
        let session = request.session_id.clone();
        if !self.can_ask_user(&session) {
            self.rpc
                .respond(id, Ok(RequestPermissionResponse::new(CancelledPermissionOutcome::new())));
            return Ok(());
        }
        self.last_question += 1;
        let question =
            Question { request: id.clone(), session: session.clone(), waiters: Wakers::default() };
        self.questions.insert(self.last_question, question);
        self.push_event(&session, Queued::Permission(self.last_question, request), bytes);
        Ok(())
    }

    pub(crate) fn answer_permission(
        &mut self,
        number: u64,
        outcome: Result<RequestPermissionOutcome>,
    ) -> Result<()> {
        let question = self.questions.remove(&number);
        let question =
            question.ok_or_else(|| Error::cancelled("the permission request is no longer open"))?;
        self.rpc.respond(&question.request, outcome.map(RequestPermissionResponse::new));
        Ok(())
    }

    pub(crate) fn is_asking(&self, number: u64) -> bool {
        self.questions.contains_key(&number)
    }

    pub(crate) fn poll_permission_settled(&mut self, number: u64, waker: &Waker) -> Poll<()> {
        self.questions
            .get_mut(&number)
            .map_or(Poll::Ready(()), |question| question.waiters.poll(None, waker))
    }

    /// CANCEL-4
    pub(super) fn cancel_questions(&mut self, session: &SessionId) {
        self.answer_where(
            |question| question.session == *session,
            &Ok(CancelledPermissionOutcome::new().into()),
        );
    }

    /// CANCEL-7
    pub(super) fn withdraw_question(&mut self, request: &RequestId) {
        self.answer_where(
            |question| question.request == *request,
            &Err(Error::cancelled("the request was withdrawn")),
        );
    }

    fn answer_where(
        &mut self,
        is_meant: impl Fn(&Question) -> bool,
        outcome: &Result<RequestPermissionOutcome>,
    ) {
        let numbers: Vec<_> = self
            .questions
            .iter()
            .filter(|(_, it)| is_meant(it))
            .map(|(number, _)| *number)
            .collect();
        for number in numbers {
            self.answer_permission(number, outcome.clone()).ok();
        }
    }
}
