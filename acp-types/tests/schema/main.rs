//! Arbitrary values of every type, checked against the schema and against its makers' crate.

use std::fmt::Debug;

use acp_types::*;
use agent_client_protocol_schema::v1 as makers;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn for_values<T: Arbitrary>(test: impl Fn(T)) {
    let config = Config {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&any::<T>(), |value| {
        test(value);
        Ok(())
    });
    result.unwrap();
}

/// The definition from `schemas/` or, for a type that the schema leaves unnamed, our own.
fn validators<T: schemars::JsonSchema>() -> Vec<jsonschema::Validator> {
    let mut vendored: Value =
        serde_json::from_str(include_str!("../../../schemas/schema.json")).unwrap();
    let mut schemas = vec![schemars::schema_for!(T).to_value()];
    if vendored["$defs"].get(&*T::schema_name()).is_some() {
        vendored["$ref"] = json!(format!("#/$defs/{}", T::schema_name()));
        schemas.push(vendored);
    }
    schemas.iter().map(|schema| jsonschema::validator_for(schema).unwrap()).collect()
}

/// RPC-1
fn fits_the_schema_and_reads_back<T>()
where
    T: Arbitrary + Debug + PartialEq + Serialize + DeserializeOwned + schemars::JsonSchema,
{
    let validators = validators::<T>();
    for_values(|value: T| {
        let text = serde_json::to_string(&value).unwrap();
        let tree = serde_json::to_value(&value).unwrap();
        assert!(validators.iter().all(|validator| validator.is_valid(&tree)), "{text}");
        // Equality, not a round trip of the text: a wrong variant can write the same JSON.
        assert_eq!(serde_json::from_str::<T>(&text).unwrap(), value);
        assert_eq!(serde_json::from_value::<T>(tree).unwrap(), value);
    });
}

macro_rules! each_type {
    ($($name:ident)*) => {
        #[allow(non_snake_case)]
        mod fits_the_schema_and_reads_back {
            $(#[test]
            fn $name() {
                super::fits_the_schema_and_reads_back::<acp_types::$name>();
            })*
        }
    };
}

include!("all_types.rs");

/// Drops the members whose presence makes no difference to a reader.
fn essence(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(essence).collect(),
        Value::Object(mut members) => {
            if members.get("sessionUpdate").is_some_and(|tag| tag == "tool_call") {
                members.retain(|name, value| {
                    !matches!(
                        (&**name, value.as_str()),
                        ("kind", Some("other")) | ("status", Some("pending"))
                    )
                });
            }
            members.into_iter().map(|(name, value)| (name, essence(value))).collect()
        }
        other => other,
    }
}

fn is_read_alike<Ours: Arbitrary + Serialize, Theirs: Serialize + DeserializeOwned>() {
    for_values(|ours: Ours| {
        let theirs: Theirs = serde_json::from_str(&serde_json::to_string(&ours).unwrap()).unwrap();
        assert_eq!(essence(json!(theirs)), essence(json!(ours)));
    });
}

macro_rules! makers_agree {
    ($($variant:ident $name:literal $direction:ident ($params:ident) $(-> $result:ident)?;)*) => {
        /// Every other type is part of some method's params or result.
        #[test]
        fn the_makers_crate_reads_every_message_alike() {
            $(is_read_alike::<$params, makers::$params>();)*
            $($(is_read_alike::<$result, makers::$result>();)?)*
            is_read_alike::<Error, makers::Error>();
        }
    };
}

with_methods!(makers_agree);
