//! `JsonSchema` for every type, from the protocol's own definitions.

use std::borrow::Cow;

use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{Json, Meta};

/// The `shared` types are those of another version, which these definitions may refer to.
macro_rules! definitions {
    (shared [$($shared:ident)*] $($name:ident $text:literal)*) => {
        fn register(name: &str, generator: &mut schemars::SchemaGenerator) -> Option<schemars::Schema> {
            match name {
                $(stringify!($name) => Some(generator.subschema_for::<$name>()),)*
                $(stringify!($shared) => Some(generator.subschema_for::<$shared>()),)*
                _ => None,
            }
        }

        $(impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn schema_id() -> std::borrow::Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schema::resolve($text, register, generator)
            }
        })*
    };
}
pub(crate) use definitions;

type Register = fn(&str, &mut SchemaGenerator) -> Option<Schema>;

/// Parses a definition and points its references at wherever the caller's generator keeps them.
pub(crate) fn resolve(text: &str, register: Register, generator: &mut SchemaGenerator) -> Schema {
    let mut schema = serde_json::from_str(text).expect("the generator writes valid schemas");
    relink(&mut schema, register, generator);
    schema
}

fn relink(schema: &mut Schema, register: Register, generator: &mut SchemaGenerator) {
    let name = schema.get("$ref").and_then(|target| target.as_str()?.strip_prefix("#/$defs/"));
    match name.and_then(|name| register(name, generator)) {
        Some(reference) => *schema = reference,
        None => transform_subschemas(
            &mut |inner: &mut Schema| relink(inner, register, generator),
            schema,
        ),
    }
}

impl JsonSchema for Json {
    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

impl JsonSchema for Meta {
    fn schema_name() -> Cow<'static, str> {
        "Meta".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object" })
    }
}
