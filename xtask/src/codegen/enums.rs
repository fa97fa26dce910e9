//! Writes an enum with its conversions and wire description.

use std::fmt::Write;

use anyhow::{Result, bail};
use quote::ToTokens;

use super::docs::TypeDocs;
use super::shape::Shape;
use super::{doc_comment, policy, pretty};

const UNKNOWN: &str = "/// One that this version of the schema does not define.\n";

pub(super) fn write(item: &syn::ItemEnum, shape: &Shape, docs: &mut TypeDocs) -> Result<String> {
    let name = &item.ident;
    // The protocol itself has a state that is called unknown.
    let is_taken = item.variants.iter().any(|variant| variant.ident == "Unknown");
    let unknown = if is_taken { "Other" } else { "Unknown" };
    let (variants, rest): (Vec<_>, _) = match shape {
        Shape::Strings { values, open: true } => {
            (values.iter().collect(), Some(("/// Any other value.\n", "Other", "String")))
        }
        Shape::Strings { values, .. } => {
            (values.iter().collect(), Some((UNKNOWN, unknown, "UnknownValue")))
        }
        Shape::Tagged { variants, untagged, .. } => {
            let absorbs =
                untagged.is_some() && policy::ABSORBS_UNKNOWN_TAGS.contains(&&*name.to_string());
            let rest = (!absorbs).then_some((UNKNOWN, unknown, "UnknownVariant"));
            (variants.iter().chain(untagged).collect(), rest)
        }
        Shape::Untagged { variants, .. } => (variants.iter().collect(), None),
        _ => bail!("typify made an enum of what is not a union"),
    };

    let (derives, default) = match shape {
        Shape::Strings { values, .. } if values.len() == 1 => (", Eq, Hash, Default", "#[default]"),
        Shape::Strings { .. } => (", Eq, Hash", ""),
        _ => ("", ""),
    };
    let mut out = doc_comment(&docs.summary);
    write!(
        out,
        "#[derive(Clone, Debug, PartialEq{derives})] #[non_exhaustive] pub enum {name} {{"
    )?;
    let mut arms = Vec::new();
    for (rust, variant) in item.variants.iter().zip(variants) {
        let doc = doc_comment(&docs.member(&variant.name, variant.origin)?);
        write!(out, "{doc} {default} {}{},", rust.ident, rust.fields.to_token_stream())?;
        arms.push(format!("{:?} => {}", variant.name, rust.ident));
    }
    if let Some((doc, variant, payload)) = rest {
        write!(out, "{doc} {variant}({payload})")?;
    }
    let mut blocks = vec![pretty(&(out + "}"))?];
    blocks.extend(conversions(item)?);
    blocks.push(wire_description(name, shape, arms, rest.map(|(_, variant, _)| variant)));
    Ok(blocks.join("\n"))
}

/// `rest` names the variant that takes what no arm does.
fn wire_description(
    name: &syn::Ident,
    shape: &Shape,
    mut arms: Vec<String>,
    rest: Option<&str>,
) -> String {
    let rest = rest.map(|variant| format!(" else {variant}"));
    let (call, head, tail) = match shape {
        Shape::Tagged { tag, untagged, .. } => {
            let untagged = untagged.as_ref().and_then(|_| arms.pop());
            let member = policy::KNOWN_BY_MEMBER.iter().find(|(union, _)| name == union);
            let tail = [
                untagged.map(|arm| format!(" untagged {arm}")),
                member.map(|(_, member)| format!(" with {member:?}")),
                rest.map(|rest| format!(",{rest}")),
            ];
            ("tagged", format!("{name} by {tag:?}"), tail.into_iter().flatten().collect())
        }
        Shape::Untagged { flattened: true, .. } => {
            ("untagged", name.to_string(), " flattened".to_owned())
        }
        Shape::Untagged { .. } => ("untagged", name.to_string(), String::new()),
        _ => ("strings", name.to_string(), rest.unwrap_or_default()),
    };
    let arms: String = arms.iter().map(|arm| format!("        {arm},\n")).collect();
    format!("wire::{call}! {{\n    {head} {{\n{arms}    }}{tail}\n}}\n")
}

/// `From` for each payload that only one variant has.
fn conversions(item: &syn::ItemEnum) -> Result<Vec<String>> {
    let payload = |variant: &syn::Variant| {
        variant.fields.iter().next().map(|field| field.ty.to_token_stream().to_string())
    };
    let mut impls = Vec::new();
    for variant in &item.variants {
        let Some(ty) = payload(variant) else { continue };
        if item.variants.iter().filter_map(payload).filter(|other| *other == ty).count() == 1 {
            let (name, variant) = (&item.ident, &variant.ident);
            impls.push(pretty(&format!(
                "impl From<{ty}> for {name} {{ fn from(value: {ty}) -> Self {{ Self::{variant}(value) }} }}"
            ))?);
        }
    }
    Ok(impls)
}
