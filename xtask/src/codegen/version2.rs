//! Prepares the schema of version 2, and finds the types that it has in common with version 1.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::{Map, Value};

use super::field::{PATCH_MARK, Presence};
use super::policy;
use super::shape::{Definition, Shape, Variant, referent};
use crate::vendor;

/// The vendored definitions, in the form that the generator reads for version 1.
pub(super) fn definitions() -> Result<Map<String, Value>> {
    let mut definitions = vendor::definitions(vendor::V2)?;
    let inlined = policy::v2::INLINED.iter().filter_map(|name| definitions.remove_entry(*name));
    // A union among them ends with any JSON, which is then all that it says.
    let plain = |schema| vendor::without_keywords(schema, |keyword| keyword == "anyOf");
    let inlined: Map<_, _> = inlined.map(|(name, schema)| (name, plain(schema))).collect();
    for (name, definition) in &mut definitions {
        inline(definition, &inlined);
        if policy::v2::UPSERTS.contains(&&**name) {
            mark_patches(definition);
        }
    }
    Ok(definitions)
}

fn inline(schema: &mut Value, inlined: &Map<String, Value>) {
    let target = referent(schema).and_then(|name| inlined.get(name)?.as_object());
    match schema {
        Value::Object(keywords) if let Some(target) = target => {
            keywords.retain(|keyword, _| !matches!(&**keyword, "$ref" | "allOf"));
            keywords.extend(target.clone());
        }
        Value::Object(keywords) => keywords.values_mut().for_each(|it| inline(it, inlined)),
        Value::Array(items) => items.iter_mut().for_each(|it| inline(it, inlined)),
        _ => {}
    }
}

fn mark_patches(definition: &mut Value) {
    let required = definition["required"].as_array().cloned().unwrap_or_default();
    for (name, member) in definition["properties"].as_object_mut().into_iter().flatten() {
        if !required.iter().any(|required| required == name) {
            member[PATCH_MARK] = true.into();
        }
    }
}

/// The names of the types that version 1's serve for: those that are alike, and hold only such types.
pub(super) fn shared(
    v1: &BTreeMap<String, Definition>,
    v2: &BTreeMap<String, Definition>,
) -> BTreeSet<String> {
    let is_excused = |name: &str| policy::v2::SHARED_ANYWAY.contains(&name);
    let is_candidate = |name: &&String| {
        is_excused(name) || v1.get(*name).is_some_and(|old| is_alike(&old.shape, &v2[*name].shape))
    };
    let mut shared: BTreeSet<_> = v2.keys().filter(is_candidate).cloned().collect();
    loop {
        let differs = |part: &str| v2.contains_key(part) && !shared.contains(part);
        let holds_another = |name: &&String| {
            !is_excused(name) && parts(&v2[*name].shape).into_iter().flat_map(names).any(differs)
        };
        match shared.iter().find(holds_another).cloned() {
            Some(name) => shared.remove(&name),
            None => return shared,
        };
    }
}

/// Whether both make the same Rust type, and all that `old` writes is valid as `new`.
fn is_alike(old: &Shape, new: &Shape) -> bool {
    let same = |old: &[Variant], new: &[Variant]| {
        let has = |new: &Variant| {
            old.iter().any(|old| (&old.name, &old.payload) == (&new.name, &new.payload))
        };
        old.len() == new.len() && new.iter().all(has)
    };
    match (old, new) {
        (Shape::HandWritten, Shape::HandWritten) | (Shape::Id, Shape::Id) => true,
        (Shape::Object(old), Shape::Object(new)) => {
            old.len() == new.len()
                && new.iter().all(|new| {
                    old.iter().any(|old| {
                        let may_be_absent =
                            matches!(old.presence, Presence::Omittable | Presence::Added);
                        (&old.wire_name, &old.schema, old.is_patch)
                            == (&new.wire_name, &new.schema, new.is_patch)
                            && !(new.required && may_be_absent)
                    })
                })
        }
        // A value that a closed list lacks is kept all the same.
        (Shape::Strings { values: old, .. }, Shape::Strings { values: new, .. })
        | (Shape::Untagged { variants: old, .. }, Shape::Untagged { variants: new, .. }) => {
            same(old, new)
        }
        (
            Shape::Tagged { tag: old_tag, variants: old, untagged: old_untagged },
            Shape::Tagged { tag, variants, untagged },
        ) => {
            old_tag == tag
                && same(old, variants)
                && same(old_untagged.as_slice(), untagged.as_slice())
        }
        _ => false,
    }
}

/// The schemas of a shape's fields or variants.
fn parts(shape: &Shape) -> Vec<&Value> {
    match shape {
        Shape::Object(fields) => fields.iter().map(|field| &field.schema).collect(),
        Shape::Tagged { variants, untagged, .. } => {
            variants.iter().chain(untagged).map(|it| &it.payload).collect()
        }
        Shape::Untagged { variants, .. } => variants.iter().map(|it| &it.payload).collect(),
        Shape::HandWritten | Shape::Id | Shape::Strings { .. } => Vec::new(),
    }
}

/// The definitions that `schema` refers to.
fn names(schema: &Value) -> Vec<&str> {
    match schema {
        _ if let Some(name) = referent(schema) => vec![name],
        Value::Object(keywords) => keywords.values().flat_map(names).collect(),
        Value::Array(items) => items.iter().flat_map(names).collect(),
        _ => Vec::new(),
    }
}
