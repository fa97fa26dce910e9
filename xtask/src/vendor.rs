//! Derives the published schema from the crate that its makers generate it from.

use agent_client_protocol_schema::v1 as makers;
use anyhow::Result;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, RemoveRefSiblings, ReplaceBoolSchemas};
use serde_json::json;

use crate::repo::Mode;

pub(crate) const SCHEMA: &str = "schemas/schema.json";
const VERSION: &str = "1.19.0";

pub(crate) fn run(mode: Mode) -> Result<()> {
    let mut booleans = ReplaceBoolSchemas::default();
    booleans.skip_additional_properties = true;
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.untagged_enum_variant_titles = true)
        .with_transform(RemoveRefSiblings::default())
        .with_transform(booleans)
        // Last, because a description is a `$ref` sibling and so decides the shape around it.
        .with_transform(RecursiveTransform(|schema: &mut schemars::Schema| {
            schema.remove("description");
        }))
        .into_generator();

    // Every definition is reachable from a message.
    generator.subschema_for::<makers::Request<makers::AgentRequest>>();
    generator.subschema_for::<makers::Request<makers::ClientRequest>>();
    generator.subschema_for::<makers::Response<makers::AgentResponse>>();
    generator.subschema_for::<makers::Response<makers::ClientResponse>>();
    generator.subschema_for::<makers::Notification<makers::AgentNotification>>();
    generator.subschema_for::<makers::Notification<makers::ClientNotification>>();
    generator.subschema_for::<makers::CancelRequestNotification>();

    let mut schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": "Written by `cargo xtask vendor`. README.md gives the origin and licence.",
        "title": format!("Agent Client Protocol, schema v{VERSION}"),
        "$defs": generator.take_definitions(true),
    });
    schema.sort_all_objects();
    mode.file(SCHEMA, &format!("{schema:#}\n"))
}
