//! Loopback ports that stay ours while their server is down.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

/// A free loopback port, for a server that sets `SO_REUSEADDR`, as nearly all do.
pub struct Port {
    address: SocketAddr,
    /// Linux lets a server listen on a port that an idle socket has bound, yet gives that port to
    /// nobody who asks for a free one. So a restarted server always finds its port.
    _reservation: Option<TcpSocket>,
}

impl Port {
    pub fn reserve() -> io::Result<Port> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        Ok(Port { address, _reservation: cfg!(target_os = "linux").then_some(socket) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}
