//! The options of our TCP sockets.

use std::io;

use tokio::net::TcpStream;

pub(crate) fn configure(stream: &TcpStream) -> io::Result<()> {
    // Linux would take megabytes, and say that there is room again only when a third of them has
    // gone. With this limit, a slow reader's progress shows in our writes. It is only an aid, so a
    // kernel that lacks the option is no reason to fail.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    socket2::SockRef::from(stream).set_tcp_notsent_lowat(128 << 10).ok();
    stream.set_nodelay(true)
}

/// Has the socket fail once its peer's machine has not answered for `time`, for a protocol that has no
/// pings of its own. Elsewhere than on Linux that takes as long as the system likes.
#[cfg(any(feature = "extend", feature = "server"))]
pub(crate) fn fail_when_silent(stream: &TcpStream, time: std::time::Duration) {
    let socket = socket2::SockRef::from(stream);
    let pause = (time / 3).max(std::time::Duration::from_secs(1));
    let probes = socket2::TcpKeepalive::new().with_time(pause);
    #[cfg(any(target_os = "linux", target_os = "android"))]
    let probes = {
        socket.set_tcp_user_timeout(Some(time)).ok();
        probes.with_interval(pause)
    };
    socket.set_tcp_keepalive(&probes).ok();
}
