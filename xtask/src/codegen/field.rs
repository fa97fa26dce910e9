//! Decides how one member of an object is typed, read and written.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::origin::Origin;
use super::policy;
use super::shape::{expect_keywords, reference, referent};

/// Marks a member as a patch, where the name of its type would not tell the versions apart.
pub(super) const PATCH_MARK: &str = "x-patch";

pub(super) struct Field {
    pub(super) wire_name: String,
    /// The member's type, reduced to what typify reads correctly.
    pub(super) schema: Value,
    /// Whether the schema requires it, which makes it an argument of `new`.
    pub(super) required: bool,
    pub(super) presence: Presence,
    pub(super) repair: Repair,
    /// Whether null clears the value and absence keeps it.
    pub(super) is_patch: bool,
    /// Whether the schema rules out an empty string or list.
    pub(super) is_never_empty: bool,
    pub(super) origin: Origin,
}

/// The names are those that `acp-types` gives the same ideas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Presence {
    Required,
    Defaulted,
    Omittable,
    Added,
    Flattened,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Repair {
    Never,
    Within,
    Reset,
    SkipItems,
}

impl Field {
    /// Required fields in the schema's order, then the others by name, then `_meta`.
    pub(super) fn all(owner: &str, object: &Value) -> Result<Vec<Self>> {
        let required = object["required"].as_array().map_or(&[][..], Vec::as_slice);
        let rank = |name: &str| required.iter().position(|member| member == name);
        let mut fields = Vec::new();
        for (name, schema) in object["properties"].as_object().into_iter().flatten() {
            let field = Self::new(owner, name, schema, rank(name).is_some());
            fields.push(field.with_context(|| format!("in field `{name}`"))?);
        }
        fields.sort_by_key(|Self { wire_name, .. }| {
            (rank(wire_name).unwrap_or(usize::MAX), wire_name == "_meta", wire_name.clone())
        });
        Ok(fields)
    }

    pub(super) fn flattened(name: &str, union: &str) -> Self {
        Self {
            wire_name: name.to_owned(),
            schema: reference(union),
            required: true,
            presence: Presence::Flattened,
            repair: Repair::Within,
            is_patch: false,
            is_never_empty: false,
            origin: Origin::Baseline,
        }
    }

    fn new(owner: &str, name: &str, schema: &Value, required: bool) -> Result<Self> {
        let key = &*format!("{owner}.{name}");
        let (plain, nullable) = reduce(key, schema)?;
        let origin = Origin::of(schema);
        let is_collection = (plain["type"] == "array" || plain["type"] == "object") && !nullable;
        let presence = match required {
            true if is_collection && !policy::ESSENTIAL_LISTS.contains(&key) => Presence::Defaulted,
            true if policy::INFORMATIONAL.contains(&key) => Presence::Defaulted,
            true => Presence::Required,
            false if schema.get("default").is_none() => Presence::Omittable,
            false if origin == Origin::Baseline => Presence::Defaulted,
            false => Presence::Added,
        };
        let repair = if policy::STRICT.contains(&key) {
            Repair::Never
        } else if schema["x-deserialize-skip-invalid-items"] == true {
            Repair::SkipItems
        } else if schema["x-deserialize-default-on-error"] == true {
            Repair::Reset
        } else {
            Repair::Within
        };
        let is_patch = policy::PATCHES.contains(&key)
            || schema[PATCH_MARK] == true
            || (policy::UPSERTS.contains(&owner) && !required);
        let least = schema.get("minLength").or(schema.get("minItems"));
        ensure!(least.is_none_or(|least| least == 1), "a least length other than 1");
        let is_never_empty = least.is_some();
        let schema = if nullable || (presence == Presence::Omittable && !is_collection) {
            json!({ "anyOf": [plain, { "type": "null" }] })
        } else {
            plain
        };
        Ok(Self {
            wire_name: name.to_owned(),
            schema,
            required,
            presence,
            repair,
            is_patch,
            is_never_empty,
            origin,
        })
    }
}

/// The type without annotations and without null, and whether null was allowed.
pub(super) fn reduce(key: &str, schema: &Value) -> Result<(Value, bool)> {
    const KNOWN: &[&str] = &[
        "$ref",
        "additionalProperties",
        "allOf",
        "anyOf",
        "contentEncoding",
        "default",
        "format",
        "items",
        "maximum",
        "minItems",
        "minLength",
        "minimum",
        "type",
    ];
    expect_keywords(schema, KNOWN)?;
    if let Some(target) = referent(schema) {
        return Ok((reference(target), false));
    }
    if let Some(alternatives) = schema["anyOf"].as_array() {
        return match alternatives.as_slice() {
            [inner, null] if null["type"] == "null" => Ok((reduce(key, inner)?.0, true)),
            _ => bail!("an inline union"),
        };
    }
    let (kind, nullable) = match schema["type"].as_array().map(Vec::as_slice) {
        Some([kind, null]) if null == "null" => (kind, true),
        Some(_) => bail!("a list of types"),
        None => (&schema["type"], false),
    };
    let plain = match kind.as_str() {
        None => reference("Json"),
        Some("object") if key.ends_with("._meta") => reference("Meta"),
        Some("object") if schema["additionalProperties"].is_object() => {
            let (value, _) = reduce(key, &schema["additionalProperties"])?;
            json!({ "type": "object", "additionalProperties": value })
        }
        Some("object") if schema["additionalProperties"] == true => reference("JsonObject"),
        Some("string") if policy::is_path(key) => reference("PathBuf"),
        Some("string" | "boolean") => json!({ "type": kind }),
        Some("integer" | "number") => json!({ "type": kind, "format": schema["format"] }),
        Some("array") => json!({ "type": "array", "items": reduce(key, &schema["items"])?.0 }),
        Some(other) => bail!("an inline {other}"),
    };
    Ok((plain, nullable))
}
