//! One connection through a proxy.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::commits::CommitSpotter;
use super::{AtCommit, Conditions, Link, Mode};

const CHUNK_BYTES: usize = 16 << 10;
const CHUNKS_IN_FLIGHT: usize = 1024;
/// A dropped reply is taken to be whole after this much silence. MySQL answers each statement of a
/// packet apart, and closing at the first answer could abort the commit that follows.
const END_OF_REPLY: Duration = Duration::from_millis(200);

pub(super) async fn serve(mut client: TcpStream, link: Arc<Link>) -> io::Result<()> {
    let first = *link.conditions.borrow();
    let is_cut = |now: &Conditions| now.mode == Mode::Cut || now.cuts > first.cuts;
    let is_swallowed =
        |now: &Conditions| first.mode == Mode::BlackHole || now.black_holes > first.black_holes;
    if is_cut(&first) {
        return Ok(());
    }
    let mut server = TcpStream::connect(&link.target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let connection = async {
        tokio::select! {
            biased;
            () = link.until(is_swallowed) => {}
            outcome = forward(&mut client, &mut server, &link) => return outcome,
        }
        tokio::select! {
            () = discard(&mut client) => {}
            () = discard(&mut server) => {}
        }
        // That one end gave up is news, which a black hole swallows too.
        link.until(|now| now.mode == Mode::Open).await;
        Ok(())
    };
    tokio::select! {
        biased;
        () = link.until(is_cut) => Ok(()),
        outcome = connection => outcome,
    }
}

async fn discard(stream: &mut TcpStream) {
    _ = tokio::io::copy(stream, &mut tokio::io::sink()).await;
}

/// Carries both directions until either ends.
async fn forward(client: &mut TcpStream, server: &mut TcpStream, link: &Link) -> io::Result<()> {
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    let drop_reply = AtomicBool::new(false);
    let mut spotter = link.dialect.map(CommitSpotter::new);
    let pass_request = |bytes: &[u8]| {
        let commit = spotter.as_mut().and_then(|spotter| spotter.spot(bytes));
        if commit.and_then(|commit| link.spring_trap(commit)) == Some(AtCommit::DropReply) {
            drop_reply.store(true, Ordering::Relaxed);
        }
        true
    };
    let pass_reply = |_: &[u8]| !drop_reply.load(Ordering::Relaxed);
    tokio::select! {
        outcome = carry(from_client, to_server, link, pass_request) => outcome,
        outcome = carry(from_server, to_client, link, pass_reply) => outcome,
    }
}

/// Carries one direction until it ends, or until `pass` refuses a chunk.
async fn carry(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    link: &Link,
    mut pass: impl FnMut(&[u8]) -> bool,
) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let read = async move {
        let mut buffer = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            if !pass(&buffer[..length]) {
                while let Ok(Ok(1..)) = timeout(END_OF_REPLY, from.read(&mut buffer)).await {}
                break;
            }
            let Conditions { delay, jitter, .. } = *link.conditions.borrow();
            let due = Instant::now() + delay + jitter.mul_f64(rand::random());
            _ = sender.send((due, buffer[..length].to_vec())).await;
        }
        Ok(())
    };
    let write = async {
        loop {
            let chunk = in_flight.recv().await;
            // The timer rounds up to a millisecond, which an undelayed link should not pay.
            if let Some((due, _)) = chunk.as_ref().filter(|(due, _)| *due > Instant::now()) {
                sleep_until(*due).await;
            }
            link.until(|now| now.mode == Mode::Open).await;
            let Some((_, bytes)) = chunk else { return Ok(()) };
            to.write_all(&bytes).await?;
        }
    };
    tokio::try_join!(read, write).map(drop)
}

impl Link {
    async fn until(&self, holds: impl FnMut(&Conditions) -> bool) {
        _ = self.conditions.subscribe().wait_for(holds).await;
    }
}
