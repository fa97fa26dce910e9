//! The doc comments in `schemas/docs.toml`, keyed by topic, type and field.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::origin::Origin;
use crate::repo;

const FILE: &str = "schemas/docs.toml";
const META: &str = "Extension data, which the protocol gives no meaning.";

type Entries = BTreeMap<String, String>;

/// Text is taken out as it is used, so that what remains is stale.
pub(super) struct Docs(BTreeMap<String, BTreeMap<String, Entries>>);

pub(super) struct TypeDocs {
    pub(super) topic: String,
    pub(super) summary: String,
    members: Entries,
    origin: Origin,
}

impl Docs {
    pub(super) fn load() -> Result<Self> {
        Ok(Self(toml::from_str(&repo::read(FILE)?)?))
    }

    pub(super) fn take(&mut self, name: &str, origin: Origin) -> Result<TypeDocs> {
        let found = self.0.iter_mut().find_map(|(topic, types)| {
            let mut members = types.remove(name)?;
            let summary = members.remove("_")?.trim_end().to_owned() + origin.note();
            Some(TypeDocs { topic: topic.clone(), summary, members, origin })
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
    /// The text for a field or variant. It gives the origin if that is later than the type's.
    pub(super) fn member(&mut self, wire_name: &str, origin: Origin) -> Result<String> {
        let text = match self.members.remove(wire_name) {
            Some(text) if !text.trim().is_empty() => text,
            None if wire_name == "_meta" => META.to_owned(),
            _ => bail!("{FILE} does not say what `{wire_name}` means"),
        };
        Ok(if origin > self.origin { text + origin.note() } else { text })
    }

    pub(super) fn finish(self) -> Result<()> {
        match self.members.keys().next() {
            Some(member) => bail!("{FILE} describes `{member}`, which this type lacks"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_needs_a_text_and_an_addition_says_that_it_is_one() {
        let text = "[topic]\nA._ = 'A type.'\nA.old = 'Old.'\nA.new = 'New.'";
        let mut docs = Docs(toml::from_str(text).unwrap()).take("A", Origin::Baseline).unwrap();
        assert_eq!(docs.member("old", Origin::Baseline).unwrap(), "Old.");
        assert!(docs.member("new", Origin::Newer).unwrap().contains("Newer than the baseline"));
        assert!(docs.member("bare", Origin::Baseline).unwrap_err().to_string().contains("`bare`"));
    }
}
