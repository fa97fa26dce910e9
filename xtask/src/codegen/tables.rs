//! Writes the lists that span all definitions: methods, schemas and modules.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result};
use heck::ToUpperCamelCase;
use serde_json::Value;

use super::origin::Origin;
use super::shape::Definition;

pub(super) fn methods(definitions: &BTreeMap<String, Definition>) -> Result<String> {
    let (mut rows, mut notes) = (BTreeMap::new(), String::new());
    for (name, Definition { schema, .. }) in definitions {
        let Some(method) = schema["x-method"].as_str() else { continue };
        let side = schema["x-side"].as_str().with_context(|| format!("`{name}` has no x-side"))?;
        let direction = match side {
            "agent" => "ToAgent",
            "client" => "ToClient",
            _ => "Either",
        };
        let variant = method.to_upper_camel_case();
        let row = format!("{variant} {method:?} {direction} ({name})");
        let note = Origin::of(schema).note();
        if !note.is_empty() && !name.ends_with("Response") {
            writeln!(notes, "    ({name}) => {{ {note:?} }};")?;
        }
        if let Some(stem) = name.strip_suffix("Request") {
            rows.insert(method, format!("{row} -> {stem}Response"));
        } else if !name.ends_with("Response") {
            rows.insert(method, row);
        }
    }
    let rows: String = rows.values().map(|row| format!("            {row};\n")).collect();
    Ok(format!(
        "/// Passes the method table to another macro, for code that is the same for every method.
///
/// A row is `Variant \"name\" Direction (Params) -> Result;`, and a notification has no result.
#[macro_export]
macro_rules! with_methods {{
    ($callback:ident) => {{
        $callback! {{
{rows}        }}
    }};
}}

/// The end of the docs of the method that has these params.
macro_rules! origin_note {{
{notes}    ($baseline:ident) => {{ \"\" }};
}}
"
    ))
}

pub(super) fn schemas(definitions: &BTreeMap<String, Definition>) -> Result<String> {
    let mut out = "use crate::*;\n\nschema::definitions! {\n".to_owned();
    for (name, definition) in definitions {
        let mut schema = definition.schema.clone();
        schema.sort_all_objects();
        writeln!(out, "    {name} r##\"{schema}\"##")?;
    }
    Ok(out + "}\n")
}

pub(super) fn type_list(definitions: &BTreeMap<String, Definition>) -> String {
    let names: String = definitions.keys().map(|name| format!("    {name}\n")).collect();
    format!("each_type! {{\n{names}}}\n")
}

/// The params and results of the baseline's methods.
pub(super) fn baseline_messages(definitions: &BTreeMap<String, Definition>) -> String {
    let is_wanted =
        |schema: &Value| Origin::of(schema) == Origin::Baseline && schema["x-method"].is_string();
    let wanted = definitions.iter().filter(|(_, definition)| is_wanted(&definition.schema));
    let names: String = wanted.map(|(name, _)| format!("    {name}\n")).collect();
    format!("each_baseline_message! {{\n{names}}}\n")
}

pub(super) fn modules<'a>(topics: impl Iterator<Item = &'a String> + Clone) -> String {
    let modules: String = topics.clone().map(|topic| format!("mod {topic};\n")).collect();
    let exports: String = topics.map(|topic| format!("pub use {topic}::*;\n")).collect();
    format!(
        "{modules}\n#[macro_use]\nmod methods;\n#[cfg(feature = \"schemars\")]\nmod schemas;\n\n{exports}"
    )
}
