//! The session's log: the one way by which anything reaches the client and the store.
//!
//! An event's fence is checked together with its append, and it goes to both in the same step. So
//! the order of the log is the order on the wire and in the history.

use std::sync::atomic::Ordering;
use std::task::{Poll, ready};

use acp_types::*;

use super::job::{Fence, Ticket};
use super::state::{Owner, OwnerPhase, Presence, Session, TurnStage};
use crate::agent::machine::message::{ClientInfo, ConnectionId, ToConnection};
use crate::error::{Error, Result};
use crate::limits::at_most;
use crate::protocol::carried::{Carried, Gist};
use crate::protocol::content;
use crate::protocol::event::{Event, News, Place, Update};
use crate::protocol::messages::OpenMessages;

impl Session {
    /// Sends an update, and records it in the history. It is pending while the client or the store is
    /// behind.
    ///
    /// # Errors
    ///
    /// If the fence has ended, the update breaks a rule of the protocol, its frame is too large, or the
    /// store has failed.
    pub fn send(&mut self, fence: Fence, update: Update<'_>) -> Poll<Result<()>> {
        self.send_news(fence, update.into(), true)
    }

    /// As [`send`](Self::send). The speaker is that of the fence, unless `news` names one. A new tool
    /// call whose id is random need not be remembered to be unique.
    pub(crate) fn send_news(
        &mut self,
        fence: Fence,
        news: News<'_>,
        remembers_id: bool,
    ) -> Poll<Result<()>> {
        let carried = news.other().map_or(Ok(None), Carried::read)?;
        if let Some(Gist::Plain(update)) = carried.as_ref().and_then(Carried::gist) {
            return self.send_news(fence, news.saying(&update), false);
        }
        let is_live = !matches!(fence, Fence::Replay(_));
        if is_live {
            self.check_speaker(news)?;
        }
        let speaker = self.speaker(fence.ticket());
        let place = Place { is_replayed: !is_live, ..news.place };
        let speaker = news.speaker.or(speaker.as_ref());
        let news = News { carried: carried.as_ref(), speaker, place, ..news };
        match news.other().filter(|_| news.speaker.is_none()) {
            // The answer to a load gives the present settings.
            Some(SessionUpdate::CurrentModeUpdate(_) | SessionUpdate::ConfigOptionUpdate(_))
                if !is_live =>
            {
                Poll::Ready(self.check_fence(fence))
            }
            Some(SessionUpdate::CurrentModeUpdate(update)) => {
                self.configure(fence, Some(news), |settings| {
                    settings.set_mode(&update.current_mode_id)
                })
            }
            Some(SessionUpdate::ConfigOptionUpdate(update)) => {
                self.configure(fence, Some(news), |settings| {
                    settings.replace_options(update.config_options.clone());
                    Ok(())
                })
            }
            Some(SessionUpdate::SessionInfoUpdate(info))
                if let Some(update) = self.with_fixed_title(info) =>
            {
                self.send_news(fence, news.saying(&update), false)
            }
            _ => {
                ready!(self.poll_room(fence))?;
                news.other().into_iter().try_for_each(content::check_update)?;
                Poll::Ready(match is_live {
                    true => self.send_live(fence.ticket(), news, remembers_id),
                    false => self.deliver(news).map(drop),
                })
            }
        }
    }

    /// Adds an update to the history that the client is not sent, since it has a better form of it.
    /// Once the turn's work has stopped, it does nothing.
    pub fn record(&mut self, turn: Ticket, update: &SessionUpdate) {
        let checked = self.check_fence(Fence::Hold(turn)).and(content::check_update(update));
        if let Ok(carried) = checked.and(Carried::read(update)) {
            let speaker = self.speaker(turn);
            let news = News { carried: carried.as_ref(), ..News::of(speaker.as_ref(), update) };
            self.add_to_journal(Event::Update(news), 0);
            self.write_if_due();
        }
    }

    /// Whether the agent has announced a tool call under this id of its own.
    pub(crate) fn has_announced(
        &self,
        fence: Fence,
        speaker: Option<&SessionId>,
        id: ToolCallId,
    ) -> bool {
        self.tool_ids.contains(&(speaker.cloned().or(self.speaker(fence.ticket())), id))
    }

    fn send_live(&mut self, work: Ticket, news: News<'_>, remembers_id: bool) -> Result<()> {
        let new_id = match news.other() {
            Some(SessionUpdate::ToolCall(call)) if remembers_id => {
                Some((news.speaker.cloned(), call.tool_call_id.clone()))
            }
            _ => None,
        };
        if new_id.as_ref().is_some_and(|id| self.tool_ids.contains(id)) {
            return Err(Error::invalid_params("toolCallId: already used in this session"));
        }
        self.append(news)?;
        self.note_ongoing(work, news);
        if let Some(id) = new_id {
            self.tool_ids.insert(id);
        }
        self.write_if_due();
        Ok(())
    }

    /// Renders an update for the owner, and records it.
    pub(super) fn append(&mut self, news: News<'_>) -> Result<()> {
        let bytes = self.deliver(news)?;
        match (news.other(), &mut self.saving) {
            (Some(SessionUpdate::AvailableCommandsUpdate(_) | SessionUpdate::Notice(_)), _) => {
                return Ok(());
            }
            (Some(SessionUpdate::SessionInfoUpdate(info)), Some(saving))
                if news.speaker.is_none() =>
            {
                info.title.apply(&mut saving.info.title);
            }
            _ => {}
        }
        self.add_to_journal(Event::Update(news), bytes);
        Ok(())
    }

    /// Gives an update to the owner alone, in a form that it knows. Returns about what the history would
    /// keep of it.
    pub(super) fn deliver(&mut self, mut news: News<'_>) -> Result<usize> {
        news.place.message_start = self.message_start(news);
        let bytes = self.present(Event::Update(news))?;
        if let Some(messages) = self.open_messages(news.place) {
            messages.note(news, news.place.message_start);
        }
        if let Some(SessionUpdate::SubagentUpdate(subagent)) = news.other() {
            self.note_subagent(news.speaker, subagent);
        }
        Ok(bytes)
    }

    /// A replay runs while live messages are open, so each has its own.
    fn open_messages(&mut self, place: Place) -> Option<&mut OpenMessages> {
        match place.is_replayed {
            true => Some(&mut self.transition.as_mut()?.replayed_messages),
            false => Some(&mut self.owner.as_mut()?.messages),
        }
    }

    fn message_start(&mut self, news: News<'_>) -> Option<u64> {
        if news.place.follows_turn {
            self.open_messages(news.place)?.end_all();
        }
        let owner = self.owner.as_ref()?;
        let messages = match news.place.is_replayed {
            true => &self.transition.as_ref()?.replayed_messages,
            false => &owner.messages,
        };
        let next = || self.next_place(&owner.attachment.client);
        messages.start_of(news, || news.place.entry.unwrap_or_else(next))
    }

    /// As [`deliver`](Self::deliver), for any event.
    pub(super) fn present(&mut self, event: Event<'_>) -> Result<usize> {
        self.end_delay_before(event);
        let owner = self.owner.as_mut().ok_or_else(Error::no_longer_open)?;
        let frames = owner.presenter.render(&owner.attachment.client.codec, &self.id, event)?;
        if let (Some(delay), Event::Update(news)) = (frames.delay, event) {
            self.start_delay(news, delay);
        }
        let bytes = frames.event_bytes;
        frames.into_iter().try_for_each(|frame| self.queue_frame(frame, event))?;
        Ok(bytes)
    }

    /// Ends the agent's message, and says where the user's will stand.
    pub(super) fn begin_user_message(&mut self, client: &ClientInfo) -> u64 {
        self.owner.iter_mut().for_each(|owner| owner.messages.end(None));
        self.next_place(client)
    }

    /// Where the next message will stand in the conversation.
    fn next_place(&self, client: &ClientInfo) -> u64 {
        self.saving
            .as_ref()
            .map_or_else(|| client.codec.unique_place(), |saving| saving.journal.length())
    }

    fn queue_frame(&mut self, frame: String, event: Event<'_>) -> Result<()> {
        let owner = self.owner.as_mut().ok_or_else(Error::no_longer_open)?;
        let (message, may_precede_answer) = match event {
            Event::Update(News {
                update: Update::Other(SessionUpdate::AvailableCommandsUpdate(_)),
                speaker: None,
                ..
            }) => match owner.attachment.client.conduct().repeats_commands {
                true => (ToConnection::Commands(self.id.clone(), frame), false),
                false => (ToConnection::Frame(frame), false),
            },
            Event::Update(news) => (ToConnection::Frame(frame), news.place.is_replayed),
            Event::DelayEnded { is_replayed } => (ToConnection::Frame(frame), is_replayed),
            _ => (ToConnection::Frame(frame), false),
        };
        match &mut owner.phase {
            OwnerPhase::Opening { deferred, .. } | OwnerPhase::Joining { deferred }
                if !may_precede_answer =>
            {
                // The course of a turn is a few frames, which its client cannot do without.
                if matches!(event, Event::Update(_)) {
                    let waiting = deferred.iter().map(ToConnection::frame_bytes).sum();
                    at_most("unsent_bytes", self.config.limits.unsent_bytes, waiting)?;
                }
                deferred.push(message);
            }
            _ => self.send_on_credit(message),
        }
        Ok(())
    }

    /// Sends to the owner. When that uses its credit up, more is asked for.
    pub(super) fn send_on_credit(&mut self, message: ToConnection) {
        let Some(owner) = self.owner.as_mut().filter(|it| it.presence != Presence::Detached) else {
            return;
        };
        let (connection, had_credit) = (owner.connection(), owner.credit > 0);
        owner.credit = owner.credit.saturating_sub_unsigned(message.frame_bytes());
        let has_run_out = had_credit && owner.credit <= 0;
        self.output(connection, message);
        if has_run_out {
            self.output(connection, ToConnection::NeedCredit(self.id.clone()));
        }
    }

    pub(super) fn add_credit(&mut self, from: ConnectionId, bytes: usize) {
        if let Some(owner) = self.owner.as_mut().filter(|it| it.is(from)) {
            owner.credit = bytes.try_into().unwrap_or(isize::MAX);
        }
    }

    fn return_credit_if_congested(&mut self) {
        let Some(owner) = &mut self.owner else { return };
        if owner.attachment.client.is_congested.load(Ordering::Relaxed)
            && owner.credit > 0
            && owner.presence != Presence::Detached
        {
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
        // Work that is settling must not wait for a client that is away. All else that still runs may.
        let may_wait = match fence {
            Fence::Hold(_) => owner.is_reachable(),
            _ => owner.may_read_on(),
        };
        if owner.credit <= 0 && !may_wait {
            return Poll::Ready(Err(Error::turn_is_over()));
        }
        let is_early = match owner.phase {
            // Only a branch has such a fence before the session is open, and its client knows no id yet.
            OwnerPhase::Opening { .. } => matches!(fence, Fence::Turn(_) | Fence::Hold(_)),
            OwnerPhase::Joining { .. } => !matches!(fence, Fence::Replay(_)),
            _ => false,
        };
        if owner.credit <= 0 || is_early {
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
        let is_open = |it: &Owner| {
            !matches!(it.phase, OwnerPhase::Evicted | OwnerPhase::Closing) && it.has_agent_state()
        };
        match fence {
            Fence::Turn(ticket) => match turn(ticket).map(|turn| &turn.stage) {
                Some(TurnStage::Running) => Ok(()),
                _ if self.branches.get(&ticket).is_some_and(|it| it.is_running) => Ok(()),
                _ => Err(Error::turn_is_over()),
            },
            Fence::Hold(ticket) => {
                match turn(ticket).filter(|turn| !turn.is_overdue).map(|turn| &turn.stage) {
                    Some(TurnStage::Running | TurnStage::Settling) => Ok(()),
                    _ if let Some(branch) = self.branches.get(&ticket) => {
                        branch.parent.map_or(Ok(()), |parent| self.check_fence(Fence::Hold(parent)))
                    }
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
