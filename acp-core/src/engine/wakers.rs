use std::task::{Poll, Waker};

/// The tasks that wait for one condition.
#[derive(Debug, Default)]
pub(crate) struct Wakers(Vec<Waker>);

impl Wakers {
    pub(crate) fn add(&mut self, waker: &Waker) {
        if !self.0.iter().rev().any(|known| known.will_wake(waker)) {
            self.0.push(waker.clone());
        }
    }

    /// Ready with `value` if there is one, and otherwise waits.
    pub(crate) fn poll<T>(&mut self, value: Option<T>, waker: &Waker) -> Poll<T> {
        value.map_or_else(
            || {
                self.add(waker);
                Poll::Pending
            },
            Poll::Ready,
        )
    }

    pub(crate) fn wake(&mut self) {
        self.0.drain(..).for_each(Waker::wake);
    }
}

/// Whoever waits on something that is removed must find that out.
impl Drop for Wakers {
    fn drop(&mut self) {
        self.wake();
    }
}
