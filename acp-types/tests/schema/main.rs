//! Arbitrary values of every type, checked against the schema and against its makers' crate.

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::LazyLock;

use acp_types::*;
use agent_client_protocol_schema::v1 as makers;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use schemars::transform::{RecursiveTransform, Transform};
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

const BASELINE: &str = include_str!("../../../schemas/schema.json");
const CURRENT: &str = include_str!("../../../schemas/current.json");
const UNSTABLE: &str = include_str!("../../../schemas/unstable.json");
const V2: &str = include_str!("../../../schemas/v2.json");

/// A vendored schema, made to stand for its definition of `T`.
fn vendored<T: schemars::JsonSchema>(text: &str) -> Option<Value> {
    let mut schema: Value = serde_json::from_str(text).unwrap();
    schema["$ref"] = json!(format!("#/$defs/{}", T::schema_name()));
    schema["$defs"].get(&*T::schema_name()).is_some().then_some(schema)
}

/// The current schema with the one variant that is not stable. An added member passes as it is.
static CURRENT_AND_ACP: LazyLock<String> = LazyLock::new(|| {
    let [mut schema, unstable] =
        [CURRENT, UNSTABLE].map(|text| serde_json::from_str::<Value>(text).unwrap());
    let (definitions, added) = (&mut schema["$defs"], &unstable["$defs"]);
    for name in ["McpServerAcp", "McpServerAcpId"] {
        definitions[name] = added[name].clone();
    }
    let variants = definitions["McpServer"]["anyOf"].as_array_mut().unwrap();
    variants.push(added["McpServer"]["anyOf"][0].clone());
    schema.to_string()
});

/// Our own definition and, if it has one, that of the current stable schema.
fn validators<T: schemars::JsonSchema>() -> Vec<jsonschema::Validator> {
    let schemas = [Some(schemars::schema_for!(T).to_value()), vendored::<T>(&CURRENT_AND_ACP)];
    schemas.iter().flatten().map(|schema| jsonschema::validator_for(schema).unwrap()).collect()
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

/// The schema of version 2 without its bounds on values, which are the sender's to keep: ranges, least
/// lengths, and ids that are not null.
static V2_SHAPES: LazyLock<String> = LazyLock::new(|| {
    let bounds = ["minItems", "minLength", "minimum", "maximum"];
    let mut schema: schemars::Schema = serde_json::from_str(V2).unwrap();
    let mut unbind = RecursiveTransform(|schema: &mut schemars::Schema| {
        bounds.iter().for_each(|keyword| drop(schema.remove(*keyword)));
    });
    unbind.transform(&mut schema);
    let mut schema = schema.to_value();
    schema["$defs"]["RequestId"] = json!({ "type": ["integer", "string", "null"] });
    schema.to_string()
});

fn fits_version_2_and_reads_back<T>()
where
    T: Arbitrary + Debug + PartialEq + Serialize + DeserializeOwned + schemars::JsonSchema,
{
    let validator = vendored::<T>(&V2_SHAPES).map(|it| jsonschema::validator_for(&it).unwrap());
    for_values(|value: T| {
        let tree = serde_json::to_value(&value).unwrap();
        // The few types that the schema leaves unnamed are checked as parts of others.
        assert!(validator.as_ref().is_none_or(|validator| validator.is_valid(&tree)), "{tree}");
        assert_eq!(serde_json::from_str::<T>(&tree.to_string()).unwrap(), value);
    });
}

macro_rules! each_v2_type {
    ($($name:ident)*) => {
        #[allow(non_snake_case)]
        mod fits_version_2_and_reads_back {
            $(#[test]
            fn $name() {
                super::fits_version_2_and_reads_back::<acp_types::v2::$name>();
            })*
        }
    };
}

include!("v2_types.rs");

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

/// `schema` and all that it refers to or offers as an alternative.
fn parts<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let target = schema["$ref"].as_str().and_then(|path| root.pointer(&path[1..]));
    let listed = ["allOf", "anyOf", "oneOf"].map(|keyword| schema[keyword].as_array());
    let inner = listed.into_iter().flatten().flatten().chain(target);
    inner.flat_map(|part| parts(part, root)).chain([schema]).collect()
}

/// Drops the members that none of `schemas` defines, as the makers' crate would.
fn keep_defined(value: &mut Value, schemas: Vec<&Value>, root: &Value) {
    let all: Vec<_> = schemas.into_iter().flat_map(|schema| parts(schema, root)).collect();
    let at = |path: &str| all.iter().filter_map(|part| part.pointer(path)).collect::<Vec<_>>();
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| keep_defined(item, at("/items"), root))
        }
        Value::Object(members) if !at("/properties").is_empty() => members.retain(|name, value| {
            let schemas = at(&format!("/properties/{name}"));
            keep_defined(value, schemas.clone(), root);
            !schemas.is_empty()
        }),
        _ => {}
    }
}

fn is_read_alike<Ours, Theirs>()
where
    Ours: Arbitrary + Serialize + schemars::JsonSchema,
    Theirs: Serialize + DeserializeOwned,
{
    let baseline = vendored::<Ours>(BASELINE).unwrap();
    let (validator, compared) = (jsonschema::validator_for(&baseline).unwrap(), Cell::new(0));
    for_values(|ours: Ours| {
        let mut ours = json!(ours);
        keep_defined(&mut ours, vec![&baseline], &baseline);
        // What is still invalid holds a newer variant.
        if validator.is_valid(&ours) {
            let theirs: Theirs = serde_json::from_str(&ours.to_string()).unwrap();
            assert_eq!(essence(json!(theirs)), essence(ours));
            compared.set(compared.get() + 1);
        }
    });
    assert!(compared.get() >= 8, "{} has too few values of the baseline", Ours::schema_name());
}

macro_rules! each_baseline_message {
    ($($name:ident)*) => {
        /// Every other type of the baseline is part of some method's params or result.
        #[test]
        fn the_makers_crate_reads_every_message_of_the_baseline_alike() {
            $(is_read_alike::<$name, makers::$name>();)*
            is_read_alike::<Error, makers::Error>();
        }
    };
}

include!("baseline_messages.rs");
