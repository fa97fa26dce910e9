//! The placeholders and patterns that [`Scenario`](super::Scenario) describes.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub(super) struct Bindings(pub(super) BTreeMap<String, Value>);

/// A name, unlike the method `$/cancel_request`.
fn placeholder(value: &Value) -> Option<&str> {
    value.as_str()?.strip_prefix('$').filter(|name| name.starts_with(char::is_alphabetic))
}

impl Bindings {
    /// Fails with the name of a placeholder that has no value.
    pub(super) fn fill(&self, template: &Value) -> Result<Value, String> {
        match template {
            _ if let Some(name) = placeholder(template) => {
                self.0.get(name).cloned().ok_or_else(|| name.to_owned())
            }
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(members) => {
                members.iter().map(|(name, value)| Ok((name.clone(), self.fill(value)?))).collect()
            }
            plain => Ok(plain.clone()),
        }
    }

    /// Takes on new values only if all of `pattern` matches.
    pub(super) fn matches(&mut self, pattern: &Value, value: Option<&Value>) -> bool {
        let mut trial = self.clone();
        let is_match = trial.unify(pattern, value);
        if is_match {
            *self = trial;
        }
        is_match
    }

    fn unify(&mut self, pattern: &Value, value: Option<&Value>) -> bool {
        if let Some(inner) = pattern.get("$not") {
            return !self.clone().unify(inner, value);
        }
        if let Some(Value::Array(choices)) = pattern.get("$anyOf") {
            return choices.iter().any(|choice| self.matches(choice, value));
        }
        let Some(value) = value else { return pattern == "$absent" };
        match (placeholder(pattern), pattern, value) {
            (Some("any"), ..) => true,
            (Some("absent"), ..) => false,
            (Some(name), ..) => {
                self.0.entry(name.to_owned()).or_insert_with(|| value.clone()) == value
            }
            (_, _, Value::Array(items)) if let Some(inner) = pattern.get("$contains") => {
                items.iter().any(|item| self.matches(inner, Some(item)))
            }
            (_, Value::Object(members), Value::Object(found)) => {
                members.iter().all(|(name, inner)| self.unify(inner, found.get(name)))
            }
            _ => pattern == value,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_placeholder_keeps_the_value_of_its_first_whole_match() {
        let (mut bindings, list) =
            (Bindings::default(), json!([{ "id": 1 }, { "id": 2, "on": true }]));
        assert!(bindings.matches(
            &json!({ "$contains": { "id": "$id", "on": "$any", "off": "$absent" } }),
            Some(&list)
        ));
        assert_eq!(
            bindings.fill(&json!(["$id", "$/cancel_request"])),
            Ok(json!([2, "$/cancel_request"]))
        );
        assert!(bindings.matches(&json!({ "id": { "$not": "$id" } }), Some(&list[0])));
        assert_eq!(bindings.fill(&json!({ "a": "$other" })), Err("other".into()));
    }
}
