//! Turns a signal into a request to stop, and sees to it that the process still ends.
//!
//! A handler cannot be removed again, and the runtime may be stuck or gone when the signal comes. So a
//! thread of its own waits for the signal, for as long as the process lives.

use std::ffi::c_int;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use tokio::sync::oneshot;

use crate::reprieve::Reprieve;

/// The time that a program has for its own last steps, once our transports are gone.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);

/// Completes at the first signal to stop. `before_death` runs if that signal then has to end the process.
pub(super) async fn stop_requested(before_death: impl FnOnce() + Send + 'static) {
    // This runs behind the tasks that the program has already spawned, which may set up handlers.
    tokio::spawn(async {}).await.ok();
    match listen(before_death) {
        Ok(requested) => return drop(requested.await),
        Err(error) => tracing::warn!(%error, "cannot listen for signals"),
    }
    std::future::pending().await
}

fn listen(before_death: impl FnOnce() + Send + 'static) -> io::Result<oneshot::Receiver<()>> {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let earlier = [SIGTERM, SIGINT, SIGHUP].map(|signal| (signal, Action::of(signal, &status)));
    let (request, requested) = oneshot::channel();
    let mut signals = Signals::new::<_, c_int>([])?;
    let handle = signals.handle();

    // The thread comes first, because a handler without it would swallow the signal.
    thread::Builder::new().name("signals".into()).spawn(move || {
        let mut request = Some(request);
        for signal in &mut signals {
            if let Some(request) = request.take() {
                request.send(()).ok();
            }
            if !earlier.contains(&(signal, Action::Handle)) {
                return die_of(signal, before_death);
            }
        }
    })?;
    for (signal, action) in earlier {
        // SIGTERM has one meaning, whoever else handles it. A program may give the others its own,
        // such as reloading its settings.
        if action == Action::Die || (signal == SIGTERM && action != Action::Ignore) {
            handle.add_signal(signal)?;
        }
    }
    Ok(requested)
}

/// Further signals do not shorten the wait, because a launcher may pass on one that its whole process
/// group has already got.
fn die_of(signal: c_int, before_death: impl FnOnce()) {
    let start = Instant::now();
    while start.elapsed() < Reprieve::longest() {
        thread::sleep(Duration::from_millis(50));
    }
    thread::sleep(TIME_TO_EXIT);
    before_death();
    emulate_default_handler(signal).ok();
}

/// What the process does at a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Die,
    /// As under `nohup`, or in the background of a shell script.
    Ignore,
    Handle,
    Unknown,
}

impl Action {
    /// Only Linux tells this to safe code, as masks in the process's `status` file.
    fn of(signal: c_int, status: &str) -> Self {
        let is_in = |field| {
            let mask = status.lines().find_map(|line| line.strip_prefix(field))?;
            Some(u128::from_str_radix(mask.trim(), 16).ok()? & (1 << (signal - 1)) != 0)
        };
        match (is_in("SigIgn:"), is_in("SigCgt:")) {
            (Some(true), _) => Self::Ignore,
            (_, Some(true)) => Self::Handle,
            (Some(false), Some(false)) => Self::Die,
            _ => Self::Unknown,
        }
    }
}
