//! The fixtures' labels, confirmed by a validator that shares nothing with their generator.

use std::collections::BTreeMap;

use acp_types::*;
use serde_json::{Value, json};

fn cases() -> Vec<Value> {
    let files = [
        include_str!("../../schemas/fixtures/messages/methods.json"),
        include_str!("../../schemas/fixtures/messages/variants.json"),
    ];
    files.into_iter().flat_map(|file| serde_json::from_str::<Vec<Value>>(file).unwrap()).collect()
}

#[test]
fn every_label_is_right() {
    let (mut schema, mut validators) = (
        serde_json::from_str::<Value>(include_str!("../../schemas/schema.json")).unwrap(),
        BTreeMap::new(),
    );
    for case in cases() {
        let name = case["type"].as_str().unwrap();
        schema["$ref"] = json!(format!("#/$defs/{name}"));
        let validator = validators
            .entry(name.to_owned())
            .or_insert_with(|| jsonschema::validator_for(&schema).unwrap());
        assert_eq!(validator.is_valid(&case["value"]), case["case"] != "invalid", "{case}");
        assert_eq!(case["reason"].is_string(), case["case"] == "invalid", "{case}");
    }
    assert!(Method::ALL.iter().all(|method| validators.contains_key(method.params_type())));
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

macro_rules! each_type {
    ($($name:ident)*) => {
        #[test]
        fn our_types_read_every_valid_example_and_lose_nothing() {
            for case in cases().iter().filter(|case| case["case"] != "invalid") {
                let again = match case["type"].as_str().unwrap() {
                    $(stringify!($name) => json!(serde_json::from_value::<$name>(case["value"].clone()).unwrap()),)*
                    other => panic!("{other} is not a type"),
                };
                assert!(covers(&again, &case["value"]), "{case} became {again}");
            }
        }
    };
}

include!("../../acp-types/tests/schema/all_types.rs");
