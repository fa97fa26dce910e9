use std::fmt;
use std::sync::{Arc, Mutex};

use acp_core::transport::Flow;

use crate::lock;

/// The length of the ids that `acp-core` makes.
const ID_DIGITS: usize = 32;

/// The frames of a connection. Clones share them.
///
/// It displays one frame on each line, after `->` if it was sent and `<-` if it was received. Random
/// ids are numbered in order, as `<1>`, so the text suits `insta::assert_snapshot!`.
#[derive(Clone, Debug, Default)]
pub struct Transcript(Arc<Mutex<Vec<(Flow, String)>>>);

impl Transcript {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// For `Client::tap` or `AgentServer::tap`.
    pub fn tap(&self) -> impl Fn(Flow, &[u8]) + Send + Sync + use<> {
        let frames = self.0.clone();
        move |flow, frame| lock(&frames).push((flow, String::from_utf8_lossy(frame).into_owned()))
    }

    /// The frames, with their ids numbered.
    pub fn frames(&self) -> Vec<(Flow, String)> {
        let mut ids = Vec::new();
        let mut number = |word: &str| {
            let Some((id, rest)) = word
                .split_at_checked(ID_DIGITS)
                .filter(|(id, _)| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
            else {
                return word.to_owned();
            };
            let index = ids.iter().position(|known| known == id).unwrap_or_else(|| {
                ids.push(id.to_owned());
                ids.len() - 1
            });
            format!("<{}>{rest}", index + 1)
        };
        let frames = lock(&self.0);
        let numbered = frames.iter().map(|(flow, frame)| {
            (
                *flow,
                frame.split_inclusive(|c: char| !c.is_ascii_hexdigit()).map(&mut number).collect(),
            )
        });
        numbered.collect()
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.frames().iter().try_for_each(|(flow, frame)| {
            writeln!(f, "{} {frame}", if *flow == Flow::Sent { "->" } else { "<-" })
        })
    }
}
