//! Puts an agent's forms and URLs to the user, one line for each field.

use acp_core::client::Elicitation;
use acp_core::types::*;
use anyhow::{Result, bail};

use super::User;
use crate::terminal::Keyboard;

const DECLINE: &str = "/decline";

/// A field as it is shown.
struct Field<'a> {
    name: &'a str,
    schema: &'a ElicitationPropertySchema,
    title: Option<&'a String>,
    description: Option<&'a String>,
    /// Each value, and what it is called.
    choices: Vec<(&'a str, &'a str)>,
    /// The default at first, and then the user's last answer.
    value: Option<ElicitationContentValue>,
}

impl User {
    /// A request that is not answered here is cancelled when it is dropped.
    pub(crate) async fn fill_in(&self, request: &Elicitation) {
        let outcome = tokio::select! {
            outcome = self.go_through(request) => outcome.unwrap_or_else(|error| format!("cancelled: {error}")),
            () = request.settled() => {
                self.console.end_prompt();
                "withdrawn".into()
            }
        };
        self.console.note(&format!("[form] {outcome}"));
    }

    async fn go_through(&self, request: &Elicitation) -> Result<String> {
        let mut keyboard = self.keyboard.lock().await;
        self.console.aside("The agent asks: ", &format!("{}\n", request.params().message));
        let is_accepted = match &request.params().mode {
            ElicitationMode::Form(form) if !form.requested_schema.properties.is_empty() => {
                self.ask_fields(request, &form.requested_schema, &mut keyboard).await?
            }
            ElicitationMode::Form(_) => {
                self.confirm(request, "Agree? [y/N] ", &mut keyboard).await?
            }
            ElicitationMode::Url(page) => {
                self.console.note(&format!("  {}", page.url));
                self.confirm(request, "Will you open this address? [y/N] ", &mut keyboard).await?
            }
            other => bail!("this command cannot show a `{}`", other.tag()),
        };
        if !is_accepted {
            request.decline();
        }
        Ok(if is_accepted { "sent" } else { "declined" }.into())
    }

    async fn answer(&self, words: &str, keyboard: &mut Keyboard) -> Result<String> {
        match keyboard.ask(&self.console, words).await? {
            Some(answer) => Ok(answer),
            None => bail!("the input has ended"),
        }
    }

    async fn confirm(
        &self,
        request: &Elicitation,
        words: &str,
        keyboard: &mut Keyboard,
    ) -> Result<bool> {
        let agrees = yes_or_no(&self.answer(words, keyboard).await?) == Some(true);
        if agrees {
            request.consent()?;
        }
        Ok(agrees)
    }

    /// Goes through the form until its answers fit. Returns false if the user declines.
    async fn ask_fields(
        &self,
        request: &Elicitation,
        form: &ElicitationSchema,
        keyboard: &mut Keyboard,
    ) -> Result<bool> {
        let mut fields = Vec::new();
        for (name, schema) in form.properties.iter() {
            match Field::new(name, schema) {
                Some(field) => fields.push(field),
                None if form.is_required(name) => {
                    bail!("this command cannot show the field {name:?}")
                }
                None => {}
            }
        }
        self.console
            .note(&format!("  Enter keeps what is in brackets, and {DECLINE} refuses the form."));
        loop {
            for field in &mut fields {
                if !self.ask_field(field, form.is_required(field.name), keyboard).await? {
                    return Ok(false);
                }
            }
            match request.accept(fields.iter().filter_map(|it| Some((it.name, it.value.clone()?))))
            {
                Ok(()) => return Ok(true),
                Err(misfit) if request.is_open() => {
                    self.console.note(&format!("  {}", misfit.message()))
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn ask_field(
        &self,
        field: &mut Field<'_>,
        is_required: bool,
        keyboard: &mut Keyboard,
    ) -> Result<bool> {
        field.description.iter().for_each(|about| self.console.aside("  ", &format!("{about}\n")));
        for ((_, title), number) in field.choices.iter().zip(1..) {
            self.console.note(&format!("  {number}) {title}"));
        }
        loop {
            match &*self.answer(&field.label(is_required), keyboard).await? {
                DECLINE => return Ok(false),
                "" if field.value.is_some() || !is_required => return Ok(true),
                "" => self.console.note("  This one is required."),
                typed => match field.parse(typed) {
                    Ok(value) => {
                        field.value = Some(value);
                        return Ok(true);
                    }
                    Err(wanted) => self.console.note(&format!("  It must be {wanted}.")),
                },
            }
        }
    }
}

impl<'a> Field<'a> {
    fn new(name: &'a str, schema: &'a ElicitationPropertySchema) -> Option<Self> {
        let plain = |values: &'a [String]| values.iter().map(|it| (&**it, &**it)).collect();
        let titled = |options: &'a [EnumOption]| {
            options.iter().map(|it| (&*it.const_, &*it.title)).collect()
        };
        macro_rules! field {
            ($it:ident, $choices:expr) => {
                Self {
                    name,
                    schema,
                    title: $it.title.as_ref(),
                    description: $it.description.as_ref(),
                    choices: $choices,
                    value: $it.default.clone().map(Into::into),
                }
            };
        }
        Some(match schema {
            ElicitationPropertySchema::String(it) => {
                field!(
                    it,
                    it.one_of
                        .as_deref()
                        .map(titled)
                        .or(it.enum_.as_deref().map(plain))
                        .unwrap_or_default()
                )
            }
            ElicitationPropertySchema::Number(it) => field!(it, Vec::new()),
            ElicitationPropertySchema::Integer(it) => field!(it, Vec::new()),
            ElicitationPropertySchema::Boolean(it) => field!(it, Vec::new()),
            ElicitationPropertySchema::Array(it) => match &it.items {
                MultiSelectItems::String(items) => field!(it, plain(&items.enum_)),
                MultiSelectItems::Titled(items) => field!(it, titled(&items.any_of)),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn label(&self, is_required: bool) -> String {
        let hint = match self.schema {
            ElicitationPropertySchema::Boolean(_) => " (y or n)",
            ElicitationPropertySchema::Array(_) => " (several, with commas)",
            _ => "",
        };
        let kept = match &self.value {
            Some(value) => format!(" [{}]", serde_json::json!(value)),
            None if is_required => String::new(),
            None => " [none]".into(),
        };
        format!("{}{hint}{kept}: ", self.title.map_or(self.name, String::as_str))
    }

    /// An error says what is wanted.
    fn parse(&self, typed: &str) -> Result<ElicitationContentValue, &'static str> {
        const CHOICE: &str = "among the choices";
        match self.schema {
            ElicitationPropertySchema::Number(_) => typed
                .parse::<f64>()
                .ok()
                .filter(|it| it.is_finite())
                .map(Into::into)
                .ok_or("a number"),
            ElicitationPropertySchema::Integer(_) => {
                typed.parse::<i64>().map(Into::into).or(Err("a whole number"))
            }
            ElicitationPropertySchema::Boolean(_) => {
                yes_or_no(typed).map(Into::into).ok_or("y or n")
            }
            ElicitationPropertySchema::Array(_) => {
                let chosen = typed
                    .split(',')
                    .map(str::trim)
                    .filter(|it| !it.is_empty())
                    .map(|it| self.choice(it));
                chosen.collect::<Option<Vec<_>>>().map(Into::into).ok_or(CHOICE)
            }
            _ if self.choices.is_empty() => Ok(typed.into()),
            _ => self.choice(typed).map(Into::into).ok_or(CHOICE),
        }
    }

    /// By its number in the list, or else by its value or its title.
    fn choice(&self, typed: &str) -> Option<String> {
        let numbered =
            typed.parse::<usize>().ok().and_then(|number| self.choices.get(number.checked_sub(1)?));
        let named = || {
            self.choices
                .iter()
                .find(|(value, title)| *value == typed || title.eq_ignore_ascii_case(typed))
        };
        numbered.or_else(named).map(|(value, _)| (*value).into())
    }
}

pub(crate) fn yes_or_no(typed: &str) -> Option<bool> {
    match &*typed.to_lowercase() {
        "y" | "yes" | "true" | "on" => Some(true),
        "n" | "no" | "false" | "off" => Some(false),
        _ => None,
    }
}
