/// The exit status after Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

/// SIGTERM or SIGHUP. An agent has a session of its own, so these do not reach it.
pub(crate) async fn termination() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let received = async |kind| {
            // A handler would undo what `nohup` has set up.
            if !is_ignored(kind)
                && let Ok(mut signals) = signal(kind)
            {
                signals.recv().await;
                return;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = received(SignalKind::terminate()) => {}
            () = received(SignalKind::hangup()) => {}
        }
    }
    #[cfg(not(unix))]
    std::future::pending().await
}

/// Only Linux tells this to safe code, as a mask in the process's `status` file.
#[cfg(unix)]
fn is_ignored(kind: tokio::signal::unix::SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & (1 << (kind.as_raw_value() - 1)) != 0)
}
