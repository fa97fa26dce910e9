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
    let (wire_names, last): (Vec<_>, _) = match shape {
        Shape::Strings { values, open: true } => {
            (values.iter().collect(), "/// Any other value.\nOther(String)".to_owned())
        }
        Shape::Strings { values, .. } => {
            (values.iter().collect(), format!("{UNKNOWN}Unknown(UnknownValue)"))
        }
        Shape::Tagged { variants, untagged, .. } => {
            let names = variants.iter().chain(untagged).map(|variant| &variant.name);
            let absorbs = policy::ABSORBS_UNKNOWN_TAGS.contains(&&*name.to_string());
            let last =
                if absorbs { String::new() } else { format!("{UNKNOWN}Unknown(UnknownVariant)") };
            (names.collect(), last)
        }
        Shape::Untagged(variants) => {
            (variants.iter().map(|variant| &variant.name).collect(), String::new())
        }
        _ => bail!("typify made an enum of what is not a union"),
    };

    let derives = if matches!(shape, Shape::Strings { .. }) { ", Eq, Hash" } else { "" };
    let mut out = doc_comment(&docs.summary);
    write!(
        out,
        "#[derive(Clone, Debug, PartialEq{derives})] #[non_exhaustive] pub enum {name} {{"
    )?;
    for (variant, wire_name) in item.variants.iter().zip(&wire_names) {
        let (doc, payload) =
            (doc_comment(&docs.member(wire_name)), variant.fields.to_token_stream());
        write!(out, "{doc} {}{payload},", variant.ident)?;
    }
    let mut blocks = vec![pretty(&format!("{out} {last} }}"))?];
    blocks.extend(conversions(item)?);

    let arms = item.variants.iter().zip(&wire_names);
    let mut arms: Vec<_> =
        arms.map(|(variant, wire)| format!("{wire:?} => {}", variant.ident)).collect();
    let (call, head, tail) = match shape {
        Shape::Strings { open, .. } => (
            "strings",
            name.to_string(),
            if *open { " else Other" } else { " else Unknown" }.to_owned(),
        ),
        Shape::Tagged { tag, untagged, .. } => {
            let untagged = untagged.as_ref().and_then(|_| arms.pop());
            let untagged = untagged.map(|arm| format!(" untagged {arm}")).unwrap_or_default();
            let unknown = if last.is_empty() { "" } else { ", else Unknown" };
            ("tagged", format!("{name} by {tag:?}"), format!("{untagged}{unknown}"))
        }
        _ => ("untagged", name.to_string(), String::new()),
    };
    let arms: String = arms.iter().map(|arm| format!("        {arm},\n")).collect();
    blocks.push(format!("wire::{call}! {{\n    {head} {{\n{arms}    }}{tail}\n}}\n"));
    Ok(blocks.join("\n"))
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
