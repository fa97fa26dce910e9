//! What a client is shown in place of an update that it has not advertised.
//!
//! | Update | Plain form |
//! | --- | --- |
//! | A notice | A message |
//! | A subagent | A tool call that shows its text. Its own tool calls and notices appear as the session's |
//! | A compaction, a plan in Markdown | A tool call that shows its text |
//! | A plan with items | The session's one plan |
//! | A terminal on the agent's machine | A tool call that shows its output |
//! | A tool call that was cancelled | One that has failed |
//! | A message between sessions | None |

use acp_types::*;

use super::baseline;
use super::cards::{Cards, Change};
use crate::protocol::capabilities::{
    hidden_speaker, is_baseline, shows_compaction, shows_notices, tool_id,
};
use crate::protocol::event::{News, TerminalNews, Update};
use crate::protocol::marks::is_agents_terminal;
use crate::protocol::ongoing::is_cancelled;

/// What one client has been shown of one session.
#[derive(Debug, Default)]
pub(crate) struct PlainForms {
    cards: Cards,
    shown_plan: Option<PlanId>,
}

/// Whether `client` cannot be sent `news` as it is.
pub(crate) fn is_needed(news: News<'_>, client: &ClientCapabilities) -> bool {
    hidden_speaker(news.speaker, client).is_some()
        || news.other().is_some_and(|update| {
            is_unadvertised(update, client)
                || (baseline::has_unknown(update) && is_baseline(client))
        })
}

fn is_unadvertised(update: &SessionUpdate, client: &ClientCapabilities) -> bool {
    use SessionUpdate::*;

    let lacks = |content: &[ToolCallContent], status: &Option<ToolCallStatus>| {
        status.as_ref().is_some_and(is_cancelled)
            || content.iter().any(|item| cannot_show(item, client))
    };
    match update {
        Notice(_) => !shows_notices(client),
        CompactionUpdate(_) | CompactionSummaryChunk(_) => !shows_compaction(client),
        PlanUpdate(_) | PlanRemoved(_) => client.plan.is_none(),
        SubagentUpdate(_) | SessionMessage(_) | SessionMessageChunk(_) => {
            client.subagents.is_none()
        }
        ToolCall(call) => lacks(&call.content, &call.status),
        ToolCallUpdate(call) => lacks(call.content.as_deref().unwrap_or_default(), &call.status),
        _ => false,
    }
}

fn cannot_show(item: &ToolCallContent, client: &ClientCapabilities) -> bool {
    match item {
        ToolCallContent::Session(_) => client.subagents.is_none(),
        _ => is_agents_terminal(item),
    }
}

/// Leaves out of a question what `client` does not know.
pub(crate) fn simplify_question(
    request: &mut RequestPermissionRequest,
    speaker: Option<&SessionId>,
    client: &ClientCapabilities,
) {
    let call = &mut request.tool_call;
    simplify_call(&mut call.tool_call_id, call.content.as_mut(), &mut call.status, speaker, client);
    if is_baseline(client) {
        baseline::mend_question(request);
    }
}

fn simplify_call(
    id: &mut ToolCallId,
    content: Option<&mut Vec<ToolCallContent>>,
    status: &mut Option<ToolCallStatus>,
    speaker: Option<&SessionId>,
    client: &ClientCapabilities,
) {
    *id = tool_id(hidden_speaker(speaker, client), id);
    if let Some(content) = content {
        content.retain(|item| !cannot_show(item, client));
    }
    if status.as_ref().is_some_and(is_cancelled) {
        *status = Some(ToolCallStatus::Failed);
    }
}

impl PlainForms {
    /// The updates to send for `news`, which [needs](is_needed) them.
    pub(crate) fn of(&mut self, news: News<'_>, client: &ClientCapabilities) -> Vec<SessionUpdate> {
        let hidden = hidden_speaker(news.speaker, client);
        let mut updates = Vec::from_iter(hidden.and_then(|subagent| match message_text(news) {
            Some(text) => self.cards.add_text(subagent_card(subagent), SUBAGENT, text),
            None => self.cards.catch_up(&subagent_card(subagent)),
        }));
        let plain = news.other().and_then(|update| {
            match hidden.is_some() || is_unadvertised(update, client) {
                true => self.simplify(update, news.speaker, client),
                false => Some(update.clone()),
            }
        });
        updates.extend(if is_baseline(client) { plain.and_then(baseline::mend) } else { plain });
        updates
    }

    /// The update to send for news of a terminal on the agent's machine, if one is due.
    pub(crate) fn of_terminal(
        &mut self,
        id: &TerminalId,
        news: TerminalNews<'_>,
    ) -> Option<SessionUpdate> {
        let (card, mut change) = (format!("terminal:{id}").into(), Change::default());
        match news {
            TerminalNews::Output(text) => return self.cards.add_text(card, TERMINAL, text),
            TerminalNews::Started { command, .. } => {
                (change.title, change.text) = (Some(command.to_owned()), Some(String::new()));
                change.status = Some(ToolCallStatus::InProgress);
            }
            TerminalNews::Exited(status) if status.exit_code == Some(0) => {
                change.status = Some(ToolCallStatus::Completed)
            }
            TerminalNews::Exited(_) => change.status = Some(ToolCallStatus::Failed),
        }
        Some(self.cards.change(card, TERMINAL, change))
    }

    fn simplify(
        &mut self,
        update: &SessionUpdate,
        speaker: Option<&SessionId>,
        client: &ClientCapabilities,
    ) -> Option<SessionUpdate> {
        let card = |kind: &str, id: &str| tool_id(speaker, &format!("{kind}:{id}").into());
        Some(match update {
            SessionUpdate::Notice(notice) if !shows_notices(client) => message_for(notice),
            SessionUpdate::Notice(_) => update.clone(),
            SessionUpdate::ToolCall(call) => {
                let mut call = call.clone();
                simplify_call(
                    &mut call.tool_call_id,
                    Some(&mut call.content),
                    &mut call.status,
                    speaker,
                    client,
                );
                call.into()
            }
            SessionUpdate::ToolCallUpdate(call) => {
                let mut call = call.clone();
                simplify_call(
                    &mut call.tool_call_id,
                    call.content.as_mut(),
                    &mut call.status,
                    speaker,
                    client,
                );
                call.into()
            }
            SessionUpdate::SubagentUpdate(it) => {
                self.cards.change(subagent_card(&it.session_id), SUBAGENT, subagent_change(it))
            }
            // A subagent's plan or usage would pass for the session's.
            _ if hidden_speaker(speaker, client).is_some() => return None,
            SessionUpdate::CompactionUpdate(it) => {
                let card = card("compaction", it.compaction_id.as_str());
                self.cards.change(card, COMPACTION, compaction_change(it))
            }
            SessionUpdate::CompactionSummaryChunk(it) => {
                let card = card("compaction", it.compaction_id.as_str());
                self.cards.add_text(card, COMPACTION, it.content.as_text()?)?
            }
            SessionUpdate::PlanUpdate(PlanUpdate {
                plan: PlanUpdateContent::Items(it), ..
            }) => {
                self.shown_plan = Some(it.plan_id.clone());
                Plan::new(it.entries.clone()).into()
            }
            SessionUpdate::PlanUpdate(PlanUpdate {
                plan: PlanUpdateContent::Markdown(it), ..
            }) => {
                let (status, text) = (Some(ToolCallStatus::Completed), Some(it.content.clone()));
                let change = Change { status, text, ..Change::default() };
                self.cards.change(card("plan", it.plan_id.as_str()), "Plan", change)
            }
            SessionUpdate::PlanRemoved(it) => {
                self.shown_plan.take_if(|shown| *shown == it.plan_id)?;
                Plan::new([]).into()
            }
            _ => return None,
        })
    }
}

const SUBAGENT: &str = "Subagent";
const TERMINAL: &str = "Terminal";
const COMPACTION: &str = "Compact the conversation";

fn subagent_card(id: &SessionId) -> ToolCallId {
    format!("subagent:{id}").into()
}

fn message_text(news: News<'_>) -> Option<&str> {
    match news.update {
        Update::Message(text) => Some(text),
        Update::Other(SessionUpdate::AgentMessageChunk(chunk)) => chunk.content.as_text(),
        _ => None,
    }
}

/// The blank lines keep it apart from an answer that is under way.
fn message_for(notice: &Notice) -> SessionUpdate {
    let label = match notice.severity {
        NoticeSeverity::Warning => "Warning: ",
        NoticeSeverity::Error => "Error: ",
        _ => "",
    };
    let detail = notice.description.as_ref().map(|it| format!("{it}\n\n")).unwrap_or_default();
    SessionUpdate::AgentMessageChunk(format!("\n\n{label}{}\n\n{detail}", notice.title).into())
}

fn subagent_change(update: &SubagentUpdate) -> Change {
    let mut change = Change::default();
    update.title.apply(&mut change.title);
    change.status = match &update.state {
        Patch::Keep => None,
        Patch::Set(StateUpdate::Running(_) | StateUpdate::RequiresAction(_)) => {
            Some(ToolCallStatus::InProgress)
        }
        Patch::Set(StateUpdate::Idle(idle)) => {
            change.failure = idle.error.as_ref().map(|error| error.message.clone());
            match idle.stop_reason {
                Some(IdleStopReason::Cancelled | IdleStopReason::Error) => {
                    Some(ToolCallStatus::Failed)
                }
                _ => Some(ToolCallStatus::Completed),
            }
        }
        Patch::Set(_) | Patch::Clear => Some(ToolCallStatus::Failed),
    };
    change
}

fn compaction_change(update: &CompactionUpdate) -> Change {
    let mut change = Change::default();
    update.error.apply(&mut change.failure);
    change.status = Some(match update.status {
        CompactionStatus::InProgress => ToolCallStatus::InProgress,
        CompactionStatus::Completed => ToolCallStatus::Completed,
        _ => ToolCallStatus::Failed,
    });
    change.text = match &update.summary {
        Patch::Keep => None,
        Patch::Clear => Some(String::new()),
        Patch::Set(blocks) => Some(blocks.iter().filter_map(ContentBlock::as_text).collect()),
    };
    change
}
