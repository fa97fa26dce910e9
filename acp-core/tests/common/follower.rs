//! What one client of version 2 may be sent, given all that it has sent and read before.

use std::collections::BTreeMap;

use serde_json::Value;

/// Panics at a frame that breaks a rule. A turn goes by the first word of its prompt, and its thoughts
/// have that as their message id.
#[derive(Default)]
pub(crate) struct Follower {
    /// Those without an answer, by the text of their ids, each with its place among all.
    requests: BTreeMap<String, (usize, Value)>,
    sent: usize,
    /// Those that it has named in a request. Any other that has a state or a thought is a subagent.
    sessions: BTreeMap<String, Followed>,
}

#[derive(Default)]
struct Followed {
    /// `None` while it is idle. A turn that was joined may have no name.
    turn: Option<Option<String>>,
    awaits: Awaited,
    /// The place of the latest prompt that was echoed.
    last_prompt: usize,
    /// The message ids by retry key.
    keys: BTreeMap<String, Value>,
}

/// The frames that must come one right after the other.
#[derive(Debug, Default, PartialEq)]
enum Awaited {
    #[default]
    Nothing,
    /// A prompt with a key may be a retry, which has no echo.
    Echo {
        message: Value,
        text: Value,
        place: usize,
        has_key: bool,
    },
    Running(String),
    StateAfterReplay,
    /// What has just come may be the state with which a resume ends. If nothing else explains it, it must be.
    Resumed {
        has_replayed: bool,
        is_certain: bool,
    },
}

/// The name of a turn that has ended, if that is known, and its stop reason.
pub(crate) type Ending = (Option<String>, String);

impl Follower {
    pub(crate) fn note_sent(&mut self, message: &Value) {
        if message["method"].is_string() && !message["id"].is_null() {
            self.session(&message["params"]);
            self.sent += 1;
            self.requests.insert(message["id"].to_string(), (self.sent, message.clone()));
        }
    }

    pub(crate) fn note_read(&mut self, frame: &Value) -> Option<Ending> {
        let (params, update) = (&frame["params"], &frame["params"]["update"]);
        match frame["method"].as_str() {
            Some("session/update")
                if !self.sessions.contains_key(&params["sessionId"].to_string()) =>
            {
                let is_due =
                    !is_thought(update) || self.sessions.values().any(|it| it.is_running(update));
                assert!(is_due, "a subagent's output outside its turn: {update}");
                None
            }
            Some("session/update") => self.session(params).update(update),
            Some(method) => {
                assert!(!method.starts_with("fs/") && !method.starts_with("terminal/"), "{frame}");
                None
            }
            None => {
                let (place, request) = self.requests.remove(&frame["id"].to_string())?;
                self.session(&request["params"]).answer(place, &request, frame.get("result")?);
                None
            }
        }
    }

    /// Whether each turn that it has heard of has ended, and no frame is owed.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.sessions.values().all(|session| session.turn.is_none() && !session.awaits.is_owed())
    }

    fn session(&mut self, params: &Value) -> &mut Followed {
        self.sessions.entry(params["sessionId"].to_string()).or_default()
    }
}

impl Awaited {
    fn is_owed(&self) -> bool {
        !matches!(
            self,
            Self::Nothing
                | Self::Echo { has_key: true, .. }
                | Self::Resumed { is_certain: false, .. }
        )
    }
}

fn is_thought(update: &Value) -> bool {
    update["sessionUpdate"] == "agent_thought_chunk"
}

impl Followed {
    /// Whether the turn that has had this thought may be the one that runs.
    fn is_running(&self, thought: &Value) -> bool {
        self.turn
            .as_ref()
            .is_some_and(|turn| turn.as_ref().is_none_or(|it| thought["messageId"] == **it))
    }

    fn answer(&mut self, place: usize, request: &Value, result: &Value) {
        let (awaited, params) = (std::mem::take(&mut self.awaits), &request["params"]);
        if request["method"] == "session/resume" {
            let replays = params["replayFrom"].is_object();
            let is_due =
                matches!(awaited, Awaited::Resumed { has_replayed, .. } if has_replayed == replays);
            return assert!(is_due, "{request} was answered at {awaited:?}");
        }
        assert!(!awaited.is_owed(), "{request} was answered at {awaited:?}");
        match request["method"].as_str() {
            Some("session/prompt") => {
                let (message, key) =
                    (result["messageId"].clone(), params["idempotencyKey"].as_str());
                if let Some(first) =
                    key.and_then(|key| self.keys.insert(key.into(), message.clone()))
                {
                    return assert_eq!(first, message, "a retry got another id");
                }
                let text = params["prompt"][0]["text"].clone();
                self.awaits = Awaited::Echo { message, text, place, has_key: key.is_some() };
            }
            Some("session/close" | "session/delete") => {
                assert!(self.turn.is_none(), "{request} overtook its turn")
            }
            _ => {}
        }
    }

    fn update(&mut self, update: &Value) -> Option<Ending> {
        let (awaited, kind) = (std::mem::take(&mut self.awaits), update["sessionUpdate"].as_str());
        match (kind, awaited) {
            (Some("state_update"), awaited) => return self.change_state(update, awaited),
            (Some("user_message"), Awaited::Echo { message, text, place, .. })
                if update["messageId"] == message && update["content"][0]["text"] == text =>
            {
                assert!(self.turn.is_none(), "a prompt has overtaken a turn: {update}");
                assert!(
                    place > std::mem::replace(&mut self.last_prompt, place),
                    "out of order: {update}"
                );
                let name = text.as_str().and_then(|text| text.split(' ').next());
                self.awaits = Awaited::Running(name.expect("a name").into());
            }
            (_, awaited) if awaited.is_owed() => panic!("{update} at {awaited:?}"),
            (Some("replay_complete"), _) => self.awaits = Awaited::StateAfterReplay,
            _ if is_thought(update) => {
                assert!(self.is_running(update), "output outside its turn: {update}")
            }
            _ => {}
        }
        None
    }

    fn change_state(&mut self, update: &Value, awaited: Awaited) -> Option<Ending> {
        let (is_idle, has_replayed) =
            (update["state"] == "idle", awaited == Awaited::StateAfterReplay);
        match (update["stopReason"].as_str(), awaited) {
            (None, Awaited::Running(name)) if update["state"] == "running" => {
                self.turn = Some(Some(name))
            }
            (Some(reason), awaited) if !awaited.is_owed() => {
                return Some((self.turn.take().expect("a turn has ended twice"), reason.into()));
            }
            (None, awaited) if has_replayed || !awaited.is_owed() => {
                assert!(!is_idle || self.turn.is_none(), "a turn has had no end");
                let is_certain = has_replayed || self.turn.is_none();
                self.awaits = Awaited::Resumed { has_replayed, is_certain };
                if !is_idle {
                    self.turn.get_or_insert_default();
                }
            }
            (_, awaited) => panic!("{update} at {awaited:?}"),
        }
        None
    }
}
