//! The options of a TCP socket that carries a WebSocket.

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
