//! The fixtures' labels, confirmed by a validator that shares nothing with their generator.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use acp_testkit::Schema;
use acp_types::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const BASELINE: &str = include_str!("../../schemas/schema.json");
const CURRENT: &str = include_str!("../../schemas/current.json");
const V2: &str = include_str!("../../schemas/v2.json");

fn cases() -> Vec<Value> {
    let files = [
        include_str!("../../schemas/fixtures/messages/methods.json"),
        include_str!("../../schemas/fixtures/messages/objects.json"),
        include_str!("../../schemas/fixtures/messages/variants.json"),
        include_str!("../../schemas/fixtures/v2/messages/methods.json"),
        include_str!("../../schemas/fixtures/v2/messages/objects.json"),
        include_str!("../../schemas/fixtures/v2/messages/variants.json"),
    ];
    files.into_iter().flat_map(|file| serde_json::from_str::<Vec<Value>>(file).unwrap()).collect()
}

fn valid_cases() -> impl Iterator<Item = Value> {
    cases().into_iter().filter(|case| case["case"] != "invalid")
}

/// A form's answer may be any JSON in version 2, but no field of a form takes an object.
fn readable_cases() -> impl Iterator<Item = Value> {
    valid_cases()
        .filter(|case| case["type"] != "ElicitationContentValue" || !case["value"].is_object())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// What is not stable has no one file, so our own types' schemas stand for it.
fn validator(schema: &str, name: &str) -> jsonschema::Validator {
    let vendored = |file| {
        let mut schema: Value = serde_json::from_str(file).unwrap();
        schema["$ref"] = json!(format!("#/$defs/{name}"));
        schema
    };
    let schema = match schema {
        "baseline" => vendored(BASELINE),
        "current" => vendored(CURRENT),
        "v2" => vendored(V2),
        _ => own_schema(name),
    };
    jsonschema::validator_for(&schema).unwrap()
}

#[test]
fn every_label_is_right() {
    let mut validators = BTreeMap::new();
    for case in cases() {
        let (schema, name) = (text(&case["schema"]), text(&case["type"]));
        let validator = validators
            .entry((name.to_owned(), schema.to_owned()))
            .or_insert_with(|| validator(schema, name));
        assert_eq!(validator.is_valid(&case["value"]), case["case"] != "invalid", "{case}");
        assert_eq!(case["reason"].is_string(), case["case"] == "invalid", "{case}");
    }
    for method in Method::ALL {
        assert!(validators.keys().any(|(name, _)| name == method.params_type()), "{method}");
    }
    for method in v2::Method::ALL {
        assert!(validators.contains_key(&(method.params_type().into(), "v2".into())), "{method}");
    }
}

#[test]
fn the_testkit_judges_as_the_vendored_schemas_do() {
    let schemas = [(Schema::Baseline, "baseline"), (Schema::Current, "current")];
    let vendored = schemas.map(|(ours, name)| (ours, validator(name, "SessionNotification")));
    for case in cases().iter().filter(|case| case["type"] == "SessionUpdate") {
        let params = json!({ "sessionId": "s", "update": case["value"] });
        for (ours, vendored) in &vendored {
            let checked = ours.check_params(Method::SessionUpdate, &params);
            assert_eq!(checked.is_ok(), vendored.is_valid(&params), "{ours:?}: {case}");
        }
    }
    for case in cases().iter().filter(|case| case["schema"] == "v2") {
        let Some(method) = case["method"].as_str().and_then(v2::Method::from_name) else {
            continue;
        };
        let checked = match case["type"] == method.params_type() {
            true => Schema::V2.check_params(method, &case["value"]),
            false => Schema::V2.check_result(method, &case["value"]),
        };
        assert_eq!(checked.is_ok(), case["case"] != "invalid", "{case}");
    }
}

/// Whether `whole` has all that `part` has. Defaults may have been added.
fn covers(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().all(|(name, member)| covers(&whole[name], member))
        }
        (Value::Array(all), Value::Array(some)) => {
            all.len() == some.len() && all.iter().zip(some).all(|(a, b)| covers(a, b))
        }
        _ => whole == part,
    }
}

#[test]
fn our_types_read_every_valid_example_and_lose_nothing() {
    for case in readable_cases() {
        let (again, _) = decode(&case);
        assert!(covers(&again, &case["value"]), "{case} became {again}");
    }
}

/// With the next test, this shows that all that the schemas define is typed.
#[test]
fn nothing_that_a_schema_defines_is_left_unknown() {
    for case in readable_cases() {
        // Version 2 shares two types that keep these new members among their unknown ones.
        let shown = decode(&case)
            .1
            .replace(r#"unknown: {"_meta"}"#, "")
            .replace(r#"unknown: {"icons"}"#, "");
        let signs = ["unknown: {\"", "UnknownVariant", "UnknownValue", "Other("];
        // The schema's own name for a value that it leaves open.
        let is_undefined =
            (case["variant"] == "other" && case["value"] != "other") || case["value"] == "_custom";
        assert_eq!(signs.iter().any(|sign| shown.contains(sign)), is_undefined, "{case}: {shown}");
    }
}

#[test]
fn every_member_and_variant_of_each_versions_schema_has_an_example() {
    let (of_v2, of_v1): (Vec<_>, _) = valid_cases().partition(|case| case["schema"] == "v2");
    assert_has_examples(CURRENT, TYPES, &of_v1);
    assert_has_examples(V2, V2_TYPES, &of_v2);
}

fn assert_has_examples(schema: &str, types: &[&str], all: &[Value]) {
    let schema: Value = serde_json::from_str(schema).unwrap();
    for name in types {
        let Some(definition) = schema["$defs"].get(name) else { continue };
        let examples = || all.iter().filter(|case| case["type"] == *name);
        for member in definition["properties"].as_object().into_iter().flat_map(|it| it.keys()) {
            assert!(examples().any(|it| it["value"].get(member).is_some()), "{name}.{member}");
        }
        let variants = definition["oneOf"].as_array().or(definition["anyOf"].as_array());
        let stable = examples().filter(|it| it["schema"] != "unstable");
        let labels: BTreeSet<_> = stable.filter_map(|it| it["variant"].as_str()).collect();
        assert_eq!(labels.len(), variants.map_or(0, Vec::len), "{name}");
    }
}

/// The case's value as our type writes it again, and as `Debug` shows it.
fn decode(case: &Value) -> (Value, String) {
    if case["schema"] == "v2" { decode_in_v2(case) } else { decode_in_v1(case) }
}

fn decode_as<T: DeserializeOwned + Serialize + Debug>(case: &Value) -> (Value, String) {
    let decoded = serde_json::from_str::<T>(&case["value"].to_string());
    let decoded = decoded.unwrap_or_else(|error| panic!("{case}: {error}"));
    (json!(decoded), format!("{decoded:?}"))
}

macro_rules! each_type {
    ($($name:ident)*) => {
        const TYPES: &[&str] = &[$(stringify!($name)),*];

        fn decode_in_v1(case: &Value) -> (Value, String) {
            match text(&case["type"]) {
                $(stringify!($name) => decode_as::<$name>(case),)*
                other => panic!("{other} is not a type"),
            }
        }

        fn own_schema(name: &str) -> Value {
            match name {
                $(stringify!($name) => schemars::schema_for!($name).to_value(),)*
                other => panic!("{other} is not a type"),
            }
        }
    };
}

macro_rules! each_v2_type {
    ($($name:ident)*) => {
        const V2_TYPES: &[&str] = &[$(stringify!($name)),*];

        fn decode_in_v2(case: &Value) -> (Value, String) {
            match text(&case["type"]) {
                $(stringify!($name) => decode_as::<v2::$name>(case),)*
                other => panic!("{other} is not a type"),
            }
        }
    };
}

include!("../../acp-types/tests/schema/all_types.rs");
include!("../../acp-types/tests/schema/v2_types.rs");
