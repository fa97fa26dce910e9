#[cfg(unix)]
use tokio::signal::unix::{self, SignalKind};

/// The exit status after Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    /// Ctrl-C.
    Interrupt,
    /// SIGTERM or SIGHUP.
    Termination,
}

/// The signals that have come since this was made. An agent has a session of its own, so they do not
/// reach it.
pub(crate) struct Signals {
    #[cfg(unix)]
    streams: Vec<(Signal, unix::Signal)>,
}

#[cfg(unix)]
impl Signals {
    pub(crate) fn listen() -> Self {
        let kinds = [
            (Signal::Interrupt, SignalKind::interrupt()),
            (Signal::Termination, SignalKind::terminate()),
            (Signal::Termination, SignalKind::hangup()),
        ];
        // A handler would undo what `nohup` has set up.
        let heeded = kinds
            .into_iter()
            .filter(|(signal, kind)| *signal == Signal::Interrupt || !is_ignored(*kind));
        Self {
            streams: heeded
                .filter_map(|(signal, kind)| Some((signal, unix::signal(kind).ok()?)))
                .collect(),
        }
    }

    pub(crate) async fn next(&mut self) -> Signal {
        std::future::poll_fn(|cx| {
            let mut streams = self.streams.iter_mut();
            let come = streams
                .find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal));
            come.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await
    }
}

#[cfg(not(unix))]
impl Signals {
    pub(crate) fn listen() -> Self {
        Self {}
    }

    pub(crate) async fn next(&mut self) -> Signal {
        match tokio::signal::ctrl_c().await {
            Ok(()) => Signal::Interrupt,
            Err(_) => std::future::pending().await,
        }
    }
}

/// Only Linux tells this to safe code, as a mask in the process's `status` file.
#[cfg(unix)]
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & (1 << (kind.as_raw_value() - 1)) != 0)
}
