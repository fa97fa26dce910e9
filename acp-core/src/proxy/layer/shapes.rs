//! Which messages a type can stand for.

use std::any::TypeId;

use acp_types as v1;
#[cfg(feature = "v2")]
use acp_types::v2;
use acp_types::{Direction, MessageMcpRequest, Notification, ProtocolVersion, Request};

use crate::proxy::side::Side;

/// Lists the types of the methods that differ between the versions, as `(v1, v2)`.
macro_rules! versioned {
    ($(($first:ident, $second:ident),)*) => {
        fn version_of(params: TypeId) -> Option<ProtocolVersion> {
            #[cfg(feature = "v2")]
            if [$(TypeId::of::<v2::$second>()),*].contains(&params) {
                return Some(ProtocolVersion::V2);
            }
            [$(TypeId::of::<v1::$first>()),*].contains(&params).then_some(ProtocolVersion::V1)
        }
    };
}

versioned! {
    (InitializeRequest, InitializeRequest),
    (NewSessionRequest, NewSessionRequest),
    (PromptRequest, PromptRequest),
    (RequestPermissionRequest, RequestPermissionRequest),
    (ResumeSessionRequest, ResumeSessionRequest),
    (SessionNotification, UpdateSessionNotification),
    (SetSessionConfigOptionRequest, SetSessionConfigOptionRequest),
}

/// The messages that a type stands for, or the one message that has arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) method: &'static str,
    pub(super) is_request: bool,
    /// `None` for a type that is right in every version, or a message whose version is not known.
    pub(super) version: Option<ProtocolVersion>,
}

impl Shape {
    pub(super) fn of_request<R: Request>() -> Self {
        Self { method: R::METHOD, is_request: true, version: version_of(TypeId::of::<R>()) }
    }

    pub(super) fn of_notification<N: Notification>() -> Self {
        Self { method: N::METHOD, is_request: false, version: version_of(TypeId::of::<N>()) }
    }

    /// Whether a handler of this shape must either get the `message` or have it refused.
    pub(super) fn covers(self, message: Self, from: Side) -> bool {
        let is_namesake = || {
            self.is_mcp() && self.is_request != message.is_request && message.may_come_from(from)
        };
        self.method == message.method && !is_namesake()
    }

    /// MCP over ACP has one name for two messages: the agent's request, and the client's notification.
    fn is_mcp(self) -> bool {
        self.method == MessageMcpRequest::METHOD
    }

    /// Whether that side may send the method. Either may send a custom one.
    pub(super) fn may_come_from(self, side: Side) -> bool {
        if self.is_mcp() {
            return self.is_request == (side == Side::Agent);
        }
        let direction = v1::Method::from_name(self.method).map(v1::Method::direction);
        #[cfg(feature = "v2")]
        let direction = direction.or_else(|| Some(v2::Method::from_name(self.method)?.direction()));
        !matches!(
            (side, direction),
            (Side::Client, Some(Direction::ToClient)) | (Side::Agent, Some(Direction::ToAgent))
        )
    }
}

#[cfg(all(test, feature = "v2"))]
mod tests {
    use super::*;

    /// The types of version 1 that version 2 has too are exported by both modules.
    #[test]
    fn every_method_of_both_versions_has_one_type_or_is_listed() {
        macro_rules! rows {
            ($($variant:ident $name:literal $direction:ident ($params:ident) $(-> $result:ident)?;)*) => {
                [$(($name, TypeId::of::<v1::$params>(), {
                    #[allow(unused_imports, reason = "it hides the outer import only where it has the name")]
                    use v2::*;
                    TypeId::of::<$params>()
                })),*]
            };
        }
        use v1::*;

        for (name, first, second) in acp_types::with_methods!(rows) {
            let Some(method) = v2::Method::from_name(name) else { continue };
            let is_renamed =
                v1::Method::from_name(name).unwrap().params_type() != method.params_type();
            let differs = (first != second || is_renamed) && method != v2::Method::SessionCancel;
            assert_eq!(version_of(first).is_some(), differs, "{name}");
        }
    }
}
