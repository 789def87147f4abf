//! A pipelining connection to Redis, built like our own client so that neither holds its server
//! back more than the other: commands are encoded into a shared buffer, which is sent whenever the
//! socket can take it, and callers decode their replies in place.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

const READ_BYTES: usize = 256 << 10;

pub struct Connection {
    queues: Rc<Queues>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Queues {
    unsent: RefCell<Vec<u8>>,
    has_unsent: Notify,
    /// In the order of their commands. `None` once the connection is lost.
    callers: RefCell<Option<VecDeque<oneshot::Sender<Bytes>>>>,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Connection> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (incoming, outgoing) = socket.into_split();
        let queues = Rc::new(Queues { callers: Some(VecDeque::new()).into(), ..Queues::default() });
        let shared = queues.clone();
        let task = tokio::task::spawn_local(async move {
            _ = tokio::try_join!(shared.send(outgoing), shared.receive(incoming));
            shared.callers.take();
        });
        Ok(Connection { queues, _task: AbortOnDropHandle::new(task) })
    }

    /// Queues a command at once. The future gives its whole reply.
    #[inline]
    pub fn call(&self, words: &[&[u8]]) -> impl Future<Output = Result<Bytes>> + use<> {
        let (caller, reply) = oneshot::channel();
        if let Some(callers) = &mut *self.queues.callers.borrow_mut() {
            callers.push_back(caller);
            let mut unsent = self.queues.unsent.borrow_mut();
            if unsent.is_empty() {
                self.queues.has_unsent.notify_one();
            }
            put_header(&mut unsent, b'*', words.len());
            for word in words {
                put_header(&mut unsent, b'$', word.len());
                unsent.extend_from_slice(word);
                unsent.extend_from_slice(b"\r\n");
            }
        }
        async {
            let reply = reply.await.context("the connection to Redis was lost")?;
            ensure!(reply[0] != b'-', "Redis answered {}", reply.trim_ascii().escape_ascii());
            Ok(reply)
        }
    }
}

impl Queues {
    async fn send(&self, mut socket: OwnedWriteHalf) -> Result<()> {
        let mut batch = Vec::new();
        loop {
            self.has_unsent.notified().await;
            batch = self.unsent.replace(batch);
            socket.write_all(&batch).await?;
            batch.clear();
        }
    }

    async fn receive(&self, mut socket: OwnedReadHalf) -> Result<()> {
        let mut buffer = BytesMut::new();
        loop {
            if buffer.capacity() - buffer.len() < READ_BYTES / 4 {
                buffer.reserve(READ_BYTES);
            }
            ensure!(socket.read_buf(&mut buffer).await? > 0, "Redis closed the connection");
            let mut callers = self.callers.borrow_mut();
            while let Some(length) = reply_length(&buffer) {
                let caller = callers.as_mut().and_then(VecDeque::pop_front);
                _ = caller.context("a reply to no command")?.send(buffer.split_to(length).freeze());
            }
        }
    }
}

#[inline]
fn put_header(out: &mut Vec<u8>, kind: u8, length: usize) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}

/// One element of a reply, in RESP2.
enum Element<'a> {
    Array(usize),
    Bulk(Option<&'a [u8]>),
    Integer(u64),
    Line,
}

/// Takes an element off `input`, unless it has not all arrived.
#[inline]
fn next_element<'a>(input: &mut &'a [u8]) -> Option<Element<'a>> {
    let end = input.iter().position(|&byte| byte == b'\r')?;
    let line = &input.split_off(..end + 2)?[..end];
    let number =
        |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + usize::from(digit & 15));
    Some(match line {
        b"$-1" => Element::Bulk(None),
        [b'$', digits @ ..] => {
            let length = number(digits);
            Element::Bulk(Some(&input.split_off(..length + 2)?[..length]))
        }
        [b'*', digits @ ..] => Element::Array(number(digits)),
        [b':', digits @ ..] => Element::Integer(number(digits) as u64),
        _ => Element::Line,
    })
}

fn reply_length(buffer: &[u8]) -> Option<usize> {
    let (mut rest, mut elements) = (buffer, 1);
    while elements > 0 {
        if let Element::Array(more) = next_element(&mut rest)? {
            elements += more;
        }
        elements -= 1;
    }
    Some(buffer.len() - rest.len())
}

#[inline]
pub fn integer(mut reply: &[u8]) -> Result<u64> {
    let Some(Element::Integer(number)) = next_element(&mut reply) else { bail!("not an integer") };
    Ok(number)
}

/// Takes a string, or a nil, off `reply`.
#[inline]
pub fn bulk<'a>(reply: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    let Some(Element::Bulk(bytes)) = next_element(reply) else { bail!("not a string") };
    Ok(bytes)
}

/// Takes the length of an array off `reply`. Its elements follow.
#[inline]
pub fn array(reply: &mut &[u8]) -> Result<usize> {
    let Some(Element::Array(length)) = next_element(reply) else { bail!("not an array") };
    Ok(length)
}
