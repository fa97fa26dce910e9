//! The doc comments in `schemas/docs.toml`, keyed by topic, type and field.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use crate::repo;

const FILE: &str = "schemas/docs.toml";

type Entries = BTreeMap<String, String>;

/// Text is taken out as it is used, so that what remains is stale.
pub(super) struct Docs(BTreeMap<String, BTreeMap<String, Entries>>);

pub(super) struct TypeDocs {
    pub(super) topic: String,
    pub(super) summary: String,
    members: Entries,
}

impl Docs {
    pub(super) fn load() -> Result<Self> {
        Ok(Self(toml::from_str(&repo::read(FILE)?)?))
    }

    pub(super) fn take(&mut self, name: &str) -> Result<TypeDocs> {
        let found = self.0.iter_mut().find_map(|(topic, types)| {
            let mut members = types.remove(name)?;
            Some(TypeDocs { topic: topic.clone(), summary: members.remove("_")?, members })
        });
        found.with_context(|| format!("{FILE} does not describe `{name}`"))
    }

    pub(super) fn finish(self) -> Result<()> {
        match self.0.values().flat_map(BTreeMap::keys).next() {
            Some(name) => bail!("{FILE} describes `{name}`, which is not in the schema"),
            None => Ok(()),
        }
    }
}

impl TypeDocs {
    /// The text for a field or variant, or else its wire name.
    pub(super) fn member(&mut self, wire_name: &str) -> String {
        self.members.remove(wire_name).unwrap_or_else(|| match wire_name {
            "_meta" => "Extension data, which the protocol gives no meaning.".to_owned(),
            _ => format!("`{wire_name}` on the wire."),
        })
    }

    pub(super) fn finish(self) -> Result<()> {
        match self.members.keys().next() {
            Some(member) => bail!("{FILE} describes `{member}`, which this type lacks"),
            None => Ok(()),
        }
    }
}
