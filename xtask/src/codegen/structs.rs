//! Writes a struct with its constructor, setters and wire description.

use std::fmt::Write;

use anyhow::{Context, Result};
use heck::ToSnakeCase;
use quote::ToTokens;

use super::docs::TypeDocs;
use super::field::{Field, Presence};
use super::{doc_comment, policy, pretty};

/// A field of the schema beside the Rust field that typify made of it.
struct Member<'a> {
    field: &'a Field,
    name: &'a syn::Ident,
    ty: syn::Type,
}

pub(super) fn write(
    item: &syn::ItemStruct,
    fields: &[Field],
    docs: &mut TypeDocs,
) -> Result<String> {
    let name = &item.ident;
    let members = fields.iter().map(|field| pair(item, field)).collect::<Result<Vec<_>>>()?;
    let is_secret =
        |member: &Member| policy::SECRETS.contains(&&*format!("{name}.{}", member.name));
    let has_secret = members.iter().any(is_secret);
    // A flattened union takes whatever its parent does not know.
    let keeps_unknown = fields.iter().all(|field| field.presence != Presence::Flattened);

    let mut out = doc_comment(&docs.summary);
    let debug = if has_secret { "" } else { "Debug, " };
    let default = if fields.iter().any(|field| field.required) { "" } else { "Default, " };
    write!(
        out,
        "#[derive(Clone, {debug}{default}PartialEq)] #[non_exhaustive] pub struct {name} {{"
    )?;
    for Member { field, name, ty } in &members {
        let doc = doc_comment(&docs.member(&field.wire_name, field.origin)?);
        write!(out, "{doc} pub {name}: {},", text(ty))?;
    }
    if keeps_unknown {
        out += "/// Members that this version of the schema does not define.\n";
        out += "pub unknown: UnknownMembers,";
    }
    let mut blocks = vec![pretty(&(out + "}"))?];

    let setters = members.iter().filter(|member| !member.field.required).map(setter);
    let methods: String = setters.collect();
    blocks.push(pretty(&format!(
        "impl {name} {{ {} {methods} }}",
        constructor(&members, keeps_unknown)
    ))?);
    if has_secret {
        let shown = members.iter().filter(|member| !is_secret(member));
        let shown: String =
            shown.map(|Member { name, .. }| format!(".field(\"{name}\", &self.{name})")).collect();
        blocks.push(pretty(&format!(
            "impl std::fmt::Debug for {name} {{
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {{
                    f.debug_struct(\"{name}\"){shown}.field(\"unknown\", &self.unknown).finish_non_exhaustive()
                }}
            }}"
        ))?);
    }
    blocks.push(wire_description(name, &members)?);
    Ok(blocks.join("\n"))
}

fn pair<'a>(item: &'a syn::ItemStruct, field: &'a Field) -> Result<Member<'a>> {
    let wanted = field.wire_name.to_snake_case();
    let found = item.fields.iter().find_map(|rust| {
        Some((rust.ident.as_ref().filter(|name| unescaped(name) == wanted)?, &rust.ty))
    });
    let (name, ty) = found.with_context(|| format!("typify made no field `{wanted}`"))?;
    let is_boxed = policy::BOXED.contains(&&*format!("{}.{}", item.ident, field.wire_name));
    let ty = match wrapped(ty, "Option") {
        Some(inner) if field.is_patch => syn::parse_quote!(Patch<#inner>),
        Some(inner) if is_boxed => syn::parse_quote!(Option<Box<#inner>>),
        _ => ty.clone(),
    };
    Ok(Member { field, name, ty })
}

/// A field's name without the underscore that typify puts after a keyword.
fn unescaped(name: &syn::Ident) -> String {
    name.to_string().trim_end_matches('_').to_owned()
}

fn constructor(members: &[Member], keeps_unknown: bool) -> String {
    let (mut parameters, mut values) = (String::new(), String::new());
    for Member { field, name, ty } in members {
        if field.required {
            let (parameter, conversion) = argument(ty);
            parameters += &format!("{name}: {parameter},");
            values += &match conversion {
                "" => format!("{name},"),
                _ => format!("{name}: {name}{conversion},"),
            };
        } else {
            values += &format!("{name}: Default::default(),");
        }
    }
    if parameters.is_empty() {
        return "/// Creates one with no field set.\npub fn new() -> Self { Self::default() }"
            .into();
    }
    let unknown = if keeps_unknown { "unknown: Default::default()" } else { "" };
    format!(
        "/// Creates one from its required fields.
        pub fn new({parameters}) -> Self {{ Self {{ {values} {unknown} }} }}"
    )
}

fn setter(Member { name, ty, .. }: &Member) -> String {
    let (inner, wrapper) = match (wrapped(ty, "Option"), wrapped(ty, "Patch")) {
        (Some(inner), _) => (inner, Some("Some")),
        (_, Some(inner)) => (inner, Some("Patch::Set")),
        _ => (ty, None),
    };
    let (parameter, conversion) = argument(inner);
    let value = format!("{name}{conversion}");
    let value = wrapper.map_or(value.clone(), |wrapper| format!("{wrapper}({value})"));
    let suffix = unescaped(name);
    // Most structs have a function of this name too.
    let kind = if *name == "default" { "field@" } else { "" };
    format!(
        "/// Sets [`{name}`]({kind}Self::{name}).
        #[must_use]
        pub fn with_{suffix}(mut self, {name}: {parameter}) -> Self {{ self.{name} = {value}; self }}"
    )
}

/// The parameter type that a caller finds easiest, and the call that converts it to `ty`.
fn argument(ty: &syn::Type) -> (String, &'static str) {
    if let Some(item) = wrapped(ty, "Vec") {
        return (format!("impl IntoIterator<Item = {}>", text(item)), ".into_iter().collect()");
    }
    if let Some(value) = wrapped(ty, "OrderedMap") {
        let entry = format!("(impl Into<String>, impl Into<{}>)", text(value));
        return (format!("impl IntoIterator<Item = {entry}>"), ".into_iter().collect()");
    }
    match text(ty) {
        // `impl Into` would leave the type of a literal open.
        primitive if primitive.starts_with(char::is_lowercase) => (primitive, ""),
        other => (format!("impl Into<{other}>"), ".into()"),
    }
}

/// The `T` of `wrapper<T>`.
fn wrapped<'a>(ty: &'a syn::Type, wrapper: &str) -> Option<&'a syn::Type> {
    let syn::Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|segment| segment.ident == wrapper)?;
    let syn::PathArguments::AngleBracketed(generics) = &last.arguments else { return None };
    match generics.args.first()? {
        syn::GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

fn text(ty: &syn::Type) -> String {
    ty.to_token_stream().to_string()
}

fn wire_description(name: &syn::Ident, members: &[Member]) -> Result<String> {
    let mut out = format!("wire::object! {{\n    {name} {{\n");
    let mut rest = "keeps unknown".to_owned();
    for Member { field, name, .. } in members {
        let Field { wire_name, presence, repair, .. } = field;
        let sample = if field.is_never_empty { " non_empty" } else { "" };
        match presence {
            Presence::Flattened => rest = format!("flattens {name}"),
            _ => writeln!(out, "        {name}: {wire_name:?} {presence:?} {repair:?}{sample},")?,
        }
    }
    if policy::PAIRS.iter().any(|pair| name == pair) {
        rest += ", pair by new";
    }
    Ok(out + &format!("    }} {rest}\n}}\n"))
}
