//! The person at the terminal: what they are asked, and what they are told while they wait.

mod form;
mod permission;

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::form::yes_or_no;
pub(crate) use self::permission::Policy;
use crate::terminal::{self, Console, Keyboard};

const FIRST_REMINDER: Duration = Duration::from_secs(5);
const MOST_BETWEEN_REMINDERS: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) console: Console,
    /// Whoever asks a question holds it until that is answered.
    pub(crate) keyboard: Arc<Mutex<Keyboard>>,
    /// Whether stdin has answers.
    pub(crate) is_present: bool,
}

impl User {
    pub(crate) fn new(console: &Console, policy: Option<Policy>) -> Self {
        let is_present = terminal::is_attended() || policy == Some(Policy::Ask);
        Self { console: console.clone(), keyboard: Arc::default(), is_present }
    }

    /// Says now and then what it is that takes so long.
    pub(crate) async fn waiting_for<T>(
        &self,
        what: impl Display,
        work: impl Future<Output = T>,
    ) -> T {
        let (mut work, start, mut waited) = (pin!(work), Instant::now(), FIRST_REMINDER);
        loop {
            if let Ok(done) = timeout_at(start + waited, &mut work).await {
                return done;
            }
            // Otherwise it is the user who is being waited for.
            if self.keyboard.try_lock().is_ok() {
                self.console.note(&format!(
                    "[waiting] for {what} ({})",
                    humantime::format_duration(waited)
                ));
            }
            waited += (2 * waited).min(MOST_BETWEEN_REMINDERS);
        }
    }
}
