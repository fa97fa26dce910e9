//! Shortcuts for writing forms and reading their answers.

use crate::generated::*;
use crate::json::Json;
use crate::ordered_map::OrderedMap;
use crate::request_id::RequestId;
use crate::unknown::UnknownMembers;

impl ElicitationSchema {
    /// Adds a field that the user must fill in.
    ///
    /// ```
    /// use acp_types::{BooleanPropertySchema, ElicitationSchema, StringPropertySchema};
    ///
    /// let form = ElicitationSchema::new()
    ///     .with_required_property("name", StringPropertySchema::new().with_title("Your name"))
    ///     .with_property("greet", BooleanPropertySchema::new().with_default(true));
    /// assert!(form.is_required("name") && !form.is_required("greet"));
    /// ```
    #[must_use]
    pub fn with_required_property(
        mut self,
        name: impl Into<String>,
        property: impl Into<ElicitationPropertySchema>,
    ) -> Self {
        let name = name.into();
        if !self.is_required(&name) {
            self.required.get_or_insert_default().push(name.clone());
        }
        self.with_property(name, property)
    }

    /// Adds a field, after those that the form has. [`required`](Self::required) stays as it is.
    #[must_use]
    pub fn with_property(
        mut self,
        name: impl Into<String>,
        property: impl Into<ElicitationPropertySchema>,
    ) -> Self {
        self.properties.insert(name, property);
        self
    }

    /// Whether the user must fill in the field `name`.
    pub fn is_required(&self, name: &str) -> bool {
        self.required.iter().flatten().any(|required| required == name)
    }
}

impl From<SessionId> for ElicitationScope {
    fn from(session: SessionId) -> Self {
        ElicitationSessionScope::new(session).into()
    }
}

impl From<RequestId> for ElicitationScope {
    fn from(request: RequestId) -> Self {
        ElicitationRequestScope::new(request).into()
    }
}

impl ElicitationScope {
    /// The other members of the whole request end up here, in its innermost part.
    fn unknown_mut(&mut self) -> &mut UnknownMembers {
        match self {
            Self::Session(scope) => &mut scope.unknown,
            Self::Request(scope) => &mut scope.unknown,
        }
    }
}

impl CreateElicitationRequest {
    /// Asks the user to fill in `form`.
    pub fn form(
        scope: impl Into<ElicitationScope>,
        message: impl Into<String>,
        form: ElicitationSchema,
    ) -> Self {
        Self::new(message, ElicitationFormMode::new(form, scope))
    }

    /// Asks the user to visit `url`.
    pub fn url(
        scope: impl Into<ElicitationScope>,
        message: impl Into<String>,
        id: impl Into<ElicitationId>,
        url: impl Into<String>,
    ) -> Self {
        Self::new(message, ElicitationUrlMode::new(id, url, scope))
    }

    /// The session that it belongs to, whatever its mode.
    pub fn session_id(&self) -> Option<SessionId> {
        match self.scope()? {
            ElicitationScope::Session(scope) => Some(scope.session_id),
            ElicitationScope::Request(_) => None,
        }
    }

    /// The tool call that it belongs to, whatever its mode.
    pub fn tool_call_id(&self) -> Option<ToolCallId> {
        match self.scope()? {
            ElicitationScope::Session(scope) => scope.tool_call_id,
            ElicitationScope::Request(_) => None,
        }
    }

    /// The client's request that it belongs to, if it is outside any session.
    pub fn request_id(&self) -> Option<RequestId> {
        match self.scope()? {
            ElicitationScope::Session(_) => None,
            ElicitationScope::Request(scope) => Some(scope.request_id),
        }
    }

    /// What it belongs to. Only a request of an unknown mode can lack that.
    pub fn scope(&self) -> Option<ElicitationScope> {
        match &self.mode {
            ElicitationMode::Form(form) => Some(form.scope.clone()),
            ElicitationMode::Url(url) => Some(url.scope.clone()),
            ElicitationMode::Unknown(_) => Json::new(&self.mode).ok()?.parse().ok(),
        }
    }

    /// Makes it belong to `scope`, and keeps its other members.
    pub fn set_scope(&mut self, scope: impl Into<ElicitationScope>) {
        let mut scope = scope.into();
        let mut others = std::mem::take(self.unknown_mut());
        others.merge(scope.unknown_mut());
        for name in ["sessionId", "toolCallId", "requestId"] {
            others.remove(name);
        }
        *scope.unknown_mut() = UnknownMembers::default();
        match &mut self.mode {
            ElicitationMode::Form(form) => form.scope = scope,
            ElicitationMode::Url(url) => url.scope = scope,
            ElicitationMode::Unknown(_) => others.merge(&UnknownMembers::of(&scope)),
        }
        *self.unknown_mut() = others;
    }

    fn unknown_mut(&mut self) -> &mut UnknownMembers {
        match &mut self.mode {
            ElicitationMode::Form(form) => form.scope.unknown_mut(),
            ElicitationMode::Url(url) => url.scope.unknown_mut(),
            ElicitationMode::Unknown(mode) => mode.members_mut(),
        }
    }
}

impl CreateElicitationResponse {
    /// The user has filled in a form with these values.
    ///
    /// ```
    /// let answer = acp_types::CreateElicitationResponse::accept_with([("name", "Ada")]);
    /// assert_eq!(answer.value("name").and_then(|name| name.as_str()), Some("Ada"));
    /// ```
    pub fn accept_with(
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<ElicitationContentValue>)>,
    ) -> Self {
        Self::new(ElicitationAcceptAction::new().with_content(values))
    }

    /// The user has agreed, and there are no values, as for a URL.
    pub fn accept() -> Self {
        Self::new(ElicitationAcceptAction::new())
    }

    /// The user has said no.
    pub fn decline() -> Self {
        Self::new(ElicitationDeclineAction::new())
    }

    /// The question went away without an answer.
    pub fn cancel() -> Self {
        Self::new(ElicitationCancelAction::new())
    }

    /// Whether the user has agreed.
    pub fn is_accepted(&self) -> bool {
        matches!(self.action, ElicitationAction::Accept(_))
    }

    /// The values of an accepted form.
    pub fn values(&self) -> Option<&OrderedMap<ElicitationContentValue>> {
        match &self.action {
            ElicitationAction::Accept(accepted) => accepted.content.as_ref(),
            _ => None,
        }
    }

    /// The value of an accepted form's field `name`.
    pub fn value(&self, name: &str) -> Option<&ElicitationContentValue> {
        self.values()?.get(name)
    }
}

impl From<&str> for ElicitationContentValue {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl ElicitationContentValue {
    /// The text, or the value that was chosen.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The whole number. As in JSON Schema, `3.0` is one.
    pub fn as_i64(&self) -> Option<i64> {
        const RANGE: std::ops::Range<f64> = i64::MIN as f64..i64::MAX as f64;
        match *self {
            Self::Integer(number) => Some(number),
            Self::Number(number) if number.fract() == 0.0 && RANGE.contains(&number) => {
                Some(number as i64)
            }
            _ => None,
        }
    }

    /// The number, whole or not.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The state of an on/off field.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Boolean(state) = *self { Some(state) } else { None }
    }

    /// The values that were chosen from a list.
    pub fn as_strings(&self) -> Option<&[String]> {
        if let Self::StringArray(values) = self { Some(values) } else { None }
    }
}
