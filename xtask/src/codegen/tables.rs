//! Writes the lists that span all definitions: methods, schemas and modules.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use heck::ToUpperCamelCase;
use serde_json::Value;

use super::Definitions;
use super::origin::Origin;
use super::shape::Definition;

/// A method, and the names of its types. A notification has no result.
struct Row<'a> {
    direction: &'static str,
    params: &'a str,
    result: Option<String>,
    origin: Origin,
}

fn rows(definitions: &Definitions) -> Result<BTreeMap<&str, Row<'_>>> {
    let mut rows = BTreeMap::new();
    for (params, Definition { schema, .. }) in
        definitions.iter().filter(|(name, _)| !name.ends_with("Response"))
    {
        let Some(method) = schema["x-method"].as_str() else { continue };
        let side =
            schema["x-side"].as_str().with_context(|| format!("`{params}` has no x-side"))?;
        let direction = match side {
            "agent" => "ToAgent",
            "client" => "ToClient",
            _ => "Either",
        };
        let result = params.strip_suffix("Request").map(|stem| format!("{stem}Response"));
        rows.insert(method, Row { direction, params, result, origin: Origin::of(schema) });
    }
    Ok(rows)
}

/// The rows as the macros of `acp-types` take them, each behind `indent`.
fn table<'a>(rows: impl IntoIterator<Item = (&'a &'a str, &'a Row<'a>)>, indent: &str) -> String {
    let line = |(method, Row { direction, params, result, .. }): (&&str, &Row<'_>)| {
        let result = result.as_ref().map(|result| format!(" -> {result}")).unwrap_or_default();
        format!(
            "{indent}{} {method:?} {direction} ({params}){result};\n",
            method.to_upper_camel_case()
        )
    };
    rows.into_iter().map(line).collect()
}

pub(super) fn methods(definitions: &Definitions) -> Result<String> {
    let rows = rows(definitions)?;
    let notes: BTreeMap<_, _> = rows.values().map(|row| (row.params, row.origin.note())).collect();
    let notes = notes.into_iter().filter(|(_, note)| !note.is_empty());
    let notes: String =
        notes.map(|(name, note)| format!("    ({name}) => {{ {note:?} }};\n")).collect();
    let rows = table(&rows, "            ");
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

/// Params that both versions share have their impl already, so their result must be shared too.
pub(super) fn v2_methods(definitions: &Definitions, shared: &BTreeSet<String>) -> Result<String> {
    let rows = rows(definitions)?;
    let (old, new): (Vec<_>, Vec<_>) =
        rows.iter().partition(|(_, row)| shared.contains(row.params));
    for (method, row) in old {
        ensure!(
            row.result.as_ref().is_none_or(|it| shared.contains(it)),
            "only the result of `{method}` is new"
        );
    }
    Ok(format!(
        "use crate::method::{{calls, table}};\nuse crate::v2::*;\n\n\
         /// No method here is newer than another.\n\
         macro_rules! origin_note {{\n    ($params:ident) => {{ \"\" }};\n}}\n\n\
         table! {{\n{}}}\n\ncalls! {{\n{}}}\n",
        table(&rows, "    "),
        table(new, "    "),
    ))
}

pub(super) fn schemas(definitions: &Definitions) -> Result<String> {
    Ok(format!(
        "use crate::*;\n\nschema::definitions! {{\n    shared []\n{}}}\n",
        texts(definitions.iter())?
    ))
}

pub(super) fn v2_schemas(definitions: &Definitions, shared: &BTreeSet<String>) -> Result<String> {
    let own = texts(definitions.iter().filter(|(name, _)| !shared.contains(*name)))?;
    let shared: String = shared.iter().map(|name| format!("        {name}\n")).collect();
    Ok(format!(
        "use crate::schema;\nuse crate::v2::*;\n\nschema::definitions! {{\n    shared [\n{shared}    ]\n{own}}}\n"
    ))
}

fn texts<'a>(definitions: impl Iterator<Item = (&'a String, &'a Definition)>) -> Result<String> {
    let mut out = String::new();
    for (name, definition) in definitions {
        let mut schema = definition.schema.clone();
        schema.sort_all_objects();
        writeln!(out, "    {name} r##\"{schema}\"##")?;
    }
    Ok(out)
}

pub(super) fn reexports(shared: &BTreeSet<String>) -> String {
    let names: String = shared.iter().map(|name| format!("    {name},\n")).collect();
    format!("pub use methods::Method;\n\npub use crate::{{\n{names}}};\n")
}

/// A call of the macro `name` with each of `types`.
pub(super) fn type_list<'a>(name: &str, types: impl Iterator<Item = &'a String>) -> String {
    let names: String = types.map(|name| format!("    {name}\n")).collect();
    format!("{name}! {{\n{names}}}\n")
}

/// The params and results of the baseline's methods.
pub(super) fn baseline_messages(definitions: &Definitions) -> String {
    let is_wanted =
        |schema: &Value| Origin::of(schema) == Origin::Baseline && schema["x-method"].is_string();
    let wanted = definitions.iter().filter(|(_, definition)| is_wanted(&definition.schema));
    type_list("each_baseline_message", wanted.map(|(name, _)| name))
}

pub(super) fn modules<'a>(topics: impl Iterator<Item = &'a String> + Clone) -> String {
    let modules: String = topics.clone().map(|topic| format!("mod {topic};\n")).collect();
    let exports: String = topics.map(|topic| format!("pub use {topic}::*;\n")).collect();
    format!(
        "{modules}\n#[macro_use]\nmod methods;\n#[cfg(feature = \"schemars\")]\nmod schemas;\n\n{exports}"
    )
}
