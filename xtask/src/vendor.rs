//! Brings the protocol's schemas into `schemas/`, from its makers' packages and without their prose.

use std::process::Command;

use agent_client_protocol_schema::v1 as makers;
use anyhow::{Context, Result, ensure};
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, RemoveRefSiblings, ReplaceBoolSchemas, Transform};
use serde_json::{Map, Value, json};

use crate::cargo::output;
use crate::codegen::merge::label;
use crate::repo::{self, Mode};

pub(crate) const BASELINE: &str = "schemas/schema.json";
pub(crate) const CURRENT: &str = "schemas/current.json";
pub(crate) const UNSTABLE: &str = "schemas/unstable.json";
pub(crate) const V2: &str = "schemas/v2.json";
/// What agents use and no schema defines. This one is written by hand.
pub(crate) const UNOFFICIAL: &str = "schemas/unofficial.json";

const BASELINE_VERSION: &str = "1.19.0";
const PACKAGE: &str = "@agentclientprotocol/sdk@2.14.0";
const PACKAGE_INTEGRITY: &str = "sha512-gIfxCVWL2utf8I84YBmQZN69QodUSrgAyaU2rWyd2eNQ+ZXQbue/hPGIAPye4x3zJ4RwAjJpe9qdaRg59xhjyg==";

/// The definitions that are taken from the unstable schema, each without the members beside it.
const UNSTABLE_DEFINITIONS: &[(&str, &[&str])] = &[
    ("ForkSessionRequest", &["configOptions", "cursorId"]),
    ("ForkSessionResponse", &[]),
    ("McpError", &[]),
    ("McpRequestId", &[]),
    ("McpServerAcp", &[]),
    ("McpServerAcpId", &[]),
    ("MessageMcpNotification", &[]),
    ("MessageMcpRequest", &[]),
    ("SessionForkCapabilities", &[]),
    ("Usage", &[]),
];
/// The members that it adds to stable definitions.
const UNSTABLE_MEMBERS: &[(&str, &str)] =
    &[("McpCapabilities", "acp"), ("PromptResponse", "usage"), ("SessionCapabilities", "fork")];
/// The variants that it adds to stable unions.
const UNSTABLE_VARIANTS: &[(&str, &str)] = &[("McpServer", "acp")];
/// The keywords that are left out of a definition.
///
/// `mcp/message` is a request one way and a notification the other. The method table has one row for
/// a name, so both go without their method. The rule that ties two members together is `acp-core`'s
/// to keep, and every type keeps additional members.
const UNUSED_KEYWORDS: &[(&str, &[&str])] = &[
    ("McpError", &["additionalProperties"]),
    ("MessageMcpNotification", &["x-method", "x-side"]),
    ("MessageMcpRequest", &["x-method", "x-side", "if", "then"]),
];

pub(crate) fn run(mode: Mode) -> Result<()> {
    let write = |file, title: String, definitions| {
        let mut schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$comment": "Written by `cargo xtask vendor`. README.md gives the origin and licence.",
            "title": format!("Agent Client Protocol, {title}"),
            "$defs": definitions,
        });
        schema.sort_all_objects();
        mode.file(file, &format!("{schema:#}\n"))
    };
    let [stable, unstable, v2] =
        published(["v1/schema.json", "v1/schema.unstable.json", "v2/schema.json"])?;
    write(V2, format!("the v2 schema of {PACKAGE}"), v2)?;
    write(BASELINE, format!("schema v{BASELINE_VERSION}"), baseline())?;
    write(CURRENT, format!("the stable v1 schema of {PACKAGE}"), stable)?;
    write(UNSTABLE, format!("part of the unstable v1 schema of {PACKAGE}"), excerpt(&unstable)?)
}

/// The definitions in one of the files above.
pub(crate) fn definitions(file: &str) -> Result<Map<String, Value>> {
    let mut schema: Value = serde_json::from_str(&repo::read(file)?)?;
    serde_json::from_value(schema["$defs"].take()).with_context(|| format!("{file} has no $defs"))
}

/// Removes keywords at every level. A property that has a keyword's name stays.
pub(crate) fn without_keywords(mut schema: Value, is_unwanted: fn(&str) -> bool) -> Value {
    if let Ok(root) = <&mut schemars::Schema>::try_from(&mut schema) {
        let mut removal = RecursiveTransform(|schema: &mut schemars::Schema| {
            if let Some(keywords) = schema.as_object_mut() {
                keywords.retain(|keyword, _| !is_unwanted(keyword));
            }
        });
        removal.transform(root);
    }
    schema
}

/// The definitions in each of the npm package's `files`.
fn published<const N: usize>(files: [&str; N]) -> Result<[Value; N]> {
    let folder = tempfile::tempdir()?;
    let run = |program, arguments: &[&str]| -> Result<Value> {
        let text = output(Command::new(program).args(arguments).current_dir(&folder))?;
        Ok(serde_json::from_str(&text)?)
    };
    let packed = &run("npm", &["pack", "--json", "--ignore-scripts", PACKAGE])?[0];
    ensure!(packed["integrity"] == PACKAGE_INTEGRITY, "{PACKAGE} has another checksum");
    let archive = packed["filename"].as_str().context("npm named no archive")?;

    let mut all = files.map(|_| Value::Null);
    for (file, definitions) in files.iter().zip(&mut all) {
        let schema = run("tar", &["-xzOf", archive, &format!("package/schema/{file}")])?;
        *definitions = without_keywords(schema, |keyword| keyword == "description")["$defs"].take();
    }
    Ok(all)
}

fn excerpt(unstable: &Value) -> Result<Value> {
    let mut taken = json!({});
    for (name, left_out) in UNSTABLE_DEFINITIONS {
        taken[name] = unstable.get(name).with_context(|| format!("`{name}` is gone"))?.clone();
        if let Some(members) = taken[name].get_mut("properties") {
            remove(members, left_out);
        }
    }
    for (name, keywords) in UNUSED_KEYWORDS {
        remove(&mut taken[name], keywords);
    }
    for (name, tag) in UNSTABLE_VARIANTS {
        let mut variants = unstable[name]["anyOf"].as_array().into_iter().flatten();
        let variant = variants.find(|variant| label(variant) == *tag);
        let variant = variant.with_context(|| format!("`{name}.{tag}` is gone"))?;
        taken[name]["anyOf"] = json!([variant]);
    }
    for (name, member) in UNSTABLE_MEMBERS {
        let schema = unstable[name]["properties"].get(member);
        let schema = schema.with_context(|| format!("`{name}.{member}` is gone"))?;
        taken[name]["properties"][member] = schema.clone();
    }
    Ok(taken)
}

fn remove(object: &mut Value, keys: &[&str]) {
    if let Some(members) = object.as_object_mut() {
        members.retain(|key, _| !keys.contains(&&**key));
    }
}

/// Derives the baseline from the crate that its makers generated it from.
fn baseline() -> Value {
    let mut booleans = ReplaceBoolSchemas::default();
    booleans.skip_additional_properties = true;
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.untagged_enum_variant_titles = true)
        .with_transform(RemoveRefSiblings::default())
        .with_transform(booleans)
        // Last, because a description is a `$ref` sibling and so decides the shape around it.
        .with_transform(RecursiveTransform(|schema: &mut schemars::Schema| {
            schema.remove("description");
        }))
        .into_generator();

    // Every definition is reachable from a message.
    generator.subschema_for::<makers::Request<makers::AgentRequest>>();
    generator.subschema_for::<makers::Request<makers::ClientRequest>>();
    generator.subschema_for::<makers::Response<makers::AgentResponse>>();
    generator.subschema_for::<makers::Response<makers::ClientResponse>>();
    generator.subschema_for::<makers::Notification<makers::AgentNotification>>();
    generator.subschema_for::<makers::Notification<makers::ClientNotification>>();
    generator.subschema_for::<makers::CancelRequestNotification>();

    generator.take_definitions(true).into()
}
