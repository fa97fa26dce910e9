//! What only version 2 can say, within the types that libraries use for both versions.

use super::{Icon, IdempotencyKey, SessionUpdate};
use crate::{Json, UnknownMembers, UnknownVariant};

/// The tag of a [`crate::SessionUpdate`] that [carries](crate::SessionUpdate::to_v2) one of version 2.
pub const CARRIER_TAG: &str = "_acp-types/v2";

const CARRIED: &str = "update";
const ICONS: &str = "icons";
const KEY: &str = "idempotencyKey";

/// Carries the update whole, as an [unknown](crate::SessionUpdate::Unknown) one.
impl From<SessionUpdate> for crate::SessionUpdate {
    fn from(update: SessionUpdate) -> Self {
        let mut members = UnknownMembers::default();
        members.insert("sessionUpdate", CARRIER_TAG);
        // Only a path that is not UTF-8 fails, and a carrier of nothing is refused where it is sent.
        members.insert(CARRIED, Json::new(&update).unwrap_or_default());
        Self::Unknown(UnknownVariant::new(CARRIER_TAG, members))
    }
}

impl crate::SessionUpdate {
    /// The update of version 2 that this one carries, if it does.
    ///
    /// ```
    /// use acp_types::{SessionUpdate, v2};
    ///
    /// let output = v2::SessionUpdate::from(v2::TerminalOutputChunk::new("t", "aGk="));
    /// assert_eq!(SessionUpdate::from(output.clone()).to_v2(), Some(output));
    /// ```
    pub fn to_v2(&self) -> Option<SessionUpdate> {
        match self {
            Self::Unknown(carrier) if carrier.tag() == CARRIER_TAG => {
                carrier.members().get(CARRIED)?.parse().ok()
            }
            _ => None,
        }
    }
}

impl crate::PromptRequest {
    /// Has an agent of version 2 add this message only once, however often it is sent with `key`.
    /// Version 1 has no such thing.
    #[must_use]
    pub fn with_idempotency_key(mut self, key: impl Into<IdempotencyKey>) -> Self {
        self.unknown.insert(KEY, key.into().as_str());
        self
    }
}

impl crate::ResourceLink {
    /// The pictures to show with the link, which only version 2 has.
    pub fn icons(&self) -> Vec<Icon> {
        self.unknown.get(ICONS).and_then(|icons| icons.parse().ok()).unwrap_or_default()
    }

    /// Sets the [`icons`](Self::icons).
    #[must_use]
    pub fn with_icons(mut self, icons: impl IntoIterator<Item = Icon>) -> Self {
        self.unknown.insert(ICONS, Json::new(&Vec::from_iter(icons)).unwrap_or_default());
        self
    }
}
