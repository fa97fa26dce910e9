//! Has typify turn the definitions into Rust structs and enums.
//!
//! Given the schema as published, typify merges tagged unions into ones that decode to the wrong
//! variant. It gets each union as externally tagged instead, and its serde code is discarded.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Map, Value, json};
use syn::visit_mut::{self, VisitMut};
use typify::{MapType, TypeSpace, TypeSpaceSettings};

use super::policy;
use super::shape::{Definition, Shape, Variant};

/// Types that fields refer to and the schema does not define.
const SUPPORT: &[&str] = &["Json", "JsonObject", "Meta", "PathBuf"];

pub(super) fn generate(
    definitions: &BTreeMap<String, Definition>,
) -> Result<BTreeMap<String, syn::Item>> {
    let mut settings = TypeSpaceSettings::default();
    settings.with_map_type("OrderedMap".parse::<MapType>().map_err(anyhow::Error::msg)?);
    for name in SUPPORT.iter().chain(policy::HAND_WRITTEN) {
        settings.with_replacement(name, name, std::iter::empty());
    }
    let support = SUPPORT.iter().map(|name| (name.to_string(), json!({})));
    let own = definitions.iter().map(|(name, definition)| (name.clone(), input(&definition.shape)));
    let schemas = json!({ "definitions": support.chain(own).collect::<Map<_, _>>() });
    let mut space = TypeSpace::new(&settings);
    space.add_root_schema(serde_json::from_value(schemas)?)?;

    let mut file: syn::File = syn::parse2(space.to_stream())?;
    ShortPaths.visit_file_mut(&mut file);
    let named = file.items.into_iter().filter_map(|item| match &item {
        syn::Item::Struct(inner) => Some((inner.ident.to_string(), item)),
        syn::Item::Enum(inner) => Some((inner.ident.to_string(), item)),
        _ => None,
    });
    Ok(named.collect())
}

fn input(shape: &Shape) -> Value {
    match shape {
        Shape::HandWritten => json!({}),
        Shape::Id => json!({ "type": "string" }),
        Shape::Strings { values, .. } => {
            let values: Vec<_> = values.iter().map(|value| &value.name).collect();
            json!({ "type": "string", "enum": values })
        }
        Shape::Object(fields) => {
            object(fields.iter().map(|field| (&field.wire_name, &field.schema)))
        }
        Shape::Tagged { variants, untagged, .. } => union(variants.iter().chain(untagged)),
        Shape::Untagged { variants, .. } => union(variants.iter()),
    }
}

/// Every member is listed as required, because its schema already says whether it is an `Option`.
fn object<'a>(members: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Value {
    let members: Map<_, _> = members.into_iter().map(|(k, v)| (k.clone(), v.clone())).collect();
    let required: Vec<_> = members.keys().collect();
    json!({
        "type": "object",
        "required": required,
        "properties": members,
        "additionalProperties": false,
    })
}

fn union<'a>(variants: impl Iterator<Item = &'a Variant>) -> Value {
    let variants = variants.map(|variant| object([(&variant.name, &variant.payload)]));
    json!({ "oneOf": variants.collect::<Vec<_>>() })
}

/// Writes `::std::vec::Vec` as `Vec`, and a map without the type of its keys, which are strings.
struct ShortPaths;

impl VisitMut for ShortPaths {
    fn visit_path_mut(&mut self, path: &mut syn::Path) {
        visit_mut::visit_path_mut(self, path);
        if path.leading_colon.take().is_some() {
            path.segments = path.segments.last().cloned().into_iter().collect();
        }
        if let Some(map) = path.segments.last_mut().filter(|last| last.ident == "OrderedMap")
            && let syn::PathArguments::AngleBracketed(generics) = &mut map.arguments
        {
            generics.args = generics.args.last().cloned().into_iter().collect();
        }
    }
}
