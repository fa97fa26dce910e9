//! The latest output of the commands that run on the agent's machine.

use std::collections::VecDeque;

use acp_types::{Patch, SessionId, TerminalId, ToolCallContent, v2};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::protocol::markdown::code_block;

const MOST_SCREENS: usize = 64;
/// Of a longer output, a screen has the end.
const MOST_BYTES: usize = 256 << 10;

/// The oldest first.
#[derive(Debug, Default)]
pub(super) struct Screens(VecDeque<Screen>);

#[derive(Debug)]
struct Screen {
    speaker: Option<SessionId>,
    id: TerminalId,
    /// A chunk may end within a character.
    output: Vec<u8>,
    is_cut: bool,
    has_exited: bool,
    can_cancel: bool,
}

impl Screens {
    /// Returns how much output the screen has now.
    pub(super) fn update(
        &mut self,
        speaker: Option<&SessionId>,
        update: v2::TerminalUpdate,
    ) -> usize {
        let screen = self.entry(speaker, &update.terminal_id);
        if update.output != Patch::Keep {
            (screen.output, screen.is_cut) = (Vec::new(), false);
        }
        if let Patch::Set(output) = &update.output {
            screen.append(&output.data);
        }
        if update.exit_status != Patch::Keep {
            screen.has_exited = update.exit_status != Patch::Clear;
        }
        if update.capabilities != Patch::Keep {
            screen.can_cancel =
                matches!(update.capabilities, Patch::Set(offered) if offered.cancel.is_some());
        }
        screen.output.len()
    }

    /// Returns how much output the screen has now.
    pub(super) fn append(
        &mut self,
        speaker: Option<&SessionId>,
        chunk: &v2::TerminalOutputChunk,
    ) -> usize {
        let screen = self.entry(speaker, &chunk.terminal_id);
        screen.append(&chunk.data);
        screen.output.len()
    }

    /// The output of the commands that still run.
    pub(super) fn running_bytes(&self) -> usize {
        self.0.iter().filter(|screen| !screen.has_exited).map(|screen| screen.output.len()).sum()
    }

    /// One that is unknown may be yet to come.
    pub(super) fn has_exited(&self, speaker: Option<&SessionId>, id: &TerminalId) -> bool {
        self.find(speaker, id).is_some_and(|screen| screen.has_exited)
    }

    pub(super) fn can_cancel(&self, speaker: Option<&SessionId>, id: &TerminalId) -> bool {
        self.find(speaker, id).is_some_and(|screen| screen.can_cancel && !screen.has_exited)
    }

    /// What a tool call shows in place of the terminal, unless that has no output.
    pub(super) fn content(
        &self,
        speaker: Option<&SessionId>,
        id: &TerminalId,
    ) -> Option<ToolCallContent> {
        let screen = self.find(speaker, id).filter(|screen| !screen.output.is_empty())?;
        let text = String::from_utf8_lossy(&screen.output);
        let text = if screen.has_exited {
            &text
        } else {
            text.trim_end_matches(char::REPLACEMENT_CHARACTER)
        };
        Some(match screen.is_cut {
            true => {
                code_block(&format!("…{}", text.trim_start_matches(char::REPLACEMENT_CHARACTER)))
            }
            false => code_block(text),
        })
    }

    fn find(&self, speaker: Option<&SessionId>, id: &TerminalId) -> Option<&Screen> {
        self.0.get(self.position(speaker, id)?)
    }

    fn position(&self, speaker: Option<&SessionId>, id: &TerminalId) -> Option<usize> {
        self.0.iter().rposition(|screen| screen.id == *id && screen.speaker.as_ref() == speaker)
    }

    /// To make room, the oldest that has exited is forgotten, or else the oldest.
    fn entry(&mut self, speaker: Option<&SessionId>, id: &TerminalId) -> &mut Screen {
        let position = self.position(speaker, id).unwrap_or_else(|| {
            if self.0.len() >= MOST_SCREENS {
                self.0.remove(self.0.iter().position(|screen| screen.has_exited).unwrap_or(0));
            }
            let (speaker, id) = (speaker.cloned(), id.clone());
            self.0.push_back(Screen {
                speaker,
                id,
                output: Vec::new(),
                is_cut: false,
                has_exited: false,
                can_cancel: false,
            });
            self.0.len() - 1
        });
        &mut self.0[position]
    }
}

impl Screen {
    fn append(&mut self, data: &str) {
        self.output.extend(
            BASE64_STANDARD.decode(data).unwrap_or_else(|_| b"[output that is not base64]".into()),
        );
        if self.output.len() > MOST_BYTES {
            self.output = self.output.split_off(self.output.len() - MOST_BYTES * 3 / 4);
            self.is_cut = true;
        }
    }
}
