use std::sync::LazyLock;

use crate::check::rules::rules;
use crate::check::{Level, RULES, Rule};

/// Version 2 needs no capability for what these guard, and announces no tool call.
const DROPPED: &[&str] = &["TOOL-2", "CONF-3", "NOTICE-1", "COMPACT-1", "PLAN-3", "SUB-1"];

/// Those that take the place of the rule with their id, and those that are new.
const OWN: &[Rule] = rules! {
    false {
        "RPC-6" Must "Number requests with integers, or name them with strings."
        "INIT-4" Must "Use no method and no update that only version 1 has."
        "INIT-9" Must "Serve what is advertised, which for any session includes list, resume and close."
        "SESS-6" Must "Send no history after replay_complete."
        "SESS-7" Must "Send no history for a session/resume without replayFrom."
        "SESS-8" Must "Report idle with cancelled before answering a session/close during work."
        "SESS-11" Implied "Send nothing for a session once its session/close is answered."
        "SESS-12" Should "Treat the closing of an unknown session as done."
        "TURN-2" Must "Report idle when the work ends, with cancelled only if someone stopped it."
        "CONTENT-6" Must "Answer -32602 to a prompt with an unknown type of block."
        "CANCEL-2" Must "End cancelled work with idle and the stop reason cancelled."
        "CANCEL-3" Must "Send the last messages of cancelled work before idle."
        "CANCEL-9" Must "Answer -32800 to a prompt that a cancel or a close finds waiting."
        "CANCEL-10" Implied "Withdraw the questions of cancelled work with $/cancel_request."
        "TOOL-4" Implied "Never move a tool call back to pending."
        "TOOL-5" Must "Head each part of a git patch with the absolute paths of one of the diff's changes."
        "PERM-2" Must "Give each permission option an id of its own."
        "CONF-1" Must "Give each option a current value that is among its choices."
        "CONF-12" Must "Give each option and each of its values an id of its own."
        "CONF-13" Must "Answer -32602 to a change of an unknown option."
        "EXT-9" Implied "Start custom updates, states and stop reasons with an underscore."
        "PROMPT-1" Must "Answer session/prompt with the id of a new user message."
        "PROMPT-2" Must "Send each accepted prompt back as a user message with that id."
        "PROMPT-3" Implied "Take a prompt during work, at once or when the work has ended."
        "PROMPT-4" Must "Answer a repeated idempotencyKey with the first messageId, and run nothing again."
        "PROMPT-5" Must "Answer -32602 to an idempotencyKey that is not 1 to 255 characters."
        "STATE-1" Must "Report running or requires_action when work starts."
        "STATE-2" Should "Give a stop reason with the idle that ends work."
        "STATE-3" Should "Report requires_action while the work waits for the user."
        "STATE-4" Must "List background work in every state of a session, or in none."
        "REPLAY-1" Must "Send one replay_complete before answering a resume with replayFrom, and none otherwise."
        "REPLAY-2" Must "Report the state after any replay and before answering session/resume."
        "REPLAY-3" Must "Replay a user message under the id that its prompt was answered with."
        "REPLAY-4" Implied "Empty a message before replaying it in chunks."
        "REPLAY-5" Must "Answer -32602 to a replayFrom of an unknown type."
    }
    true {
        "INIT-8" Must "Use only what the agent has advertised."
        "AUTH-1" Implied "Log in by one of the advertised methods."
        "AUTH-6" Must "Never pass a terminal login's id to auth/login."
        "CANCEL-4" Implied "Answer a permission request that the agent withdraws with cancelled."
    }
};

/// The rules that a report on version 2 covers. An id that version 1 has too stands for the same concern.
pub fn rules() -> &'static [Rule] {
    static ALL: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        let holds = |id| !DROPPED.contains(&id) && OWN.iter().all(|own| own.id != id);
        let mut all: Vec<_> = RULES.iter().filter(|it| holds(it.id)).chain(OWN).copied().collect();
        all.sort_by_key(|rule| (rule.is_for_clients, place(rule.id)));
        all
    });
    &ALL
}

/// Groups come in the order in which they first appear, and a group's rules by their numbers.
fn place(id: &str) -> (Option<usize>, Option<u8>) {
    let (group, number) = id.split_once('-').unwrap_or_default();
    let is_in_group = |rule: &Rule| rule.id.split('-').next() == Some(group);
    (RULES.iter().chain(OWN).position(is_in_group), number.parse().ok())
}
