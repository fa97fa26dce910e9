//! Whether an answer fits the form that it answers. The client and the agent apply the same rules.

use std::collections::BTreeSet;
use std::fmt::Display;

use acp_types::*;
use regex_lite::RegexBuilder;

use crate::error::{Error, Result, quoted};
use crate::rpc::Reply;

/// The most memory that a compiled pattern may take. The time to match grows with it too.
const PATTERN_BYTES: usize = 256 << 10;

/// What a value must be and is not, such as "must be a string".
type Verdict = Result<(), String>;

/// The client's answer, if it fits `request`. One that does not is the client's fault, so its error
/// must not read as a refusal of the prompt.
pub(crate) fn read_answer(
    request: &CreateElicitationRequest,
    reply: &Reply,
) -> Result<CreateElicitationResponse> {
    let answer = reply.parse()?;
    match check_answer(request, &answer) {
        Ok(()) => Ok(answer),
        Err(cause) => Err(Error::other(format_args!("the answer does not fit the form: {cause}"))),
    }
}

/// Holds the content of an accepted form to its schema. Any other answer passes.
///
/// As in JSON Schema, a field that the form does not list is free, and `format` is only a hint. An
/// error names the field and never quotes its value, which is the user's own.
pub(crate) fn check_answer(
    request: &CreateElicitationRequest,
    response: &CreateElicitationResponse,
) -> Result<()> {
    let (ElicitationMode::Form(form), true) = (&request.mode, response.is_accepted()) else {
        return Ok(());
    };
    let schema = &form.requested_schema;
    let misfit = |name, rule| Error::invalid_params(format!("the field {} {rule}", quoted(name)));
    if let Some(name) = schema.required.iter().flatten().find(|it| response.value(it).is_none()) {
        return Err(misfit(name, "is required".to_owned()));
    }
    for (name, property) in schema.properties.iter() {
        if let Some(value) = response.value(name) {
            check_value(property, value).map_err(|rule| misfit(name, rule))?;
        }
    }
    Ok(())
}

fn check_value(property: &ElicitationPropertySchema, value: &ElicitationContentValue) -> Verdict {
    match property {
        ElicitationPropertySchema::String(schema) => {
            check_string(schema, value.as_str().ok_or("must be a string")?)
        }
        ElicitationPropertySchema::Number(schema) => {
            let number = value.as_f64().filter(|it| it.is_finite()).ok_or("must be a number")?;
            check_range(number, schema.minimum, schema.maximum, "must be", "")
        }
        ElicitationPropertySchema::Integer(schema) => {
            let number = value.as_i64().ok_or("must be a whole number")?;
            check_range(number, schema.minimum, schema.maximum, "must be", "")
        }
        ElicitationPropertySchema::Boolean(_) => {
            require(value.as_bool().is_some(), "must be true or false")
        }
        ElicitationPropertySchema::Array(schema) => {
            check_selection(schema, value.as_strings().ok_or("must be a list of strings")?)
        }
        _ => Ok(()),
    }
}

fn check_string(schema: &StringPropertySchema, text: &str) -> Verdict {
    let (least, most) = (schema.min_length.map(u64::from), schema.max_length.map(u64::from));
    check_range(text.chars().count() as u64, least, most, "must have", " characters")?;

    let is_listed = schema.enum_.as_ref().is_none_or(|all| all.iter().any(|it| it == text));
    let is_titled = schema.one_of.as_ref().is_none_or(|all| all.iter().any(|it| it.const_ == text));
    require(is_listed && is_titled, "must be one of the choices")?;

    // A pattern that we cannot compile, such as one that looks ahead, may well be right.
    let compile = |pattern| RegexBuilder::new(pattern).size_limit(PATTERN_BYTES).build().ok();
    let pattern = schema.pattern.as_deref().and_then(compile);
    require(pattern.is_none_or(|pattern| pattern.is_match(text)), "must match its pattern")
}

fn check_selection(schema: &MultiSelectPropertySchema, chosen: &[String]) -> Verdict {
    check_range(chosen.len() as u64, schema.min_items, schema.max_items, "must have", " choices")?;
    let distinct: BTreeSet<_> = chosen.iter().collect();
    require(distinct.len() == chosen.len(), "must not have a choice twice")?;
    let offered = match &schema.items {
        MultiSelectItems::String(items) => items.enum_.iter().collect(),
        MultiSelectItems::Titled(items) => items.any_of.iter().map(|it| &it.const_).collect(),
        _ => return Ok(()),
    };
    require(distinct.is_subset(&offered), "must have only the choices on offer")
}

fn check_range<T: PartialOrd + Display>(
    value: T,
    least: Option<T>,
    most: Option<T>,
    must: &str,
    unit: &str,
) -> Verdict {
    match (least, most) {
        (Some(least), _) if value < least => Err(format!("{must} at least {least}{unit}")),
        (_, Some(most)) if value > most => Err(format!("{must} at most {most}{unit}")),
        _ => Ok(()),
    }
}

fn require(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(rule.into()) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(property: &Value, answer: &Value) -> Result<()> {
        let schema = json!({ "properties": { "f": property }, "required": ["f"] });
        let request =
            json!({ "mode": "form", "sessionId": "s", "message": "", "requestedSchema": schema });
        check_answer(
            &serde_json::from_str(&request.to_string()).unwrap(),
            &serde_json::from_str(&answer.to_string()).unwrap(),
        )
    }

    #[test]
    fn each_value_is_held_to_its_field() {
        let titled = json!([{ "const": "a", "title": "A" }]);
        let listed = json!({ "type": "string", "enum": ["a", "b", "c"] });
        for (property, fitting, unfit) in [
            (
                json!({ "type": "string", "minLength": 2, "maxLength": 3 }),
                json!(["ab", "🎉🎉🎉"]),
                json!(["🎉", "secret", 12, null]),
            ),
            (json!({ "type": "string", "pattern": "b+$" }), json!(["abb"]), json!(["b secret"])),
            (json!({ "type": "string", "pattern": "(?=a)b" }), json!(["c"]), json!([true])),
            (listed.clone(), json!(["b"]), json!(["secret", ["a"]])),
            (json!({ "type": "string", "oneOf": titled }), json!(["a"]), json!(["A"])),
            (
                json!({ "type": "number", "minimum": 0.5, "maximum": 2 }),
                json!([0.5, 2]),
                json!([0, 2.5, "1"]),
            ),
            (
                json!({ "type": "integer", "minimum": -1, "maximum": 3 }),
                json!([-1, 3.0]),
                json!([-2, 4, 1.5]),
            ),
            (json!({ "type": "boolean" }), json!([false]), json!(["true", 0])),
            (
                json!({ "type": "array", "items": listed, "minItems": 1, "maxItems": 2 }),
                json!([["a"], ["c", "a"]]),
                json!([[], ["a", "b", "c"], ["a", "a"], ["secret"], "a"]),
            ),
            (
                json!({ "type": "array", "items": { "anyOf": titled } }),
                json!([["a"]]),
                json!([["A"]]),
            ),
            (json!({ "type": "colour" }), json!(["red", 7]), json!([null])),
        ] {
            let accept =
                |value| json!({ "action": "accept", "content": { "f": value, "other": 1 } });
            for value in fitting.as_array().unwrap() {
                assert_eq!(check(&property, &accept(value)), Ok(()), "{value} in {property}");
            }
            for value in unfit.as_array().unwrap() {
                let error = check(&property, &accept(value)).expect_err(&value.to_string());
                assert!(error.message().contains(r#""f""#) && !error.message().contains("secret"));
            }
        }
    }

    #[test]
    fn only_an_accepted_form_needs_its_required_fields() {
        for (action, passes) in [("accept", false), ("decline", true), ("cancel", true)] {
            let checked = check(&json!({ "type": "string" }), &json!({ "action": action }));
            assert_eq!(checked.is_ok(), passes);
        }
    }
}
