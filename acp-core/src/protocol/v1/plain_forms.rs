//! What a client is shown in place of an update that it has not advertised.
//!
//! | Update | Plain form |
//! | --- | --- |
//! | A notice | A message |
//! | A subagent | A tool call that shows its text. Its own tool calls and notices appear as the session's |
//! | A compaction, a plan in Markdown | A tool call that shows its text |
//! | A plan with items | The session's one plan |
//! | A message between sessions | None |

use acp_types::*;

use super::baseline;
use super::cards::{Cards, Change};
use crate::protocol::capabilities::{is_baseline, shows_compaction, shows_notices};
use crate::protocol::event::{News, Update};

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

    let shows_session = |content: &[ToolCallContent]| content.iter().any(is_session);
    match update {
        Notice(_) => !shows_notices(client),
        CompactionUpdate(_) | CompactionSummaryChunk(_) => !shows_compaction(client),
        PlanUpdate(_) | PlanRemoved(_) => client.plan.is_none(),
        _ if client.subagents.is_some() => false,
        SubagentUpdate(_) | SessionMessage(_) | SessionMessageChunk(_) => true,
        ToolCall(call) => shows_session(&call.content),
        ToolCallUpdate(call) => call.content.as_deref().is_some_and(shows_session),
        _ => false,
    }
}

fn is_session(item: &ToolCallContent) -> bool {
    matches!(item, ToolCallContent::Session(_))
}

/// The speaker, if `client` does not know of subagents and so hears it under the session's own id.
pub(crate) fn hidden_speaker<'a>(
    speaker: Option<&'a SessionId>,
    client: &ClientCapabilities,
) -> Option<&'a SessionId> {
    speaker.filter(|_| client.subagents.is_none())
}

/// The id under which the tool call of a hidden subagent appears. Its own may be the session's too.
pub(crate) fn tool_id(hidden: Option<&SessionId>, id: &ToolCallId) -> ToolCallId {
    hidden.map_or_else(|| id.clone(), |subagent| format!("{subagent}/{id}").into())
}

/// Leaves out of a question what `client` does not know.
pub(crate) fn simplify_question(
    request: &mut RequestPermissionRequest,
    speaker: Option<&SessionId>,
    client: &ClientCapabilities,
) {
    let call = &mut request.tool_call;
    if client.subagents.is_none() {
        hide_subagents(&mut call.tool_call_id, call.content.as_mut(), speaker);
    }
    if is_baseline(client) {
        baseline::mend_question(request);
    }
}

fn hide_subagents(
    id: &mut ToolCallId,
    content: Option<&mut Vec<ToolCallContent>>,
    speaker: Option<&SessionId>,
) {
    *id = tool_id(speaker, id);
    content.into_iter().for_each(|content| content.retain(|item| !is_session(item)));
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
                hide_subagents(&mut call.tool_call_id, Some(&mut call.content), speaker);
                call.into()
            }
            SessionUpdate::ToolCallUpdate(call) => {
                let mut call = call.clone();
                hide_subagents(&mut call.tool_call_id, call.content.as_mut(), speaker);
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
