use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

/// The end of what a program has written to its stderr. Clones share it.
///
/// ```
/// use acp_transport_stdio::{Program, StderrTail};
///
/// let tail = StderrTail::default();
/// let writer = tail.clone();
/// let agent = Program::new("some-agent").on_stderr(move |bytes| writer.push(bytes));
/// // Later, after a turn in which it said nothing:
/// println!("{:?}", tail.last_lines());
/// ```
#[derive(Clone)]
pub struct StderrTail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    capacity: usize,
}

impl StderrTail {
    /// One that keeps the last `capacity` bytes. The default keeps 4 KiB.
    pub fn new(capacity: usize) -> Self {
        Self { bytes: Arc::default(), capacity }
    }

    /// Adds what the program has written.
    pub fn push(&self, written: &[u8]) {
        let written = &written[written.len().saturating_sub(self.capacity)..];
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let excess = (bytes.len() + written.len()).saturating_sub(self.capacity);
        bytes.drain(..excess);
        bytes.extend(written);
    }

    /// All that is kept. It may have control characters.
    pub fn text(&self) -> String {
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        String::from_utf8_lossy(bytes.make_contiguous()).into_owned()
    }

    /// The last twenty lines of the [`text`](Self::text), which is enough for a message.
    pub fn last_lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.text().trim().lines().rev().take(20).map(Into::into).collect();
        lines.reverse();
        lines
    }
}

impl Default for StderrTail {
    fn default() -> Self {
        Self::new(4 << 10)
    }
}

/// A program's stderr may have secrets.
impl fmt::Debug for StderrTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StderrTail").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_is_kept_however_it_arrives() {
        let tail = StderrTail::new(6);
        tail.push(b"more than fits\n");
        tail.push(b"a\n");
        assert_eq!(tail.last_lines(), ["its", "a"]);
    }
}
