//! One link between a follower and a leader, as either end sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use foldhash::HashMap;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use taograph_model::{Error, Result};
use taograph_proto::peer::{Message, Request, Response};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::spool::{Chunks, Spool};

/// A link that carries nothing for this long is dead.
pub const SILENCE: Duration = Duration::from_secs(2);
const BEAT: Duration = Duration::from_millis(500);
/// Far above the largest record or page.
const MESSAGE_BYTES: usize = 64 << 20;

type Waiting = HashMap<u64, oneshot::Sender<Result<Response>>>;

/// The sending side of a link, shared by all who use it.
pub struct Link {
    spool: Arc<Spool>,
    next_tag: AtomicU64,
    /// `None` once the link is closed.
    waiting: Mutex<Option<Waiting>>,
    closed: CancellationToken,
}

impl Link {
    /// A link, and the frames that it sends.
    pub fn open() -> (Arc<Link>, Chunks) {
        let spool = Arc::new(Spool::default());
        let link = Link {
            spool: spool.clone(),
            next_tag: AtomicU64::new(0),
            waiting: Mutex::new(Some(Waiting::default())),
            closed: CancellationToken::new(),
        };
        (Arc::new(link), Chunks::new(spool))
    }

    /// Sends `message` at once. Whoever sends without a bound of its own awaits [`Link::room`] first.
    pub fn send(&self, message: &Message) {
        self.spool.push(message);
    }

    /// Waits until the other end has taken most of what was sent.
    pub async fn room(&self) {
        self.spool.room().await;
    }

    /// Answers the call with `tag`, once there is room.
    pub async fn reply(&self, tag: u64, response: Result<Response>) {
        self.room().await;
        self.send(&Message::Reply { tag, response });
    }

    /// Asks the other end. If the link breaks first, the request may or may not have been served.
    pub async fn call(&self, request: Request) -> Result<Response> {
        struct Forget<'a>(&'a Link, u64);
        impl Drop for Forget<'_> {
            fn drop(&mut self) {
                self.0.take_waiter(self.1);
            }
        }

        self.room().await;
        let (tag, (sender, reply)) = (self.next_tag.fetch_add(1, Relaxed), oneshot::channel());
        self.waiting.lock().as_mut().map(|waiting| waiting.insert(tag, sender));
        let on_cancel = Forget(self, tag);
        self.send(&Message::Call { tag, request });
        let response = reply.await;
        std::mem::forget(on_cancel);
        response.unwrap_or_else(|_| Err(Error::unavailable("the link between nodes was lost")))
    }

    fn take_waiter(&self, tag: u64) -> Option<oneshot::Sender<Result<Response>>> {
        self.waiting.lock().as_mut()?.remove(&tag)
    }

    /// Resolves when the link has ended.
    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Runs `task` in the background, for no longer than the link lasts.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task));
    }
}

/// The receiving side of a link. Dropping it closes the link.
pub struct Inbox<S> {
    link: Arc<Link>,
    frames: S,
    bytes: BytesMut,
}

impl<S: Stream<Item = Result<Bytes, Status>> + Unpin> Inbox<S> {
    /// Reads `link`'s messages from `frames`, and starts its beat.
    pub fn new(link: Arc<Link>, frames: S) -> Inbox<S> {
        let beating = link.clone();
        link.spawn(async move {
            loop {
                sleep(BEAT).await;
                beating.room().await;
                beating.send(&Message::Beat);
            }
        });
        Inbox { link, frames, bytes: BytesMut::new() }
    }

    /// The next message that is not a beat or a reply, or why there will be none. Cancel safe.
    pub async fn next(&mut self) -> Result<Message, String> {
        loop {
            match self.take_message()? {
                Some(Message::Beat) => {}
                Some(Message::Reply { tag, response }) => {
                    self.link.take_waiter(tag).map(|waiter| waiter.send(response));
                }
                Some(message) => return Ok(message),
                None => match timeout(SILENCE, self.frames.next()).await {
                    Ok(Some(Ok(frame))) => self.bytes.extend_from_slice(&frame),
                    Ok(Some(Err(status))) => return Err(status.message().to_owned()),
                    Ok(None) => return Err("the other end closed it".to_owned()),
                    Err(_) => return Err("the other end fell silent".to_owned()),
                },
            }
        }
    }

    fn take_message(&mut self) -> Result<Option<Message>, String> {
        let Some((length, rest)) = self.bytes.split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > MESSAGE_BYTES {
            return Err(format!("a message of {length} bytes is too long"));
        }
        let Some(encoded) = rest.get(..length) else { return Ok(None) };
        let message =
            postcard::from_bytes(encoded).map_err(|cause| format!("bad message: {cause}"))?;
        self.bytes.advance(4 + length);
        Ok(Some(message))
    }
}

impl<S> Drop for Inbox<S> {
    fn drop(&mut self) {
        self.link.spool.close();
        self.link.waiting.lock().take();
        self.link.closed.cancel();
    }
}
