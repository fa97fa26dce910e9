//! Shortcuts that the schema cannot express.

use std::path::{Path, PathBuf};

use crate::generated::*;

macro_rules! from_text {
    ($($target:ty, $text:ident => $value:expr;)*) => {$(
        impl From<String> for $target {
            fn from($text: String) -> Self {
                $value
            }
        }

        impl From<&str> for $target {
            fn from(text: &str) -> Self {
                text.to_owned().into()
            }
        }

        impl From<&String> for $target {
            fn from(text: &String) -> Self {
                text.clone().into()
            }
        }
    )*};
}

from_text! {
    TextContent, text => Self::new(text);
    ContentBlock, text => Self::Text(text.into());
    ContentChunk, text => Self::new(text);
    ToolCallContent, text => Content::new(text).into();
    SessionConfigValue, id => SelectConfigValue::new(id).into();
    NewSessionRequest, cwd => Self::new(cwd, []);
}

impl From<PathBuf> for NewSessionRequest {
    fn from(cwd: PathBuf) -> Self {
        Self::new(cwd, [])
    }
}

impl From<&Path> for NewSessionRequest {
    fn from(cwd: &Path) -> Self {
        Self::new(cwd, [])
    }
}

impl From<ContentBlock> for ContentChunk {
    fn from(block: ContentBlock) -> Self {
        Self::new(block)
    }
}

impl From<ContentBlock> for ToolCallContent {
    fn from(block: ContentBlock) -> Self {
        Content::new(block).into()
    }
}

impl From<bool> for SessionConfigValue {
    fn from(value: bool) -> Self {
        BooleanConfigValue::new(value).into()
    }
}

impl From<StopReason> for IdleStopReason {
    fn from(reason: StopReason) -> Self {
        match reason {
            StopReason::EndTurn => Self::EndTurn,
            StopReason::MaxTokens => Self::MaxTokens,
            StopReason::MaxTurnRequests => Self::MaxTurnRequests,
            StopReason::Refusal => Self::Refusal,
            StopReason::Cancelled => Self::Cancelled,
            StopReason::Unknown(other) if other.as_str() == Self::Error.as_str() => Self::Error,
            StopReason::Unknown(other) => Self::Other(other.as_str().to_owned()),
        }
    }
}

impl AuthMethod {
    /// The method's id, unless it is of a kind that this version does not know.
    pub fn id(&self) -> Option<&AuthMethodId> {
        match self {
            Self::Agent(method) => Some(&method.id),
            Self::Terminal(method) => Some(&method.id),
            Self::Unknown(_) => None,
        }
    }
}

impl PlanUpdateContent {
    /// The plan's id, unless it is of a kind that this version does not know.
    pub fn plan_id(&self) -> Option<&PlanId> {
        match self {
            Self::Items(plan) => Some(&plan.plan_id),
            Self::Markdown(plan) => Some(&plan.plan_id),
            Self::Unknown(_) => None,
        }
    }
}

impl ContentBlock {
    /// The text of a text block.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(content) => Some(&content.text),
            _ => None,
        }
    }
}

impl SessionConfigValue {
    /// The value id, if this is for a `select` option.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::ValueId(select) => Some(select.value.as_str()),
            Self::Boolean(_) => None,
        }
    }

    /// The state, if this is for an on/off option.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Boolean(boolean) => Some(boolean.value),
            Self::ValueId(_) => None,
        }
    }
}

impl SessionConfigOption {
    /// The present value, unless the option is of a kind that this version does not know.
    pub fn value(&self) -> Option<SessionConfigValue> {
        match &self.kind {
            SessionConfigKind::Select(select) => Some(select.current_value.as_str().into()),
            SessionConfigKind::Boolean(flag) => Some(flag.current_value.into()),
            SessionConfigKind::Unknown(_) => None,
        }
    }
}

impl SessionConfigSelectOptions {
    /// Every value, grouped or not.
    pub fn iter(&self) -> impl Iterator<Item = &SessionConfigSelectOption> {
        let (flat, groups): (&[_], &[_]) = match self {
            Self::Ungrouped(options) => (options, &[]),
            Self::Grouped(groups) => (&[], groups),
        };
        flat.iter().chain(groups.iter().flat_map(|group| &group.options))
    }
}

impl RequestPermissionRequest {
    /// The mildest way to say no: the first `reject_once` option, else the first `reject_always`,
    /// else `cancelled`. An option whose id also belongs to another is passed over.
    pub fn denial(&self) -> RequestPermissionOutcome {
        let is_unique = |id| self.options.iter().filter(|it| it.option_id == id).count() == 1;
        [PermissionOptionKind::RejectOnce, PermissionOptionKind::RejectAlways]
            .iter()
            .filter_map(|kind| self.options.iter().find(|option| option.kind == *kind))
            .find(|option| is_unique(option.option_id.clone()))
            .map_or(CancelledPermissionOutcome::new().into(), |option| {
                SelectedPermissionOutcome::new(&option.option_id).into()
            })
    }
}

impl ToolCall {
    /// Takes over the fields that `update` has, and keeps the others (TOOL-3).
    pub fn apply(&mut self, update: ToolCallUpdate) {
        fn replace<T>(field: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *field = value;
            }
        }
        replace(&mut self.title, update.title);
        replace(&mut self.content, update.content);
        replace(&mut self.locations, update.locations);
        replace(&mut self.name, update.name.map(Some));
        replace(&mut self.kind, update.kind.map(Some));
        replace(&mut self.status, update.status.map(Some));
        replace(&mut self.raw_input, update.raw_input.map(Some));
        replace(&mut self.raw_output, update.raw_output.map(Some));
        replace(&mut self.meta, update.meta.map(Some));
    }
}

/// An update that restates the whole call.
impl From<ToolCall> for ToolCallUpdate {
    fn from(call: ToolCall) -> Self {
        Self {
            tool_call_id: call.tool_call_id,
            title: Some(call.title),
            content: Some(call.content).filter(|content| !content.is_empty()),
            locations: Some(call.locations).filter(|locations| !locations.is_empty()),
            name: call.name,
            kind: call.kind,
            status: call.status,
            raw_input: call.raw_input,
            raw_output: call.raw_output,
            meta: call.meta,
            unknown: call.unknown,
        }
    }
}
