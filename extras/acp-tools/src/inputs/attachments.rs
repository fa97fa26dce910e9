//! A file as part of a prompt.

use std::path::Path;

use acp_core::types::*;
use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

/// The richest block that the agent `accepts`. One that `sees_files` can be given a link instead.
pub(crate) fn block(
    file: &Path,
    accepts: &PromptCapabilities,
    sees_files: bool,
) -> Result<ContentBlock> {
    read(file, accepts, sees_files).with_context(|| format!("cannot attach {}", file.display()))
}

fn read(file: &Path, accepts: &PromptCapabilities, sees_files: bool) -> Result<ContentBlock> {
    let path = std::path::absolute(file)?;
    let uri = String::from(Url::from_file_path(&path).map_err(|()| anyhow!("it has no URL"))?);
    let link = ResourceLink::new(path.file_name().unwrap_or_default().to_string_lossy(), &uri);
    let metadata = path.metadata()?;
    let can_link = sees_files && (metadata.is_file() || metadata.is_dir());
    let takes_content = accepts.image || accepts.audio || accepts.embedded_context;
    if can_link && (metadata.is_dir() || !takes_content) {
        return Ok(link.into());
    }

    let bytes = super::read_file(&path)?;
    // A name says little about text: `.ts` is a kind of video, and `.svg` an image that models read.
    if let Some(text) = super::decode(&bytes).ok().filter(|text| !text.contains('\0')) {
        return Ok(match (accepts.embedded_context, can_link) {
            (true, _) => EmbeddedResource::new(TextResourceContents::new(text, uri)).into(),
            (false, true) => link.into(),
            (false, false) => format!("{}:\n{text}", link.name).into(),
        });
    }
    let (mime, data) =
        (mime_guess::from_path(&path).first_or_octet_stream(), BASE64_STANDARD.encode(bytes));
    Ok(match mime.type_().as_str() {
        "image" if accepts.image => ImageContent::new(data, mime.as_ref()).with_uri(uri).into(),
        "audio" if accepts.audio => AudioContent::new(data, mime.as_ref()).into(),
        _ if can_link => link.with_mime_type(mime.as_ref()).into(),
        _ if accepts.embedded_context => EmbeddedResource::new(
            BlobResourceContents::new(data, uri).with_mime_type(mime.as_ref()),
        )
        .into(),
        _ => bail!("the agent takes no {mime}, and cannot open this machine's files"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_takes_the_best_form_that_the_agent_can_use() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a b.ts"), "\u{FEFF}let a;").unwrap();
        std::fs::write(folder.path().join("a.png"), b"\x89PNG\0").unwrap();
        let (nothing, all) = (
            PromptCapabilities::new(),
            PromptCapabilities::new().with_image(true).with_embedded_context(true),
        );
        for (name, accepts, sees_files, expected) in [
            ("a b.ts", &all, true, r#""text":"let a;""#),
            ("a b.ts", &nothing, true, "/a%20b.ts"),
            ("a b.ts", &nothing, false, r#""text":"a b.ts:\nlet a;""#),
            ("a.png", &all, false, r#""data":"iVBORwA=","mimeType":"image/png""#),
            ("a.png", &nothing, false, "takes no image/png"),
            ("", &all, true, "resource_link"),
            ("absent", &nothing, true, "cannot attach"),
        ] {
            let shown = match block(&folder.path().join(name), accepts, sees_files) {
                Ok(block) => serde_json::to_string(&block).unwrap(),
                Err(error) => format!("{error:#}"),
            };
            assert!(shown.contains(expected), "{name}: {shown}");
        }
    }
}
