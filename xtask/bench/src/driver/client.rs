//! The little of ACP that the workloads need, with every reply checked.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::wire::Wire;

pub(crate) struct Client {
    pub(crate) wire: Wire,
    last_id: u64,
}

/// The members of any frame that the driver looks at.
#[derive(Deserialize)]
pub(crate) struct Frame<'a> {
    #[serde(borrow)]
    pub(crate) id: Option<&'a RawValue>,
    pub(crate) method: Option<&'a str>,
    #[serde(default, alias = "result")]
    pub(crate) params: Body<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Body<'a> {
    pub(crate) session_id: &'a str,
    pub(crate) stop_reason: &'a str,
    pub(crate) path: &'a str,
}

impl<'a> Frame<'a> {
    pub(crate) fn parse(frame: &'a [u8]) -> Result<Self> {
        Ok(serde_json::from_str(str::from_utf8(frame)?)?)
    }

    /// The request that this answers with `reason`.
    pub(crate) fn ends(&self, reason: &str) -> Result<u64> {
        ensure!(self.params.stop_reason == reason, "a turn did not end with {reason}");
        Ok(self.id.context("a response has no id")?.get().parse()?)
    }
}

/// Checks a session's chunks. The first is parsed whole. The rest must be the same bytes around their
/// text, which costs little enough that the driver is not what is measured.
pub(crate) struct Chunks {
    pub(crate) session: String,
    around: Option<(Vec<u8>, Vec<u8>)>,
}

impl Chunks {
    pub(crate) fn is(&mut self, frame: &[u8], text: &[u8]) -> bool {
        if self.around.is_none() {
            self.around = self.learn(frame, text);
        }
        self.around
            .as_ref()
            .and_then(|(before, after)| frame.strip_prefix(&**before)?.strip_suffix(&**after))
            == Some(text)
    }

    fn learn(&self, frame: &[u8], text: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
        const MEMBER: &[u8] = br#""text":""#;
        let plain: String = serde_json::from_slice(&[b"\"", text, b"\""].concat()).ok()?;
        let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": plain } });
        let expected = json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": self.session, "update": update } });
        let start = memmem::find(frame, MEMBER)? + MEMBER.len();
        (serde_json::from_slice::<Value>(frame).ok()? == expected)
            .then(|| (frame[..start].to_vec(), frame[start + text.len()..].to_vec()))
    }
}

impl Client {
    pub(crate) fn new(wire: Wire) -> Result<Self> {
        let mut client = Self { wire, last_id: 0 };
        client.call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": { "fs": { "readTextFile": true } } }))?;
        Ok(client)
    }

    pub(crate) fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.wire.send(&[
            &json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })
                .to_string(),
        ]);
        self.last_id
    }

    /// Skips all but the response to `id`, and returns its result.
    pub(crate) fn result(&mut self, id: u64) -> Result<Value> {
        loop {
            let mut frame: Value = serde_json::from_slice(self.wire.receive()?)?;
            if frame["id"] == id && frame["method"].is_null() {
                ensure!(frame["error"].is_null(), "{}", frame["error"]);
                return Ok(frame["result"].take());
            }
        }
    }

    pub(crate) fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let id = self.request(method, params);
        self.result(id)
    }

    pub(crate) fn session(&mut self) -> Result<Chunks> {
        let created = self.call("session/new", json!({ "cwd": "/", "mcpServers": [] }))?;
        let session = created["sessionId"].as_str().context("no session id")?.to_owned();
        self.wire.follow(&session)?;
        Ok(Chunks { session, around: None })
    }

    /// `text` has its escapes already.
    pub(crate) fn prompt(&mut self, session: &str, text: &str) -> u64 {
        self.last_id += 1;
        let (id, method) =
            (self.last_id.to_string(), r#","method":"session/prompt","params":{"sessionId":""#);
        self.wire.send(&[
            r#"{"jsonrpc":"2.0","id":"#,
            &id,
            method,
            session,
            r#"","prompt":[{"type":"text","text":""#,
            text,
            r#""}]}}"#,
        ]);
        self.last_id
    }

    pub(crate) fn cancel(&mut self, session: &str) -> Result<()> {
        self.wire.send(&[
            r#"{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":""#,
            session,
            r#""}}"#,
        ]);
        self.wire.flush()
    }

    pub(crate) fn expect_chunk(&mut self, chunks: &mut Chunks, text: &[u8]) -> Result<()> {
        ensure!(chunks.is(self.wire.receive()?, text), "a chunk is not the one expected");
        Ok(())
    }

    /// The chunks of `/stream COUNT 64`.
    pub(crate) fn expect_stream(&mut self, chunks: &mut Chunks, count: usize) -> Result<()> {
        let mut text = [b'.'; 64];
        for digits in (0..count).map(|index| index.to_string()) {
            text[..digits.len()].copy_from_slice(digits.as_bytes());
            self.expect_chunk(chunks, &text)?;
        }
        Ok(())
    }

    /// The text of `/stream COUNT 64`, in chunks of any size.
    pub(crate) fn expect_joined_stream(&mut self, count: usize) -> Result<()> {
        let mut expected =
            (0..count).flat_map(|index| format!("{index:.<64}").into_bytes()).peekable();
        while expected.peek().is_some() {
            let frame: serde_json::Value = serde_json::from_slice(self.wire.receive()?)?;
            let text = frame["params"]["update"]["content"]["text"].as_str().unwrap_or_default();
            let is_expected = text.bytes().eq(expected.by_ref().take(text.len()));
            ensure!(is_expected, "the history is not the one expected");
        }
        Ok(())
    }

    pub(crate) fn expect_end(&mut self, id: u64) -> Result<()> {
        ensure!(
            Frame::parse(self.wire.receive()?)?.ends("end_turn")? == id,
            "the answer is to another request"
        );
        Ok(())
    }
}
