use std::collections::HashMap;

use acp_types::*;
use jsonschema::Validator;
use serde_json::Value;

/// The validators that have been needed so far, by type.
#[derive(Debug, Default)]
pub(super) struct Schemas(HashMap<&'static str, Option<Validator>>);

macro_rules! schema_by_name {
    ($($variant:ident $name:literal $direction:ident ($params:ident) $(-> $result:ident)?;)*) => {
        fn schema(name: &str) -> Option<schemars::Schema> {
            match name {
                $(stringify!($params) => Some(schemars::schema_for!($params)),)*
                $($(stringify!($result) => Some(schemars::schema_for!($result)),)?)*
                _ => None,
            }
        }
    };
}

with_methods!(schema_by_name);

impl Schemas {
    /// Where `value` departs from the type `name`.
    pub(super) fn fault(&mut self, name: &'static str, value: &Value) -> Option<String> {
        let validator = self
            .0
            .entry(name)
            .or_insert_with(|| jsonschema::validator_for(schema(name)?.as_value()).ok());
        let error = validator.as_ref()?.validate(value).err()?;
        Some(format!("it is no valid {name} at \"{}\": {}", error.instance_path(), error.masked()))
    }
}
