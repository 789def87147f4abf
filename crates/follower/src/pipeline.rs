//! `Pipeline`: many calls to a frame, answered out of order.
//!
//! The response stream reads the requests itself, and writes each hit straight from the cache into
//! the next frame. Only a call that must wait gets a task. A client that stops reading therefore
//! stops the intake of its own calls, and nothing piles up.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use futures::{Stream, StreamExt};
use prost::Message;
use taograph_model::{Error, Result, Schema, Token, limits};
use taograph_proto::status::to_status;
use taograph_proto::v1::{self, call::Call};
use taograph_proto::wire::{self, delimited_len, varint_len};
use taograph_proto::{Encoded, Raw, Undecoded, duration_from_proto};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tonic::{Status, Streaming};

use crate::calls::Context;
use crate::intake::{Intake, Scratch, malformed};
use crate::node::Node;
use crate::reads::{Arrival, Terms};
use crate::replies::{self, ERROR, ReadBody};
use crate::requests::Ask;

/// A frame is sent once it holds this much, which leaves room for one more reply of any size.
const FRAME_BYTES: usize = 64 << 10;
/// Calls of one stream that may be waiting, or answered and not yet sent.
const WAITING_CALLS: usize = 32_768;
/// Bytes of the answers to reads that one stream may have ready and not yet sent.
const UNSENT_BYTES: usize = 16 << 20;

/// The reply to a call that had to wait.
struct Finished {
    tag: u64,
    field: u8,
    body: Vec<u8>,
    token: Token,
    _room: Option<OwnedSemaphorePermit>,
}

/// The response frame in the making.
struct Frame {
    bytes: Vec<u8>,
    token: Token,
}

impl Frame {
    /// Starts a reply whose answer is `len` bytes in `field`.
    #[inline]
    fn open_reply(&mut self, tag: u64, field: u8, len: usize) {
        wire::open(&mut self.bytes, 1, 1 + varint_len(tag) + delimited_len(len));
        wire::put_int(&mut self.bytes, 1, tag);
        wire::open(&mut self.bytes, field, len);
    }

    fn put_reply(&mut self, tag: u64, field: u8, body: &[u8]) {
        self.open_reply(tag, field, body.len());
        self.bytes.extend_from_slice(body);
    }

    /// Writes the reply to `ask` if it is a hit. Any fault is left for the full path to report.
    #[inline]
    fn try_hit(
        &mut self,
        node: &Arc<Node>,
        schema: &Schema,
        tag: u64,
        ask: Ask<'_>,
        token: &Token,
        arrival: Arrival,
    ) -> Option<()> {
        let (own_token, max_staleness) = ask.terms();
        let mut merged = None;
        if !own_token.is_empty() {
            merged.insert(token.clone()).merge_text(own_token).ok()?;
        }
        let max_staleness = duration_from_proto(max_staleness, "max_staleness").ok()?;
        let terms = Terms { token: merged.as_ref().unwrap_or(token), max_staleness, arrival };

        let mut written = None;
        let (shard, position) =
            node.read_now(&ask.query(schema).ok()?, &terms, |found, staleness| {
                written = ReadBody::new(found, schema, limits::RESPONSE_BYTES).ok().map(|body| {
                    self.open_reply(tag, ask.field(), body.len + replies::staleness_len(staleness));
                    body.write(&mut self.bytes);
                    replies::put_staleness(&mut self.bytes, staleness);
                });
            })?;
        self.token.cover(shard, position);
        merged.inspect(|merged| self.token.merge(merged));
        written
    }

    fn is_full(&self) -> bool {
        self.bytes.len() >= FRAME_BYTES
    }
}

pub(crate) struct Pipeline {
    node: Arc<Node>,
    /// Once there will be no more requests: the status to end with, if it is an error.
    requests: Result<Streaming<Undecoded>, Option<Status>>,
    leaving: Pin<Box<WaitForCancellationFutureOwned>>,
    intake: Option<Intake>,
    scratch: Box<Scratch>,
    waiting: JoinSet<Finished>,
    unsent: Arc<Semaphore>,
    frame: Frame,
}

impl Pipeline {
    pub fn new(
        node: Arc<Node>,
        requests: Streaming<Undecoded>,
        leaving: &CancellationToken,
    ) -> Pipeline {
        Pipeline {
            frame: Frame { bytes: Vec::new(), token: node.new_token() },
            node,
            requests: Ok(requests),
            // A child, so that streams do not share one lock each time that they poll it.
            leaving: Box::pin(leaving.child_token().cancelled_owned()),
            intake: None,
            scratch: Box::default(),
            waiting: JoinSet::new(),
            unsent: Arc::new(Semaphore::new(UNSENT_BYTES)),
        }
    }

    fn take_finished(&mut self, cx: &mut task::Context<'_>) {
        while !self.frame.is_full()
            && let Poll::Ready(Some(Ok(finished))) = self.waiting.poll_join_next(cx)
        {
            self.frame.put_reply(finished.tag, finished.field, &finished.body);
            self.frame.token.merge(&finished.token);
        }
    }

    /// The next request frame, if one has come.
    fn poll_intake(&mut self, cx: &mut task::Context<'_>) -> Option<Intake> {
        let requests = self.requests.as_mut().ok()?;
        let next = match self.leaving.as_mut().poll(cx) {
            Poll::Ready(()) => {
                Some(Err(to_status(Error::unavailable("this follower is stopping"))))
            }
            Poll::Pending => match requests.poll_next_unpin(cx) {
                Poll::Ready(next) => next,
                Poll::Pending => return None,
            },
        };
        let end = match next.map(|frame| Intake::new(&self.node, frame?.0).map_err(to_status)) {
            Some(Ok(intake)) => return Some(intake),
            Some(Err(status)) => Some(status),
            None => None,
        };
        self.requests = Err(end);
        None
    }

    /// Answers or starts the calls of `intake`, until the frame is full.
    fn take_calls(&mut self, intake: &mut Intake) -> Result<()> {
        let Pipeline { node, scratch, waiting, unsent, frame, .. } = self;
        let (schema, mut hits) = (node.schema.load(), 0);
        if let Ok((token, _)) = &intake.terms {
            frame.token.merge(token);
        }
        frame.bytes.reserve((intake.calls_left * 512).min(2 * FRAME_BYTES));
        let taken = intake.take_while(|intake, call| {
            if let (Ok((token, _)), Some((tag, ask))) = (&intake.terms, scratch.read_in(call))
                && frame.try_hit(node, &schema, tag, ask, token, intake.arrival).is_some()
            {
                hits += 1;
                return Ok(!frame.is_full());
            }
            let v1::Call { tag, call } = Message::decode(call).map_err(|_| malformed())?;
            let started = intake.terms.clone().and_then(|(token, deadline)| {
                let call = call.ok_or_else(|| Error::invalid("the call is empty"))?;
                if waiting.len() >= WAITING_CALLS {
                    return Err(Error::overloaded(format!(
                        "{WAITING_CALLS} calls are waiting on this stream"
                    )));
                }
                let context = Context { token, arrival: intake.arrival, deadline };
                Ok(waiting.spawn(finish(node.clone(), unsent.clone(), tag, call, context)))
            });
            if let Err(error) = started {
                frame.put_reply(tag, ERROR, &replies::error_body(error));
            }
            Ok(!frame.is_full())
        });
        node.replica.count(hits, 0);
        taken
    }
}

async fn finish(
    node: Arc<Node>,
    unsent: Arc<Semaphore>,
    tag: u64,
    call: Call,
    mut context: Context,
) -> Finished {
    let (field, mut room) = (replies::field_of(&call), None);
    let result = if Ask::in_call(&call).is_some() || matches!(call, Call::Read(_)) {
        // An answer that finds no room is not kept waiting: it is made again when there is some.
        loop {
            let result = node.serve_reading(&call, &mut context).await;
            let bytes = result.as_ref().map_or(0, Vec::len) as u32;
            room = room.or_else(|| unsent.clone().try_acquire_many_owned(bytes).ok());
            if room.is_some() {
                break result;
            }
            drop(result);
            room = unsent.clone().acquire_many_owned(bytes).await.ok();
        }
    } else {
        node.serve(call, &mut context).await
    };
    let (field, body) =
        result.map_or_else(|error| (ERROR, replies::error_body(error)), |body| (field, body));
    Finished { tag, field, body, token: context.token, _room: room }
}

impl Stream for Pipeline {
    type Item = Result<Encoded, Status>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let was_empty = this.frame.bytes.is_empty();
        this.take_finished(cx);
        let finished_bytes = this.frame.bytes.len();
        while !this.frame.is_full()
            && let Some(mut intake) = this.intake.take().or_else(|| this.poll_intake(cx))
        {
            match this.take_calls(&mut intake) {
                Ok(()) => this.intake = Some(intake).filter(|intake| intake.calls_left > 0),
                Err(error) => this.requests = Err(Some(to_status(error))),
            }
        }
        let has_hits = this.frame.bytes.len() > finished_bytes;
        // Again, so that the tasks just started will wake this stream.
        this.take_finished(cx);

        if this.frame.bytes.is_empty() {
            return match &mut this.requests {
                Err(end) if this.waiting.is_empty() => Poll::Ready(end.take().map(Err)),
                _ => Poll::Pending,
            };
        }
        // The first task of a batch to finish woke us. Yielding once lets the rest share its frame.
        if was_empty && !has_hits && !this.waiting.is_empty() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let next = Frame { bytes: Vec::new(), token: this.node.new_token() };
        let Frame { mut bytes, token } = std::mem::replace(&mut this.frame, next);
        replies::put_token(&mut bytes, &token);
        Poll::Ready(Some(Ok(Raw(bytes))))
    }
}
