//! Writes the lists that span all definitions: methods, schemas and modules.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result};
use heck::ToUpperCamelCase;

use super::shape::Definition;

pub(super) fn methods(definitions: &BTreeMap<String, Definition>) -> Result<String> {
    let mut rows = BTreeMap::new();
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

pub(super) fn modules<'a>(topics: impl Iterator<Item = &'a String> + Clone) -> String {
    let modules: String = topics.clone().map(|topic| format!("mod {topic};\n")).collect();
    let exports: String = topics.map(|topic| format!("pub use {topic}::*;\n")).collect();
    format!(
        "{modules}\n#[macro_use]\nmod methods;\n#[cfg(feature = \"schemars\")]\nmod schemas;\n\n{exports}"
    )
}
