use super::machine::{ClientMachine, QuestionId};
use super::shared::AgentHandle;
use crate::error::Result;
use crate::sync::wait_for;

/// What a permission request and an elicitation have in common.
#[derive(Debug)]
pub(super) struct Question {
    pub(super) agent: AgentHandle,
    pub(super) id: QuestionId,
}

impl Question {
    pub(super) fn is_open(&self) -> bool {
        self.agent.0.inspect(|machine| machine.is_asking(self.id))
    }

    pub(super) async fn settled(&self) {
        wait_for(&self.agent.0.question_settled, || (!self.is_open()).then_some(())).await;
    }

    pub(super) fn answer(
        &self,
        answer: impl FnOnce(&mut ClientMachine, QuestionId) -> Result<()>,
    ) -> Result<()> {
        self.agent.0.act(|state| answer(&mut state.machine, self.id))
    }
}
