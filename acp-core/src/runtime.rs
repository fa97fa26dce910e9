use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

/// A future on the heap.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// All that this crate needs from an executor and an operating system.
///
/// The transports use `TokioRuntime`, from the feature `tokio`. Implement this to run elsewhere.
pub trait Runtime: Send + Sync + 'static {
    /// Monotonic time since any fixed moment.
    fn now(&self) -> Duration;

    /// The time of day.
    fn wall_time(&self) -> SystemTime;

    /// Bits that nobody can predict, from which ids are made.
    fn random(&self) -> u128;

    /// Completes after `duration`.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// Runs `task` to its end, apart from the caller.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Runs `job` where it may block for as long as it likes.
    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>);

    /// Where `path` leads on this machine: symbolic links are followed as far as it exists, and the
    /// rest is kept. `None` if that cannot be told, as for a link to nothing.
    ///
    /// This is how two names of one file or folder are recognised, and how a remote session is kept
    /// within its roots. The default is right only where there are no links.
    fn real_path(&self, path: &Path) -> BoxFuture<'static, Option<PathBuf>> {
        Box::pin(std::future::ready(Some(path.into())))
    }

    /// A number that all hard links of the file at `path` share, or `None` if there is no such file.
    ///
    /// Changes to files of one number take turns, so it does no harm if two files happen to have the
    /// same. The default is right only where there are no hard links.
    fn file_number(&self, _path: &Path) -> BoxFuture<'static, Option<u64>> {
        Box::pin(std::future::ready(None))
    }

    /// Lets other tasks run, and ideally lets the executor look for I/O.
    fn yield_now(&self) -> BoxFuture<'static, ()> {
        let mut yielded = false;
        Box::pin(poll_fn(move |cx| {
            if std::mem::replace(&mut yielded, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        }))
    }
}

/// The [`Runtime`] for tokio.
#[cfg(feature = "tokio")]
#[derive(Clone, Debug)]
pub struct TokioRuntime {
    handle: tokio::runtime::Handle,
    start: tokio::time::Instant,
}

#[cfg(feature = "tokio")]
impl TokioRuntime {
    /// The runtime that the caller is on, which must have its timer enabled.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn current() -> Self {
        Self { handle: tokio::runtime::Handle::current(), start: tokio::time::Instant::now() }
    }
}

#[cfg(feature = "tokio")]
impl Runtime for TokioRuntime {
    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn wall_time(&self) -> SystemTime {
        SystemTime::now()
    }

    fn random(&self) -> u128 {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
        u128::from_ne_bytes(bytes)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let _entered = self.handle.enter();
        Box::pin(tokio::time::sleep(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.handle.spawn(task);
    }

    /// On a thread of its own: tokio's pool is shared, and the process cannot exit while it is busy.
    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let handle = self.handle.clone();
        let spawned = std::thread::Builder::new().spawn(move || {
            let _entered = handle.enter();
            job();
        });
        if let Err(error) = spawned {
            tracing::error!(%error, "cannot start a thread");
        }
    }

    fn real_path(&self, path: &Path) -> BoxFuture<'static, Option<PathBuf>> {
        let path = path.to_owned();
        let job = self.handle.spawn_blocking(move || follow_links(&path));
        Box::pin(async { job.await.ok()? })
    }

    fn file_number(&self, path: &Path) -> BoxFuture<'static, Option<u64>> {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

        let path = path.to_owned();
        let job = self.handle.spawn_blocking(move || file_id::get_file_id(path).ok());
        Box::pin(async {
            Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(job.await.ok()??))
        })
    }

    fn yield_now(&self) -> BoxFuture<'static, ()> {
        Box::pin(tokio::task::yield_now())
    }
}

#[cfg(feature = "tokio")]
fn follow_links(path: &Path) -> Option<PathBuf> {
    /// No system takes a longer path, and the search below is quadratic in the length.
    const LONGEST_PATH: usize = 32 << 10;

    // Another system's path would be taken as relative here.
    if !path.is_absolute() || path.as_os_str().len() > LONGEST_PATH {
        return None;
    }
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let mut real = existing.canonicalize().ok()?;
    real.extend(path.strip_prefix(existing).ok()?);
    Some(real)
}
