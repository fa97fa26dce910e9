use std::collections::BTreeMap;
use std::fmt;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, SystemTime};

use acp_core::{BoxFuture, Runtime};

use crate::lock;

/// The id of the future that [`Sim::run`] was given.
const MAIN: u64 = 0;

/// A [`Runtime`] for tests, on one thread.
///
/// Which of the ready tasks runs next follows from the seed, so each seed tries another order and a
/// failure can be repeated. The clock moves only when no task is ready, and then at once. So
/// `sim.sleep(Duration::ZERO)` waits until nothing more happens by itself.
///
/// Code under test must take its sleeps and tasks from here, not from tokio. Blocking jobs run on
/// the one thread, and must not wait for a task.
#[derive(Clone)]
pub struct Sim(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    now: Duration,
    random: u64,
    last_id: u64,
    tasks: BTreeMap<u64, (BoxFuture<'static, ()>, Waker)>,
    ready: Vec<u64>,
    timers: BTreeMap<(Duration, u64), Waker>,
}

impl State {
    /// The `SplitMix64` generator.
    fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn pick(&mut self) -> Option<u64> {
        let index = self.random().checked_rem(self.ready.len() as u64)?;
        Some(self.ready.swap_remove(index as usize))
    }
}

impl Sim {
    /// A runtime at time zero.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State { random: seed, ..State::default() })))
    }

    /// Runs tasks and the clock until `test` is done.
    ///
    /// # Panics
    ///
    /// If `test` waits for something that can no longer happen.
    #[track_caller]
    pub fn run<T>(&self, test: impl Future<Output = T>) -> T {
        let (mut test, waker) = (pin!(test), self.waker(MAIN));
        waker.wake_by_ref();
        loop {
            let next = lock(&self.0).pick();
            match next {
                Some(MAIN) => {
                    if let Poll::Ready(value) = test.as_mut().poll(&mut Context::from_waker(&waker))
                    {
                        return value;
                    }
                }
                Some(id) => self.poll(id),
                None => assert!(
                    self.fire_next_timer(),
                    "deadlock: nothing is ready and no timer is set"
                ),
            }
        }
    }

    /// Polls one ready task once, and returns false if there is none. The clock stands still.
    pub fn step(&self) -> bool {
        let mut state = lock(&self.0);
        let is_main_ready = state.ready.extract_if(.., |id| *id == MAIN).count() > 0;
        let next = state.pick();
        state.ready.extend(is_main_ready.then_some(MAIN));
        drop(state);
        next.map(|id| self.poll(id)).is_some()
    }

    /// Moves the clock on while no task runs, as when a laptop sleeps. Timers then fire late.
    pub fn suspend(&self, duration: Duration) {
        lock(&self.0).now += duration;
    }

    /// How many spawned tasks have not ended.
    pub fn tasks(&self) -> usize {
        lock(&self.0).tasks.len()
    }

    fn poll(&self, id: u64) {
        let Some((mut task, waker)) = lock(&self.0).tasks.remove(&id) else { return };
        if task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            lock(&self.0).tasks.insert(id, (task, waker));
        }
    }

    fn fire_next_timer(&self) -> bool {
        let mut state = lock(&self.0);
        let Some(((deadline, _), waker)) = state.timers.pop_first() else { return false };
        state.now = state.now.max(deadline);
        drop(state);
        waker.wake();
        true
    }

    fn waker(&self, id: u64) -> Waker {
        Arc::new(TaskWaker { state: Arc::downgrade(&self.0), id }).into()
    }
}

impl Runtime for Sim {
    fn now(&self) -> Duration {
        lock(&self.0).now
    }

    fn wall_time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.now()
    }

    fn random(&self) -> u128 {
        let mut state = lock(&self.0);
        u128::from(state.random()) << 64 | u128::from(state.random())
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let mut state = lock(&self.0);
        let key = (state.now.saturating_add(duration), state.next_id());
        state.timers.insert(key, Waker::noop().clone());
        Box::pin(Sleep { sim: self.clone(), key })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        let mut state = lock(&self.0);
        let id = state.next_id();
        state.tasks.insert(id, (task, self.waker(id)));
        state.ready.push(id);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.spawn(Box::pin(async { job() }));
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim").field("now", &self.now()).field("tasks", &self.tasks()).finish()
    }
}

struct TaskWaker {
    state: Weak<Mutex<State>>,
    id: u64,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        if let Some(state) = self.state.upgrade() {
            let ready = &mut lock(&state).ready;
            if !ready.contains(&self.id) {
                ready.push(self.id);
            }
        }
    }
}

/// Done when its timer has been taken out.
struct Sleep {
    sim: Sim,
    key: (Duration, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = lock(&self.sim.0);
        let Some(waker) = state.timers.get_mut(&self.key) else { return Poll::Ready(()) };
        waker.clone_from(cx.waker());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        lock(&self.sim.0).timers.remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(seed: u64) -> Vec<u8> {
        let (sim, order) = (Sim::new(seed), Arc::new(Mutex::new(Vec::new())));
        for (task, order) in (0..8).map(|task| (task, order.clone())) {
            sim.spawn_blocking(Box::new(move || lock(&order).push(task)));
        }
        sim.run(sim.sleep(Duration::from_secs(3600)));
        assert_eq!((sim.now().as_secs(), sim.tasks()), (3600, 0));
        lock(&order).clone()
    }

    #[test]
    fn the_seed_decides_the_order() {
        assert_eq!(order(1), order(1));
        assert_ne!(order(1), order(2));
    }

    #[test]
    #[should_panic = "deadlock"]
    fn a_wait_that_cannot_end_is_reported() {
        Sim::new(1).run(std::future::pending::<()>());
    }
}
