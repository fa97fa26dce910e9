//! Validation of a method's params or result against one of the protocol's schemas.

mod members;
pub(crate) mod unstable;
#[cfg(feature = "v2")]
pub(crate) mod v2;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use acp_types::*;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::Value;

use crate::lock;

/// A version of the protocol's JSON Schema. Each allows members that it does not define.
///
/// ```
/// use acp_core::types::Method;
/// use acp_testkit::{Schema, json};
///
/// let notice = json!({ "sessionUpdate": "notice", "severity": "info", "title": "Hello" });
/// let params = json!({ "sessionId": "s", "update": notice });
/// assert!(Schema::Current.check_params(Method::SessionUpdate, &params).is_ok());
/// assert!(Schema::Baseline.check_params(Method::SessionUpdate, &params).is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Schema {
    /// Schema v1.19.0, which is all that a peer knows if it advertises nothing newer.
    Baseline,
    /// The newest stable schema that `acp-types` has.
    Current,
    /// The schema of version 2, which is a preview. The methods and the updates that only version 1
    /// has do not pass.
    #[cfg(feature = "v2")]
    V2,
}

/// Who receives a method, and the names of its types.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    pub(crate) direction: Direction,
    pub(crate) params: &'static str,
    pub(crate) result: Option<&'static str>,
}

/// Where a part of a definition comes from, as `acp-types` marks it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Stable(Schema),
    Unstable,
}

impl Origin {
    fn of(schema: &Value) -> Self {
        match schema["x-origin"].as_str() {
            None => Self::Stable(Schema::Baseline),
            Some("newer") => Self::Stable(Schema::Current),
            Some(_) => Self::Unstable,
        }
    }
}

macro_rules! definition_by_name {
    ($($variant:ident $name:literal $direction:ident ($params:ident) $(-> $result:ident)?;)*) => {
        fn definition_in_v1(name: &str) -> schemars::Schema {
            match name {
                $(stringify!($params) => schemars::schema_for!($params),)*
                $($(stringify!($result) => schemars::schema_for!($result),)?)*
                _ => unreachable!("every name comes from the method table"),
            }
        }
    };
}

with_methods!(definition_by_name);

impl Schema {
    /// Checks the params of a call of `method`, which is a `Method` of either version or its name. One
    /// of version 1 that is not stable is held to its type in `acp-types`.
    ///
    /// # Errors
    ///
    /// Says where they depart from the schema, or that it lacks the method. No value is quoted.
    pub fn check_params(self, method: impl Display, params: &Value) -> Result<(), String> {
        let method = method.to_string();
        if let Some(name) = self.removed(&method, params) {
            return Err(format!("only version 1 has `{name}`"));
        }
        self.check(&method, self.known_signature(&method)?.params, params)
    }

    /// Checks the result of a request, as [`check_params`](Self::check_params) does its params.
    ///
    /// # Errors
    ///
    /// Also if the method is a notification.
    pub fn check_result(self, method: impl Display, result: &Value) -> Result<(), String> {
        let method = method.to_string();
        let name = self.known_signature(&method)?.result;
        self.check(&method, name.ok_or_else(|| format!("`{method}` has no result"))?, result)
    }

    /// The schema that holds once `initialize` has been answered with `version`, unless that is one of
    /// version 1's.
    pub(crate) fn of_later_version(version: &Value) -> Option<Self> {
        match version.as_u64() {
            #[cfg(feature = "v2")]
            Some(2) => Some(Self::V2),
            _ => None,
        }
    }

    /// Nothing for a method that this schema's version of the protocol does not have.
    pub(crate) fn signature(self, method: &str) -> Option<Signature> {
        match self {
            Self::Baseline | Self::Current => Method::from_name(method).map(|method| Signature {
                direction: method.direction(),
                params: method.params_type(),
                result: method.result_type(),
            }),
            #[cfg(feature = "v2")]
            Self::V2 => v2::signature(method),
        }
    }

    /// The name of the method or the update that a call uses, if only an earlier version has that.
    #[cfg_attr(not(feature = "v2"), expect(unused_variables))]
    pub(crate) fn removed<'a>(self, method: &'a str, params: &'a Value) -> Option<&'a str> {
        match self {
            Self::Baseline | Self::Current => None,
            #[cfg(feature = "v2")]
            Self::V2 => v2::removed(method, params),
        }
    }

    fn known_signature(self, method: &str) -> Result<Signature, String> {
        self.signature(method).ok_or_else(|| format!("the schema has no `{method}`"))
    }

    fn definition(self, name: &str) -> schemars::Schema {
        match self {
            Self::Baseline | Self::Current => definition_in_v1(name),
            #[cfg(feature = "v2")]
            Self::V2 => v2::definition(name),
        }
    }

    /// Whether a peer that knows this schema may be sent `method`.
    pub(crate) fn allows(self, method: Method) -> bool {
        self.validator(method.params_type()).is_some()
    }

    fn check(self, method: &str, name: &'static str, value: &Value) -> Result<(), String> {
        let validator =
            self.validator(name).ok_or_else(|| format!("`{method}` is newer than the baseline"))?;
        validator.validate(value).map_err(|error| {
            let error = in_the_meant_variant(&error);
            format!("it is no valid {name} at \"{}\": {}", error.instance_path(), error.masked())
        })
    }

    /// Compiling one takes far longer than a test does, so all tests share them.
    fn validator(self, name: &'static str) -> Option<Arc<Validator>> {
        type Compiled = BTreeMap<(Schema, &'static str), Option<Arc<Validator>>>;
        static COMPILED: Mutex<Compiled> = Mutex::new(BTreeMap::new());
        lock(&COMPILED).entry((self, name)).or_insert_with(|| self.compile(name)).clone()
    }

    fn compile(self, name: &str) -> Option<Arc<Validator>> {
        let mut definition = self.definition(name);
        match Origin::of(definition.as_value()) {
            Origin::Unstable => {}
            Origin::Stable(needed) if needed > self => return None,
            Origin::Stable(_) => {
                RecursiveTransform(|part: &mut _| self.drop_additions(part))
                    .transform(&mut definition);
            }
        }
        let validator = jsonschema::validator_for(definition.as_value());
        Some(Arc::new(validator.expect("the generator writes valid schemas")))
    }

    /// Takes out the members and variants that this schema does not have. After the baseline, a variant
    /// that is not stable is held to its type, as such a method is.
    fn drop_additions(self, part: &mut schemars::Schema) {
        let is_known = |inner: &Value| Origin::of(inner) <= Origin::Stable(self);
        if let Some(Value::Object(members)) = part.get_mut("properties") {
            members.retain(|_, member| is_known(member));
        }
        for keyword in ["anyOf", "oneOf"] {
            if let Some(Value::Array(variants)) = part.get_mut(keyword) {
                variants.retain(|it| {
                    is_known(it) || (self > Self::Baseline && Origin::of(it) == Origin::Unstable)
                });
            }
        }
    }
}

/// That a value fits no variant helps nobody. If its tag names one, this is what is wrong with that.
fn in_the_meant_variant<'a>(error: &'a ValidationError<'a>) -> &'a ValidationError<'a> {
    let (ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }) =
        error.kind()
    else {
        return error;
    };
    let is_of_another = |fault: &ValidationError<'_>| match fault.kind() {
        ValidationErrorKind::Constant { .. } | ValidationErrorKind::Not { .. } => true,
        // The variant for null, beside one for an object.
        ValidationErrorKind::Type { .. } => fault.instance_path() == error.instance_path(),
        _ => false,
    };
    let meant: Vec<_> = context.iter().filter(|faults| !faults.iter().any(is_of_another)).collect();
    match meant[..] {
        [faults] => faults.first().map_or(error, |fault| in_the_meant_variant(fault)),
        _ => context
            .first()
            .and_then(|faults| faults.first())
            .filter(|it| meant.is_empty() && matches!(it.kind(), ValidationErrorKind::Type { .. }))
            .unwrap_or(error),
    }
}
