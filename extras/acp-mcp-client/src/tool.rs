//! Tools and their results.

use acp_core::types::{ContentBlock, EmbeddedResourceResource, Json};
use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};

/// The most tools of one server, and the most blocks in one result. An item takes far more memory than
/// its shortest JSON does.
pub(crate) const MOST_ITEMS: usize = 10_000;

/// A tool that a server offers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct McpTool {
    /// The server's name.
    pub server: String,
    /// The tool's name, which is unique only within its server.
    pub name: String,
    /// Its name for a person to read.
    pub title: Option<String>,
    /// What it does, for a model to read.
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    pub input_schema: Json,
    /// How it behaves, as its server claims.
    pub annotations: McpAnnotations,
}

/// What a server claims of a tool, with `None` where it says nothing. A claim is no proof, so skip an
/// approval on it only for a server that you trust.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpAnnotations {
    /// It changes nothing.
    pub read_only: Option<bool>,
    /// It may delete or overwrite, and not only add.
    pub destructive: Option<bool>,
    /// A second call with the same arguments has no further effect.
    pub idempotent: Option<bool>,
    /// It reaches beyond a closed set of things, as a web search does.
    pub open_world: Option<bool>,
}

/// What a tool returned.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct McpOutput {
    /// The result, for a model or a person.
    pub content: Vec<ContentBlock>,
    /// The result as data, if the tool gave it so.
    pub structured: Option<Json>,
}

impl McpOutput {
    /// The text blocks and the text of embedded resources, each starting on a line of its own. If there
    /// is no text, it is the JSON of the structured result.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match block {
            ContentBlock::Resource(embedded) => match &embedded.resource {
                EmbeddedResourceResource::TextResourceContents(contents) => Some(&*contents.text),
                _ => None,
            },
            other => other.as_text(),
        });
        let texts: Vec<_> = texts.collect();
        match &self.structured {
            Some(data) if texts.iter().all(|text| text.is_empty()) => data.to_string(),
            _ => texts.join("\n"),
        }
    }
}

/// The result of `tools/list`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ToolPage {
    #[serde(deserialize_with = "bounded_list")]
    pub(crate) tools: Vec<ListedTool>,
    pub(crate) next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListedTool {
    name: String,
    title: Option<String>,
    description: Option<String>,
    input_schema: Option<Json>,
    annotations: Option<Hints>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hints {
    title: Option<String>,
    read_only_hint: Option<bool>,
    destructive_hint: Option<bool>,
    idempotent_hint: Option<bool>,
    open_world_hint: Option<bool>,
}

impl ListedTool {
    pub(crate) fn of_server(self, server: &str) -> McpTool {
        let hints = self.annotations.unwrap_or_default();
        let any_object = || r#"{"type":"object"}"#.parse().expect("it is valid JSON");
        McpTool {
            server: server.into(),
            name: self.name,
            title: self.title.or(hints.title),
            description: self.description,
            input_schema: self.input_schema.unwrap_or_else(any_object),
            annotations: McpAnnotations {
                read_only: hints.read_only_hint,
                destructive: hints.destructive_hint,
                idempotent: hints.idempotent_hint,
                open_world: hints.open_world_hint,
            },
        }
    }
}

/// The result of `tools/call`. The two protocols write content blocks alike.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallResult {
    result_type: Option<String>,
    #[serde(default, deserialize_with = "bounded_list")]
    content: Vec<ContentBlock>,
    structured_content: Option<Json>,
    is_error: Option<bool>,
}

impl CallResult {
    /// The output, or the words of the failure.
    pub(crate) fn into_output(self) -> Result<McpOutput, String> {
        if let Some(kind) = self.result_type.filter(|kind| kind != "complete") {
            return Err(format!("its result is of the type {kind:?}, which is not supported"));
        }
        let output = McpOutput { content: self.content, structured: self.structured_content };
        if self.is_error == Some(true) { Err(output.text()) } else { Ok(output) }
    }
}

/// Counts the items before it builds any. Null is an empty list, as Go writes one.
fn bounded_list<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    let Some(list) = Option::<Json>::deserialize(from)? else { return Ok(Vec::new()) };
    if list.parse::<Vec<IgnoredAny>>().is_ok_and(|items| items.len() > MOST_ITEMS) {
        return Err(D::Error::custom(format_args!("a list has more than {MOST_ITEMS} items")));
    }
    list.parse().map_err(D::Error::custom)
}
