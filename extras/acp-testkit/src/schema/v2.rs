//! The schema of version 2.
//!
//! It comes from a copy of the published file. The types in `acp-types` would not do: those that both
//! versions share describe themselves as version 1 does, which has no room for custom variants.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use acp_types::v2::Method;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Map, Value, json};

use super::{Schema, Signature};

/// Version 2 would take these for custom updates, so its schema alone lets them pass.
const REMOVED_UPDATES: &[&str] = &["current_mode_update", "plan", "tool_call"];

/// Written by `cargo xtask fixtures`.
static DEFINITIONS: LazyLock<Map<String, Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("v2.json")).expect("it is generated JSON"));

pub(super) fn signature(name: &str) -> Option<Signature> {
    Method::from_name(name).map(|method| Signature {
        direction: method.direction(),
        params: method.params_type(),
        result: method.result_type(),
    })
}

/// The type `name`, with just the definitions that it needs.
pub(super) fn definition(name: &str) -> schemars::Schema {
    let (mut needed, mut unread) = (BTreeSet::new(), vec![name]);
    while let Some(name) = unread.pop() {
        if needed.insert(name) {
            add_references(&DEFINITIONS[name], &mut unread);
        }
    }
    let needed: Map<_, _> =
        needed.into_iter().map(|name| (name.to_owned(), DEFINITIONS[name].clone())).collect();
    let mut root = schemars::Schema::new_ref(format!("#/$defs/{name}"));
    root.insert("$defs".into(), json!(needed));
    root
}

fn add_references<'a>(schema: &'a Value, names: &mut Vec<&'a str>) {
    match schema {
        Value::String(target) => names.extend(target.strip_prefix("#/$defs/")),
        Value::Array(items) => items.iter().for_each(|item| add_references(item, names)),
        Value::Object(members) => members.values().for_each(|it| add_references(it, names)),
        _ => {}
    }
}

/// Leaves out the variants for custom tags. Those allow any member, and would be taken to do so beside
/// a known tag too.
pub(super) fn without_catch_alls(mut definition: schemars::Schema) -> schemars::Schema {
    let allows_anything = |it: &Value| it.as_object().is_some_and(|it| it.keys().eq(["title"]));
    RecursiveTransform(|part: &mut schemars::Schema| match part.get_mut("anyOf") {
        Some(Value::Array(variants)) if variants.iter().any(allows_anything) => variants.clear(),
        Some(Value::Array(variants)) => variants.retain(|variant| variant.get("not").is_none()),
        _ => {}
    })
    .transform(&mut definition);
    definition
}

/// Whether the union `name` defines a variant whose member `tag` is `value`.
pub(crate) fn has_variant(name: &str, tag: &str, value: &str) -> bool {
    let mut variants = DEFINITIONS[name]["anyOf"].as_array().into_iter().flatten();
    variants.any(|variant| variant["properties"][tag]["const"] == value)
}

/// The name of the method or the update that a call uses, if only version 1 has that.
pub(super) fn removed<'a>(method: &'a str, params: &'a Value) -> Option<&'a str> {
    if method == Method::SessionUpdate.name() {
        let kind = params["update"]["sessionUpdate"].as_str();
        return kind.filter(|kind| REMOVED_UPDATES.contains(kind));
    }
    // A fork is in the stable schema of neither version.
    let is_of_version_1 = Schema::Current.signature(method).is_some() && method != "session/fork";
    (is_of_version_1 && signature(method).is_none()).then_some(method)
}
