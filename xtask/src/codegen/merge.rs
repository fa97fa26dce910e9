//! Lays the newer schemas over the baseline, so that one set of types serves all of them.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::origin::Origin;
use super::policy;
use crate::vendor;

/// The baseline's definitions, with each addition marked by its [`Origin`].
pub(super) fn definitions() -> Result<Map<String, Value>> {
    let mut merged = vendor::definitions(vendor::BASELINE)?;
    let current = vendor::definitions(vendor::CURRENT)?;
    extends(&merged, &current).context("the newer schema does more than add to the baseline")?;
    add(&mut merged, current, Origin::Newer)?;
    with_unstable(merged)
}

/// A stable schema's definitions, and what is typed though it is not stable.
pub(crate) fn with_unstable(mut stable: Map<String, Value>) -> Result<Map<String, Value>> {
    for file in [vendor::UNSTABLE, vendor::UNOFFICIAL] {
        add(&mut stable, vendor::definitions(file)?, Origin::Unstable)?;
    }
    Ok(stable)
}

/// Fails unless `newer` has every definition, member and variant of `base` as it is there.
fn extends(base: &Map<String, Value>, newer: &Map<String, Value>) -> Result<()> {
    for (name, schema) in base.iter().filter(|(name, _)| !policy::DROPPED.contains(&&***name)) {
        let newer = newer.get(name).with_context(|| format!("`{name}` is gone"))?;
        definition_extends(name, &constraints(schema), &constraints(newer))
            .with_context(|| format!("in `{name}`"))?;
    }
    Ok(())
}

fn definition_extends(name: &str, base: &Value, newer: &Value) -> Result<()> {
    for (keyword, _) in members(base).chain(members(newer)) {
        let (base, newer) = (&base[keyword], &newer[keyword]);
        match &**keyword {
            "properties" => {
                for (member, schema) in members(base) {
                    ensure!(newer[member] == *schema, "`{member}` is gone or has changed");
                }
            }
            "required" => {
                for member in items(newer) {
                    ensure!(items(base).contains(member), "{member} has become required");
                }
                ensure!(items(base).len() == items(newer).len(), "a member has become optional");
            }
            "anyOf" | "oneOf" => {
                ensure!(base.is_array(), "it has become a union");
                for variant in items(base) {
                    let label = label(variant);
                    let is_excused = policy::NARROWED.contains(&&*format!("{name}.{label}"));
                    let is_kept = |it| it == variant || (is_excused && self::label(it) == label);
                    ensure!(items(newer).iter().any(is_kept), "`{label}` is gone or has changed");
                }
            }
            _ => ensure!(base == newer, "its `{keyword}` has changed"),
        }
    }
    Ok(())
}

/// A schema without the annotations, which do not decide what is valid.
fn constraints(schema: &Value) -> Value {
    vendor::without_keywords(schema.clone(), |keyword| {
        keyword == "default" || keyword.starts_with("x-deserialize-")
    })
}

/// Takes over the definitions, members and variants that `merged` lacks.
fn add(merged: &mut Map<String, Value>, layer: Map<String, Value>, origin: Origin) -> Result<()> {
    for (name, schema) in layer.into_iter().filter(|(name, _)| !policy::DROPPED.contains(&&**name))
    {
        let Some(base) = merged.get_mut(&name) else {
            merged.insert(name, origin.mark(schema));
            continue;
        };
        for (member, added) in members(&schema["properties"]) {
            if base["properties"].get(member).is_none() {
                if items(&schema["required"]).iter().any(|required| required == member) {
                    bail!("`{name}.{member}` is new and required");
                }
                base["properties"][member] = origin.mark(added.clone());
            }
        }
        for keyword in ["anyOf", "oneOf"] {
            let Some(Value::Array(variants)) = base.get_mut(keyword) else { continue };
            for added in items(&schema[keyword]) {
                if variants.iter().all(|variant| label(variant) != label(added)) {
                    variants.push(origin.mark(added.clone()));
                }
            }
        }
    }
    Ok(())
}

/// What tells a variant from the others of its union: its title, its tag or its value.
pub(crate) fn label(variant: &Value) -> &str {
    let tags = members(&variant["properties"]).map(|(_, member)| &member["const"]);
    let mut candidates = [&variant["title"], &variant["const"]].into_iter().chain(tags);
    candidates.find_map(Value::as_str).unwrap_or_default()
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_newer_schema_that_takes_anything_away_is_refused() {
        let baseline = vendor::definitions(vendor::BASELINE).unwrap();
        let current = vendor::definitions(vendor::CURRENT).unwrap();
        extends(&baseline, &current).unwrap();

        type Change = fn(&mut Value);
        fn remove(object: &mut Value, key: &str) {
            object.as_object_mut().unwrap().remove(key).unwrap();
        }
        let changes: [(Change, &str); 8] = [
            (|all| remove(all, "Diff"), "`Diff` is gone"),
            (|all| remove(&mut all["Diff"]["properties"], "oldText"), "`oldText` is gone"),
            (|all| all["Diff"]["properties"]["path"]["minLength"] = json!(1), "`path` is gone"),
            (|all| all["ToolCallUpdate"]["required"][0] = json!("name"), "has become required"),
            (|all| all["LogoutRequest"]["required"] = json!(["_meta"]), "has become required"),
            (|all| all["Role"]["oneOf"][1]["const"] = json!("human"), "`user` is gone"),
            (|all| all["Diff"]["additionalProperties"] = json!(false), "`additionalProperties`"),
            (|all| all["LogoutRequest"]["x-method"] = json!("auth/logout"), "`x-method`"),
        ];
        for (change, cause) in changes {
            let mut newer = Value::Object(current.clone());
            change(&mut newer);
            let error = extends(&baseline, newer.as_object().unwrap()).expect_err(cause);
            assert!(format!("{error:#}").contains(cause), "{error:#}");
        }
    }
}
