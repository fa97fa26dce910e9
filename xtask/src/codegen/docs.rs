//! The doc comments in `schemas/docs.toml` and `docs-v2.toml`, keyed by topic, type and field.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::origin::Origin;
use crate::repo;

pub(super) const V1: &str = "schemas/docs.toml";
pub(super) const V2: &str = "schemas/docs-v2.toml";
const META: &str = "Extension data, which the protocol gives no meaning.";

type Entries = BTreeMap<String, String>;

/// Text is taken out as it is used, so that what remains is stale.
pub(super) struct Docs {
    file: &'static str,
    topics: BTreeMap<String, BTreeMap<String, Entries>>,
    /// By type, what serves for a member that `topics` does not describe.
    fallback: BTreeMap<String, Entries>,
}

pub(super) struct TypeDocs {
    pub(super) topic: String,
    pub(super) summary: String,
    file: &'static str,
    members: Entries,
    fallback: Entries,
    origin: Origin,
}

impl Docs {
    pub(super) fn load(file: &'static str) -> Result<Self> {
        Ok(Self { file, topics: toml::from_str(&repo::read(file)?)?, fallback: BTreeMap::new() })
    }

    pub(super) fn falling_back_on(self, other: Self) -> Self {
        Self { fallback: other.topics.into_values().flatten().collect(), ..self }
    }

    pub(super) fn take(&mut self, name: &str, origin: Origin) -> Result<TypeDocs> {
        let (file, fallback) = (self.file, self.fallback.remove(name).unwrap_or_default());
        let found = self.topics.iter_mut().find_map(|(topic, types)| {
            let mut members = types.remove(name)?;
            Some((topic.clone(), members.remove("_")?, members))
        });
        let (topic, summary, members) =
            found.with_context(|| format!("{file} does not describe `{name}`"))?;
        let summary = summary.trim_end().to_owned() + origin.note();
        Ok(TypeDocs { topic, summary, file, members, fallback, origin })
    }

    pub(super) fn finish(self) -> Result<()> {
        match self.topics.values().flat_map(BTreeMap::keys).next() {
            Some(name) => bail!("{} describes `{name}`, which needs no type", self.file),
            None => Ok(()),
        }
    }
}

impl TypeDocs {
    /// The text for a field or variant. It gives the origin if that is later than the type's.
    pub(super) fn member(&mut self, wire_name: &str, origin: Origin) -> Result<String> {
        let text = match self.members.remove(wire_name).or(self.fallback.remove(wire_name)) {
            Some(text) if !text.trim().is_empty() => text,
            None if wire_name == "_meta" => META.to_owned(),
            _ => bail!("{} does not say what `{wire_name}` means", self.file),
        };
        Ok(if origin > self.origin { text + origin.note() } else { text })
    }

    pub(super) fn finish(self) -> Result<()> {
        match self.members.keys().next() {
            Some(member) => bail!("{} describes `{member}`, which this type lacks", self.file),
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
        let topics = toml::from_str(text).unwrap();
        let mut all = Docs { file: V1, topics, fallback: BTreeMap::new() };
        let mut docs = all.take("A", Origin::Baseline).unwrap();
        assert_eq!(docs.member("old", Origin::Baseline).unwrap(), "Old.");
        assert!(docs.member("new", Origin::Newer).unwrap().contains("Newer than the baseline"));
        assert!(docs.member("bare", Origin::Baseline).unwrap_err().to_string().contains("`bare`"));
    }
}
