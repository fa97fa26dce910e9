//! Tool content that a presenter holds back.
//!
//! A client of version 1 is sent all of a call's content with each change, so chunks of it are joined. They go
//! out after a moment, or before anything that they must not come behind.

use std::time::Duration;

use acp_types::SessionUpdate;

use super::job::Ticket;
use super::state::Session;
use crate::protocol::event::{Event, News};

#[derive(Debug)]
pub(super) struct Delay {
    timer: Ticket,
    is_replayed: bool,
}

impl Delay {
    /// Text has no bearing on a call, and the presenter keeps carried updates in order by itself.
    fn lets_pass(&self, event: Event<'_>) -> bool {
        matches!(event, Event::Update(news) if news.place.is_replayed == self.is_replayed
            && matches!(news.other(), None | Some(SessionUpdate::Unknown(_))))
    }
}

impl Session {
    /// The presenter has begun to hold content back with `news`.
    pub(super) fn start_delay(&mut self, news: News<'_>, duration: Duration) {
        let is_replayed = news.place.is_replayed;
        let delay = self.start_timer(duration).map(|timer| Delay { timer, is_replayed });
        let earlier = std::mem::replace(&mut self.delay, delay);
        self.stop(earlier.map(|delay| delay.timer));
    }

    pub(super) fn is_delay(&self, job: Ticket) -> bool {
        self.delay.as_ref().is_some_and(|delay| delay.timer == job)
    }

    pub(super) fn end_delay_before(&mut self, event: Event<'_>) {
        if self.delay.as_ref().is_some_and(|delay| !delay.lets_pass(event)) {
            self.end_delay();
        }
    }

    /// Sends what is held back.
    pub(super) fn end_delay(&mut self) {
        if let Some(Delay { timer, is_replayed }) = self.delay.take() {
            self.stop(Some(timer));
            self.present(Event::DelayEnded { is_replayed }).ok();
        }
    }
}
