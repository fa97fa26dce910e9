//! Turns a peer's bytes into messages (RFC 6455, section 5). It does no I/O.
//!
//! Only the headers are parsed by tungstenite. Its own reader sets memory aside for whatever length a
//! header claims, never gives that back, and cannot skip a message.

use std::io::Cursor;
use std::time::{Duration, Instant};

use acp_core::Account;
use acp_core::transport::Inbound;
use bytes::{Buf, Bytes, BytesMut};
use tungstenite::error::{CapacityError, ProtocolError};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role};
use tungstenite::{Error, Result};

use super::arriving::Arriving;
use super::mask::apply_mask;

const CONTROL_BYTES: u64 = 125;

/// What the peer has said.
#[derive(Debug, PartialEq)]
pub(super) enum Event {
    Message(Inbound),
    Ping(Bytes),
    Pong,
    Close(Option<CloseFrame>),
}

pub(super) struct Decoder {
    role: Role,
    largest_message: usize,
    /// What arriving messages count against. A client has no budget.
    account: Option<Account>,
    /// The data frame whose payload comes next.
    frame: Option<Frame>,
    /// The message that has begun and not ended.
    message: Option<Message>,
    text: Arriving,
}

struct Frame {
    remaining: usize,
    mask: Option<[u8; 4]>,
    is_final: bool,
}

#[derive(Clone, Copy)]
struct Message {
    /// The sum of the lengths in its headers so far.
    length: usize,
    /// False if it is binary, which means nothing in ACP (WS-3), or has been discarded.
    is_kept: bool,
}

impl Decoder {
    pub(super) fn new(role: Role, largest_message: usize, account: Option<Account>) -> Self {
        let text = Arriving::default();
        Self { role, largest_message, account, frame: None, message: None, text }
    }

    /// How much it holds of an unfinished message.
    pub(super) fn arrived_bytes(&self) -> usize {
        self.text.len()
    }

    /// Takes bytes from `input` up to the next event. If there is none, it leaves no more than part of
    /// a header or of a control frame.
    pub(super) fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Event>> {
        while !input.is_empty() || self.frame.as_ref().is_some_and(|frame| frame.remaining == 0) {
            if let Some((frame, message)) = self.frame.take().zip(self.message) {
                match self.read_payload(frame, message, input)? {
                    None => continue,
                    event => return Ok(event),
                }
            }
            let mut cursor = Cursor::new(&input[..]);
            let Some((header, length)) = FrameHeader::parse(&mut cursor)? else { break };
            self.check(&header, length)?;
            let (start, length) = (cursor.position() as usize, length as usize);
            let is_whole = header.is_final && input.len() - start >= length;
            let mut whole_payload = || {
                input.advance(start);
                let mut payload = input.split_to(length);
                if let Some(mut key) = header.mask {
                    apply_mask(&mut payload, &mut key);
                }
                payload.freeze()
            };
            match header.opcode {
                OpCode::Control(kind) if is_whole => {
                    return control(kind, whole_payload()).map(Some);
                }
                OpCode::Control(_) => break,
                // Most messages go this way, and are not copied.
                OpCode::Data(Data::Text) if is_whole => return text(whole_payload()).map(Some),
                OpCode::Data(kind) => {
                    input.advance(start);
                    let is_kept = kind == Data::Text;
                    self.message.get_or_insert(Message { length: 0, is_kept }).length += length;
                    let FrameHeader { mask, is_final, .. } = header;
                    self.frame = Some(Frame { remaining: length, mask, is_final });
                }
            }
        }
        Ok(None)
    }

    /// The consumer has taken the last message, so that counts against the budget no longer.
    pub(super) fn mark_delivered(&mut self) {
        self.text.mark_delivered();
    }

    /// Discards the unfinished message if it [is in the way](Arriving::is_in_the_way). Call it at intervals.
    pub(super) fn evict_stalled(&mut self, now: Instant, patience: Duration) -> Option<Inbound> {
        let account = self.account.as_ref()?;
        let must_go = self.text.is_in_the_way(now, patience, self.largest_message, account);
        must_go.then(|| self.discard(&[]))
    }

    /// Gives back the memory of the last large message. Call it at intervals.
    pub(super) fn shrink(&mut self) {
        self.text.shrink();
    }

    /// Frees the unfinished message, once no more input is wanted.
    pub(super) fn abandon(&mut self) {
        self.discard(&[]);
    }

    fn discard(&mut self, refused: &[u8]) -> Inbound {
        if let Some(message) = &mut self.message {
            message.is_kept = false;
        }
        Inbound::OverBudget(self.text.discard(refused))
    }

    fn check(&self, header: &FrameHeader, length: u64) -> Result<()> {
        let fault = match (header.opcode, self.role, self.message) {
            _ if header.rsv1 || header.rsv2 || header.rsv3 => ProtocolError::NonZeroReservedBits,
            (_, Role::Server, _) if header.mask.is_none() => ProtocolError::UnmaskedFrameFromClient,
            (_, Role::Client, _) if header.mask.is_some() => ProtocolError::MaskedFrameFromServer,
            (OpCode::Control(_), ..) if !header.is_final => ProtocolError::FragmentedControlFrame,
            (OpCode::Control(_), ..) if length > CONTROL_BYTES => ProtocolError::ControlFrameTooBig,
            (OpCode::Control(_), ..) => return Ok(()),
            (OpCode::Data(Data::Continue), _, None) => ProtocolError::UnexpectedContinueFrame,
            (OpCode::Data(kind), _, Some(_)) if kind != Data::Continue => {
                ProtocolError::ExpectedFragment(kind)
            }
            (OpCode::Data(_), _, message) => {
                let earlier = message.map_or(0, |message| message.length);
                let size = usize::try_from(length).unwrap_or(usize::MAX).saturating_add(earlier);
                let max_size = self.largest_message.min(isize::MAX as usize);
                if size > max_size {
                    return Err(CapacityError::MessageTooLong { size, max_size }.into());
                }
                return Ok(());
            }
        };
        Err(Error::Protocol(fault))
    }

    fn read_payload(
        &mut self,
        mut frame: Frame,
        message: Message,
        input: &mut BytesMut,
    ) -> Result<Option<Event>> {
        let count = frame.remaining.min(input.len());
        let mut refusal = None;
        if message.is_kept {
            let part = &mut input[..count];
            if let Some(key) = &mut frame.mask {
                apply_mask(part, key);
            }
            let most = if frame.is_final { message.length } else { self.largest_message };
            if !self.text.append(part, most, self.account.as_ref()) {
                refusal = Some(Event::Message(self.discard(part)));
            }
        }
        input.advance(count);
        frame.remaining -= count;
        if frame.remaining > 0 {
            self.frame = Some(frame);
        } else if frame.is_final && self.message.take().is_some_and(|message| message.is_kept) {
            return text(self.text.finish()).map(Some);
        }
        Ok(refusal)
    }
}

fn text(payload: Bytes) -> Result<Event> {
    simdutf8::basic::from_utf8(&payload).map_err(|error| Error::Utf8(error.to_string()))?;
    Ok(Event::Message(Inbound::Frame(payload)))
}

fn control(kind: Control, mut payload: Bytes) -> Result<Event> {
    match kind {
        Control::Ping => Ok(Event::Ping(payload)),
        Control::Pong => Ok(Event::Pong),
        Control::Close if payload.is_empty() => Ok(Event::Close(None)),
        Control::Close => {
            let code = payload.try_get_u16().map_err(|_| ProtocolError::InvalidCloseSequence)?;
            let (code, reason) = (CloseCode::from(code), payload.try_into()?);
            if !code.is_allowed() {
                return Err(ProtocolError::InvalidCloseSequence.into());
            }
            Ok(Event::Close(Some(CloseFrame { code, reason })))
        }
        Control::Reserved(code) => Err(ProtocolError::UnknownControlFrameType(code).into()),
    }
}
