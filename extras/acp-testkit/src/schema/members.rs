//! Finds the members of a message that the protocol does not define.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Schema, unstable};
use crate::lock;

impl Schema {
    /// The path of the first member of `value` that is foreign to the type `name`, or to a type within it.
    pub(crate) fn foreign_member(self, name: &'static str, value: &Value) -> Option<String> {
        static DEFINITIONS: Mutex<BTreeMap<(Schema, &str), Arc<Value>>> =
            Mutex::new(BTreeMap::new());
        let definition = || match self {
            Self::Baseline | Self::Current => self.definition(name),
            #[cfg(feature = "v2")]
            Self::V2 => super::v2::without_catch_alls(self.definition(name)),
        };
        let root = lock(&DEFINITIONS)
            .entry((self, name))
            .or_insert_with(|| Arc::new(definition().into()))
            .clone();
        Shape { types: vec![name], ..Shape::of(&root, [&*root], value) }.find(&root, value)
    }
}

/// All that a schema says of one value, through its references and the variants that fit.
#[derive(Default)]
struct Shape<'a> {
    types: Vec<&'a str>,
    members: BTreeMap<&'a str, Vec<&'a Value>>,
    /// The schemas of a list's items, or of a map's values.
    items: Vec<&'a Value>,
    is_open: bool,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members that tell a variant from the others, with their values.
fn tags(variant: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let members = variant["properties"].as_object().into_iter().flatten();
    members.filter_map(|(name, schema)| Some((name, schema.get("const")?)))
}

impl<'a> Shape<'a> {
    fn of(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>, value: &Value) -> Self {
        let mut shape = Self::default();
        schemas.into_iter().for_each(|schema| shape.add(root, schema, value));
        shape
    }

    fn add(&mut self, root: &'a Value, schema: &'a Value, value: &Value) {
        if let Some(pointer) = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#')) {
            self.types.extend(pointer.rsplit('/').next());
            root.pointer(pointer).into_iter().for_each(|target| self.add(root, target, value));
        }
        for (name, member) in schema["properties"].as_object().into_iter().flatten() {
            self.members.entry(name).or_default().push(member);
        }
        self.items.extend(["items", "additionalProperties"].iter().filter_map(|it| schema.get(it)));
        list(&schema["allOf"]).iter().for_each(|part| self.add(root, part, value));

        let variants = || list(&schema["anyOf"]).iter().chain(list(&schema["oneOf"]));
        let fits = |variant: &&Value| tags(variant).all(|(name, tag)| value.get(name) == Some(tag));
        let is_tagged = variants().flat_map(tags).any(|(name, _)| value.get(name).is_some());
        // The members of a variant that this schema does not know cannot be judged.
        self.is_open |= is_tagged && !variants().filter(fits).any(|it| tags(it).next().is_some());
        variants().filter(fits).for_each(|variant| self.add(root, variant, value));
    }

    fn find(&self, root: &'a Value, value: &Value) -> Option<String> {
        let within = |step: &dyn std::fmt::Display, schemas: &[&'a Value], inner: &Value| {
            let is_nested = inner.is_object() || inner.is_array();
            let shape = is_nested.then(|| Self::of(root, schemas.iter().copied(), inner))?;
            Some(format!("/{step}{}", shape.find(root, inner)?))
        };
        match value {
            Value::Array(items) if !self.items.is_empty() => {
                items.iter().enumerate().find_map(|(index, item)| within(&index, &self.items, item))
            }
            Value::Object(members) => {
                members.iter().find_map(|(name, member)| match self.members.get(name.as_str()) {
                    Some(schemas) => within(name, schemas, member),
                    None if !self.items.is_empty() => within(name, &self.items, member),
                    None if self.is_open || self.members.is_empty() => None,
                    None if self.types.iter().any(|it| unstable::has_member(it, name)) => None,
                    None => Some(format!("/{name}")),
                })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_member_is_foreign_only_where_its_type_and_variant_are_known() {
        let update = |update| json!({ "sessionId": "s", "update": update });
        let tool = |content| {
            update(
                json!({ "sessionUpdate": "tool_call", "rawInput": { "a": 1 }, "content": [content] }),
            )
        };
        for (name, value, found) in [
            (
                "PromptResponse",
                json!({ "stopReason": "x", "usage": {}, "_meta": { "a": { "b": 1 } } }),
                None,
            ),
            ("PromptResponse", json!({ "stopReason": "x", "cost": 1 }), Some("/cost")),
            ("InitializeResponse", json!({ "agentCapabilities": { "quota": {} } }), None),
            ("InitializeResponse", json!({ "quota": {} }), Some("/quota")),
            (
                "InitializeResponse",
                json!({ "authMethods": [{ "type": "env_var", "vars": [] }] }),
                None,
            ),
            (
                "InitializeResponse",
                json!({ "authMethods": [{ "args": [] }] }),
                Some("/authMethods/0/args"),
            ),
            ("SessionNotification", tool(json!({ "type": "diff", "path": "/a" })), None),
            (
                "SessionNotification",
                tool(json!({ "type": "terminal", "path": "/a" })),
                Some("/update/content/0/path"),
            ),
            ("SessionNotification", update(json!({ "sessionUpdate": "later", "a": 1 })), None),
        ] {
            assert_eq!(Schema::Current.foreign_member(name, &value).as_deref(), found, "{value}");
        }
    }
}
