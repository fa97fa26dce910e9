//! The session's log: the one way by which anything reaches the client and the store.
//!
//! An event's fence is checked together with its append, and it goes to both in the same step. So
//! the order of the log is the order on the wire and in the history.

use std::sync::atomic::Ordering;
use std::task::{Poll, ready};

use acp_types::*;

use super::job::{Fence, Ticket};
use super::state::{Owner, OwnerPhase, Session, TurnStage};
use crate::agent::machine::message::{ConnectionId, ToConnection};
use crate::error::{Error, Result};
use crate::history::updates::tool_status;
use crate::limits::at_most;
use crate::protocol::content;
use crate::protocol::event::{Event, Update};

impl Session {
    /// Sends an update, and records it in the history. It is pending while the client or the store is
    /// behind.
    ///
    /// # Errors
    ///
    /// If the fence has ended or does not cover this sort of update, the update breaks a rule of the
    /// protocol, its frame is too large, or the store has failed.
    pub fn send(&mut self, fence: Fence, update: Update<'_>) -> Poll<Result<()>> {
        match update {
            // The answer to a load gives the present settings.
            Update::Other(
                SessionUpdate::CurrentModeUpdate(_) | SessionUpdate::ConfigOptionUpdate(_),
            ) if matches!(fence, Fence::Replay(_)) => Poll::Ready(self.check_fence(fence)),
            Update::Other(SessionUpdate::CurrentModeUpdate(update)) => {
                self.configure(fence, |settings| settings.set_mode(&update.current_mode_id))
            }
            Update::Other(SessionUpdate::ConfigOptionUpdate(update)) => {
                self.configure(fence, |settings| {
                    settings.options.clone_from(&update.config_options);
                    Ok(())
                })
            }
            _ => self.send_checked(fence, update, true),
        }
    }

    /// Announces a tool call whose id is random, and so need not be remembered to be unique.
    pub(crate) fn send_with_random_id(
        &mut self,
        fence: Fence,
        call: &SessionUpdate,
    ) -> Poll<Result<()>> {
        self.send_checked(fence, Update::Other(call), false)
    }

    /// Adds an update to the history that the client is not sent, since it has a better form of it.
    /// Once the turn's work has stopped, it does nothing.
    pub fn record(&mut self, turn: Ticket, update: &SessionUpdate) {
        if self.check_fence(Fence::Hold(turn)).is_ok() && content::check_update(update).is_ok() {
            self.add_to_journal(Event::Update(Update::Other(update)), 0);
            self.write_if_due();
        }
    }

    fn send_checked(
        &mut self,
        fence: Fence,
        update: Update<'_>,
        remembers_id: bool,
    ) -> Poll<Result<()>> {
        ready!(self.poll_room(fence))?;
        let other = if let Update::Other(other) = update { Some(other) } else { None };
        other.into_iter().try_for_each(content::check_update)?;
        if matches!(fence, Fence::Session(_)) && !other.is_some_and(is_session_state) {
            return Poll::Ready(Err(Error::invalid_request(
                "only session state may be sent outside a turn",
            )));
        }
        let is_live = !matches!(fence, Fence::Replay(_));
        let new_id = match other {
            Some(SessionUpdate::ToolCall(call)) if remembers_id && is_live => {
                Some(&call.tool_call_id)
            }
            _ => None,
        };
        if new_id.is_some_and(|id| self.tool_ids.contains(id)) {
            return Poll::Ready(Err(Error::invalid_params(
                "toolCallId: already used in this session",
            )));
        }
        self.append(update, is_live)?;
        self.tool_ids.extend(new_id.cloned());
        self.write_if_due();
        Poll::Ready(Ok(()))
    }

    /// Renders an update for the owner and, unless it is a replay, applies and records it.
    pub(super) fn append(&mut self, update: Update<'_>, is_live: bool) -> Result<()> {
        let bytes = self.deliver(update, is_live)?;
        if !is_live {
            return Ok(());
        }
        if let Update::Other(other) = update {
            match (other, tool_status(other), &mut self.turn, &mut self.saving) {
                (_, Some((id, Some(true))), Some(turn), _) => {
                    turn.open_tools.entry(id.clone()).or_default();
                }
                (_, Some((id, Some(false))), Some(turn), _) => drop(turn.open_tools.remove(id)),
                (SessionUpdate::SessionInfoUpdate(info), .., Some(saving)) => {
                    info.title.apply(&mut saving.info.title);
                }
                (SessionUpdate::AvailableCommandsUpdate(_), ..) => return Ok(()),
                _ => {}
            }
        }
        self.add_to_journal(Event::Update(update), bytes);
        Ok(())
    }

    /// Gives an update to the owner alone, and returns its size.
    pub(super) fn deliver(&mut self, update: Update<'_>, is_live: bool) -> Result<usize> {
        let owner = self.owner.as_mut().ok_or_else(Error::no_longer_open)?;
        let frame = owner.attachment.client.codec.update(&self.id, update)?;
        let bytes = frame.len();
        let (message, may_precede_answer) = match update {
            Update::Other(SessionUpdate::AvailableCommandsUpdate(_)) => {
                (ToConnection::Commands(self.id.clone(), frame), false)
            }
            _ => (ToConnection::Frame(frame), !is_live),
        };
        match &mut owner.phase {
            OwnerPhase::Opening { deferred, .. } if !may_precede_answer => {
                let waiting = deferred.iter().map(ToConnection::frame_bytes).sum();
                at_most("unsent_bytes", self.config.limits.unsent_bytes, waiting)?;
                deferred.push(message);
            }
            _ => self.send_on_credit(message),
        }
        Ok(bytes)
    }

    /// Sends to the owner. When that uses its credit up, more is asked for.
    pub(super) fn send_on_credit(&mut self, message: ToConnection) {
        let Some(owner) = &mut self.owner else { return };
        let (connection, had_credit) = (owner.connection(), owner.credit > 0);
        owner.credit = owner.credit.saturating_sub_unsigned(message.frame_bytes());
        let has_run_out = had_credit && owner.credit <= 0;
        self.output(connection, message);
        if has_run_out {
            self.output(connection, ToConnection::NeedCredit(self.id.clone()));
        }
    }

    pub(super) fn add_credit(&mut self, from: ConnectionId, bytes: usize) {
        if let Some(owner) = self.owner.as_mut().filter(|it| it.connection() == from) {
            owner.credit = bytes.try_into().unwrap_or(isize::MAX);
        }
    }

    fn return_credit_if_congested(&mut self) {
        let Some(owner) = &mut self.owner else { return };
        if owner.credit > 0 && owner.attachment.client.is_congested.load(Ordering::Relaxed) {
            owner.credit = 0;
            let connection = owner.connection();
            self.output(connection, ToConnection::NeedCredit(self.id.clone()));
        }
    }

    /// Ready when something may be sent behind `fence`.
    pub(super) fn poll_room(&mut self, fence: Fence) -> Poll<Result<()>> {
        self.check_fence(fence)?;
        self.return_credit_if_congested();
        let owner = self.owner.as_ref().ok_or_else(Error::no_longer_open)?;
        if owner.credit <= 0 && !owner.is_reachable() {
            return Poll::Ready(Err(Error::turn_is_over()));
        }
        if owner.credit <= 0 {
            self.has_blocked = true;
            return Poll::Pending;
        }
        if matches!(fence, Fence::Replay(_)) {
            Poll::Ready(Ok(()))
        } else {
            self.poll_room_to_save()
        }
    }

    pub(super) fn check_fence(&self, fence: Fence) -> Result<()> {
        let turn = |ticket| self.turn.as_ref().filter(|turn| turn.ticket == ticket);
        let is_open =
            |it: &Owner| matches!(it.phase, OwnerPhase::Opening { .. } | OwnerPhase::Open);
        match fence {
            Fence::Turn(ticket) => match turn(ticket).map(|turn| &turn.stage) {
                Some(TurnStage::Running) => Ok(()),
                _ => Err(Error::turn_is_over()),
            },
            Fence::Hold(ticket) => {
                match turn(ticket).map(|it| (&it.stage, &it.requester.request)) {
                    Some((TurnStage::Running | TurnStage::Settling, Some(_))) => Ok(()),
                    _ => Err(Error::turn_is_over()),
                }
            }
            Fence::Session(ticket) => match &self.owner {
                Some(owner) if owner.ticket == ticket && is_open(owner) => Ok(()),
                _ => Err(Error::no_longer_open()),
            },
            Fence::Replay(ticket) => match &self.transition {
                Some(transition) if transition.wants(ticket) => Ok(()),
                _ => Err(Error::no_longer_open()),
            },
        }
    }
}

fn is_session_state(update: &SessionUpdate) -> bool {
    use SessionUpdate::{AvailableCommandsUpdate, SessionInfoUpdate, UsageUpdate};
    matches!(update, AvailableCommandsUpdate(_) | SessionInfoUpdate(_) | UsageUpdate(_))
}
