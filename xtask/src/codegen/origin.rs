//! Which schema a definition, member or variant comes from.

use serde_json::Value;

const KEYWORD: &str = "x-origin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Baseline,
    Newer,
    Unstable,
}

impl Origin {
    /// The mark on `schema`. A part without one is as old as the definition that holds it.
    pub(super) fn of(schema: &Value) -> Self {
        match schema[KEYWORD].as_str() {
            Some("newer") => Self::Newer,
            Some("unstable") => Self::Unstable,
            _ => Self::Baseline,
        }
    }

    pub(super) fn mark(self, mut schema: Value) -> Value {
        match self {
            Self::Baseline => {}
            Self::Newer => schema[KEYWORD] = "newer".into(),
            Self::Unstable => schema[KEYWORD] = "unstable".into(),
        }
        schema
    }

    /// The paragraph that ends the item's docs.
    pub(super) fn note(self) -> &'static str {
        match self {
            Self::Baseline => "",
            Self::Newer => "\n\nNewer than the baseline, schema v1.19.0.",
            Self::Unstable => {
                "\n\n**Not stable:** it is in no stable schema, and may change or go away."
            }
        }
    }
}
