/// The exit status after Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

/// SIGTERM or SIGHUP. An agent has a session of its own, so these do not reach it.
pub(crate) async fn termination() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        if let (Ok(mut terminate), Ok(mut hang_up)) =
            (signal(SignalKind::terminate()), signal(SignalKind::hangup()))
        {
            tokio::select! { _ = terminate.recv() => return, _ = hang_up.recv() => return }
        }
    }
    std::future::pending().await
}
