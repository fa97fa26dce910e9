//! Sorts the schema's definitions into the few shapes that the generator knows.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::field::{Field, reduce};
use super::origin::Origin;
use super::policy;

pub(super) struct Definition {
    pub(super) shape: Shape,
    /// The definition as the schema has it.
    pub(super) schema: Value,
}

pub(super) enum Shape {
    HandWritten,
    Id,
    Object(Vec<Field>),
    /// A string enum. An open one lets its users make up values.
    Strings {
        values: Vec<Variant>,
        open: bool,
    },
    /// Objects told apart by the member `tag`. `untagged` is the variant that lacks it.
    Tagged {
        tag: String,
        variants: Vec<Variant>,
        untagged: Option<Variant>,
    },
    /// Values told apart by which variant they fit. A `flattened` one shares a struct's object.
    Untagged {
        variants: Vec<Variant>,
        flattened: bool,
    },
}

pub(super) struct Variant {
    /// The string itself, the tag's value or, without a tag, the variant's title.
    pub(super) name: String,
    pub(super) payload: Value,
    pub(super) origin: Origin,
}

pub(super) fn classify(schemas: &Map<String, Value>) -> Result<BTreeMap<String, Definition>> {
    let mut schemas = schemas.clone();
    for (owner, member, values) in policy::FOLDED {
        fold(&mut schemas, owner, member, values);
    }
    let mut queue: Vec<_> = schemas.into_iter().collect();
    let mut definitions = BTreeMap::new();
    while let Some((name, schema)) = queue.pop() {
        if !policy::DROPPED.contains(&&*name) {
            let shape = shape(&name, &schema, &mut queue)
                .with_context(|| format!("the generator does not know the shape of `{name}`"))?;
            definitions.insert(name, Definition { shape, schema });
        }
    }
    Ok(definitions)
}

/// Rewrites `owner` as a plain struct whose `member` is of the new enum `values`.
fn fold(schemas: &mut Map<String, Value>, owner: &str, member: &str, values: &str) {
    let Some(Value::Object(mut folded)) = schemas.remove(owner) else { return };
    let (variants, mut folded) = (folded.remove("anyOf").unwrap_or_default(), Value::from(folded));
    let mut strings = Vec::new();
    for variant in variants.as_array().into_iter().flatten() {
        strings.extend(Some(&variant["properties"][member]).filter(|it| it["type"] == "string"));
        let added = referent(variant).and_then(|name| schemas.remove(name)).unwrap_or_default();
        for (name, schema) in added["properties"].as_object().into_iter().flatten() {
            folded["properties"][name] = schema.clone();
        }
    }
    let typed = &mut folded["properties"][member];
    typed.as_object_mut().map(|keywords| keywords.remove("type"));
    typed["anyOf"] = json!([reference(values), { "type": "null" }]);
    schemas.insert(values.to_owned(), Origin::of(&folded).mark(json!({ "anyOf": strings })));
    schemas.insert(owner.to_owned(), folded);
}

pub(super) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/$defs/{name}") })
}

/// The reference in `{"$ref": …}` or `{"allOf": [{"$ref": …}]}`.
pub(super) fn referent(schema: &Value) -> Option<&str> {
    let target = match schema["allOf"].as_array().map(Vec::as_slice) {
        Some([only]) => only,
        _ => schema,
    };
    target["$ref"].as_str()?.strip_prefix("#/$defs/")
}

/// Fails on a keyword that the generator would otherwise ignore.
pub(super) fn expect_keywords(schema: &Value, known: &[&str]) -> Result<()> {
    for keyword in schema.as_object().context("a schema is not an object")?.keys() {
        ensure!(known.contains(&&**keyword) || keyword.starts_with("x-"), "keyword `{keyword}`");
    }
    Ok(())
}

/// Types that the schema leaves unnamed are added to `queue`.
fn shape(name: &str, schema: &Value, queue: &mut Vec<(String, Value)>) -> Result<Shape> {
    if policy::HAND_WRITTEN.contains(&name) {
        return Ok(Shape::HandWritten);
    }
    // These rule values out, and leave the type as it is.
    let narrowing = ["if", "then", "maxLength", "minLength", "propertyNames"];
    let shaping = ["type", "properties", "required", "oneOf", "anyOf", "discriminator"];
    expect_keywords(schema, &[&shaping[..], &narrowing].concat())?;
    let alternatives = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
    let origin = Origin::of(schema);
    match (schema["type"].as_str(), alternatives) {
        (Some("string"), None) => Ok(Shape::Id),
        (Some("object"), None) => Ok(Shape::Object(Field::all(name, schema)?)),
        (Some("object"), Some(alternatives)) => {
            let split = policy::SPLIT.iter().find(|(owner, ..)| *owner == name);
            let (_, field, union) = split.context("a struct with a union needs a SPLIT entry")?;
            queue.push((union.to_string(), origin.mark(json!({ "anyOf": alternatives }))));
            let mut fields = Field::all(name, schema)?;
            let required = fields.iter().filter(|field| field.required).count();
            fields.insert(required, Field::flattened(field, union));
            Ok(Shape::Object(fields))
        }
        (None, Some(all)) if all.iter().all(|one| one["type"] == "string") => {
            let value = |one: &Value| {
                let name = one["const"].as_str()?.to_owned();
                Some(Variant { name, payload: Value::Null, origin: Origin::of(one) })
            };
            let values: Vec<_> = all.iter().filter_map(value).collect();
            Ok(Shape::Strings { open: values.len() < all.len(), values })
        }
        (None, Some(alternatives)) => {
            let mut unnamed = Vec::new();
            let shape = union(name, alternatives, &mut unnamed)?;
            queue.extend(unnamed.into_iter().map(|(name, schema)| (name, origin.mark(schema))));
            Ok(shape)
        }
        _ => bail!("it is not a string, an object or a union"),
    }
}

fn union(name: &str, alternatives: &[Value], queue: &mut Vec<(String, Value)>) -> Result<Shape> {
    let (mut tag, mut variants, mut untagged) = (None, Vec::new(), Vec::new());
    for alternative in alternatives.iter().filter(|alternative| !is_catch_all(alternative)) {
        let mut properties = alternative["properties"].as_object().into_iter().flatten();
        match properties.find_map(|(member, schema)| Some((member, schema["const"].as_str()?))) {
            Some((member, value)) => {
                ensure!(*tag.get_or_insert(member) == member, "its variants have different tags");
                variants.push(variant(name, value, Some(member), alternative, queue)?);
            }
            None => {
                let title = alternative["title"].as_str().context("a variant has no title")?;
                untagged.push(variant(name, title, None, alternative, queue)?);
            }
        }
    }
    if untagged.len() > 1 {
        ensure!(variants.is_empty(), "it has a tag and several variants without one");
        let flattened = policy::SPLIT.iter().any(|(.., union)| *union == name);
        return Ok(Shape::Untagged { variants: untagged, flattened });
    }
    // A union of one is there to grow, and the protocol's new variants carry a `type`.
    let tag = tag.map_or("type", String::as_str).to_owned();
    Ok(Shape::Tagged { tag, variants, untagged: untagged.pop() })
}

/// Whether it stands for every tag that the others lack, as our `Unknown` variant does.
fn is_catch_all(variant: &Value) -> bool {
    variant["title"] == "other" && variant.get("not").is_some()
}

fn variant(
    union: &str,
    name: &str,
    tag: Option<&str>,
    schema: &Value,
    queue: &mut Vec<(String, Value)>,
) -> Result<Variant> {
    expect_keywords(
        schema,
        &["type", "title", "properties", "required", "allOf", "items", "format", "minItems"],
    )?;
    let mut members = schema["properties"].as_object().cloned().unwrap_or_default();
    members.retain(|member, _| Some(&**member) != tag);
    let payload = if let Some(target) = referent(schema) {
        ensure!(members.is_empty(), "variant `{name}` adds members to `{target}`");
        reference(target)
    } else if schema["type"] != "object" {
        let mut untitled = schema.clone();
        untitled.as_object_mut().map(|keywords| keywords.remove("title"));
        reduce(union, &untitled)?.0
    } else {
        let key = format!("{union}.{name}");
        let named = policy::INLINE_VARIANTS.iter().find(|(variant, _)| *variant == key);
        let (_, payload) =
            named.with_context(|| format!("`{key}` needs an INLINE_VARIANTS entry"))?;
        let required = schema["required"].as_array().into_iter().flatten();
        let required: Vec<_> = required.filter(|member| member.as_str() != tag).collect();
        let body = json!({ "type": "object", "properties": members, "required": required });
        queue.push((payload.to_string(), body));
        reference(payload)
    };
    Ok(Variant { name: name.to_owned(), payload, origin: Origin::of(schema) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_shape_is_an_error_that_names_the_definition() {
        let map = json!({ "type": "object", "properties": { "env": { "patternProperties": {} } } });
        for (schema, cause) in [(json!({ "not": {} }), "`not`"), (map, "`patternProperties`")] {
            let error = classify(&Map::from_iter([("Odd".to_owned(), schema)])).err().unwrap();
            let error = format!("{error:#}");
            assert!(error.contains("`Odd`") && error.contains(cause), "{error}");
        }
    }
}
