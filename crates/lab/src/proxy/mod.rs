//! A TCP proxy that plays a bad network.

mod commits;
mod relay;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::Dialect;
use commits::Commit;

/// One link, with all its connections. Dropping it closes them.
pub struct Proxy {
    address: SocketAddr,
    link: Arc<Link>,
    _acceptor: AbortOnDropHandle<()>,
}

struct Link {
    target: String,
    /// Set when the target is a database, whose commits can then be trapped.
    dialect: Option<Dialect>,
    conditions: watch::Sender<Conditions>,
    trap: Mutex<Option<(AtCommit, oneshot::Sender<()>)>>,
}

#[derive(Clone, Copy, Default)]
struct Conditions {
    mode: Mode,
    /// Counted, so that a connection notices a fault that was healed before it looked.
    cuts: u64,
    black_holes: u64,
    delay: Duration,
    jitter: Duration,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Open,
    Stalled,
    Cut,
    BlackHole,
}

#[derive(Clone, Copy, PartialEq)]
enum AtCommit {
    DropReply,
    Stall,
    StallIfOpen,
}

/// A fault that waits for the next commit. Dropping it disarms it.
#[must_use = "dropping a trap disarms it"]
pub struct Trap(oneshot::Receiver<()>);

impl Trap {
    /// Waits until a commit has walked into the trap.
    pub async fn sprung(self) -> Result<()> {
        self.0.await.context("the trap was replaced, or its proxy dropped")
    }
}

impl Proxy {
    /// Forwards a free loopback port to `target`, a `host:port`.
    pub async fn start(target: &str) -> io::Result<Proxy> {
        Proxy::listen(target.into(), None).await
    }

    /// Forwards to the server of a database URL, and returns the URL that goes through the proxy.
    /// That URL turns TLS off, so that commits can be seen.
    pub async fn to_database(url: &str) -> Result<(Proxy, String)> {
        let mut url = Url::parse(url)?;
        let dialect = Dialect::of(&url)?;
        let (usual_port, tls_off) = match dialect {
            Dialect::Postgres => (5432, "disable"),
            Dialect::MySql => (3306, "disabled"),
            Dialect::Sqlite => bail!("SQLite has no link to put a proxy on"),
        };
        let host = url.host_str().context("the database URL names no host")?;
        let target = format!("{host}:{}", url.port().unwrap_or(usual_port));
        let proxy = Proxy::listen(target, Some(dialect)).await?;
        url.set_host(Some("127.0.0.1"))?;
        url.set_port(Some(proxy.address.port())).expect("a URL with a host takes a port");
        url.query_pairs_mut().append_pair("ssl-mode", tls_off);
        Ok((proxy, url.into()))
    }

    async fn listen(target: String, dialect: Option<Dialect>) -> io::Result<Proxy> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let link = Arc::new(Link {
            target,
            dialect,
            conditions: Default::default(),
            trap: Mutex::default(),
        });
        let acceptor = tokio::spawn(accept(listener, link.clone()));
        Ok(Proxy { address, link, _acceptor: AbortOnDropHandle::new(acceptor) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Delays each direction by `delay` plus up to `jitter`. Bytes keep their order.
    pub fn delay(&self, delay: Duration, jitter: Duration) {
        self.link.conditions.send_modify(|now| (now.delay, now.jitter) = (delay, jitter));
    }

    /// Holds all bytes until healed, and loses none.
    pub fn stall(&self) {
        self.link.enter(Mode::Stalled);
    }

    /// Closes every connection, and each new one until healed.
    pub fn cut(&self) {
        self.link.enter(Mode::Cut);
    }

    /// Swallows all bytes and tells neither end, as a firewall that has lost its state does. Healing
    /// lets new connections through; the swallowed ones stay silent until one end gives up.
    pub fn black_hole(&self) {
        self.link.enter(Mode::BlackHole);
    }

    /// Ends any delay, stall, cut or black hole.
    pub fn heal(&self) {
        self.delay(Duration::ZERO, Duration::ZERO);
        self.link.enter(Mode::Open);
    }

    /// Lets the next commit reach the database, then closes its connection in place of the reply.
    pub fn drop_next_commit_reply(&self) -> Trap {
        self.arm(AtCommit::DropReply)
    }

    /// Stalls the link just before the next commit reaches the database.
    pub fn stall_at_next_commit(&self) -> Trap {
        self.arm(AtCommit::Stall)
    }

    /// Like [`Proxy::stall_at_next_commit`], for a transaction that is already open on the server,
    /// which therefore keeps its locks.
    pub fn stall_in_next_transaction(&self) -> Trap {
        self.arm(AtCommit::StallIfOpen)
    }

    fn arm(&self, action: AtCommit) -> Trap {
        let (sender, receiver) = oneshot::channel();
        *self.link.trap.lock() = Some((action, sender));
        Trap(receiver)
    }
}

impl Link {
    fn enter(&self, mode: Mode) {
        self.conditions.send_modify(|now| {
            now.mode = mode;
            now.cuts += u64::from(mode == Mode::Cut);
            now.black_holes += u64::from(mode == Mode::BlackHole);
        });
    }

    /// Called for each commit. Returns what an armed trap does to it.
    fn spring_trap(&self, commit: Commit) -> Option<AtCommit> {
        let (action, sprung) = self.trap.lock().take_if(|(action, sprung)| {
            !sprung.is_closed()
                && (*action != AtCommit::StallIfOpen || commit == Commit::OfOpenTransaction)
        })?;
        if action != AtCommit::DropReply {
            self.enter(Mode::Stalled);
        }
        _ = sprung.send(());
        Some(action)
    }
}

async fn accept(listener: TcpListener, link: Arc<Link>) {
    let mut connections = JoinSet::new();
    loop {
        if let Ok((client, _)) = listener.accept().await {
            connections.spawn(relay::serve(client, link.clone()));
        }
        while connections.try_join_next().is_some() {}
    }
}
