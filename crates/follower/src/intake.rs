//! A request frame of a `Pipeline`, decoded a call at a time.

use prost::Message;
use prost::bytes::{Buf, Bytes};
use taograph_model::{Error, Result, Token};
use taograph_proto::fields::{Field, split_field};
use taograph_proto::{FRAME_CALLS, duration_from_proto, v1};
use tokio::time::Instant;

use crate::calls::deadline;
use crate::node::Node;
use crate::reads::Arrival;
use crate::requests::Ask;

const CALLS: u32 = 1;

pub(crate) fn malformed() -> Error {
    Error::invalid("the frame is not a valid PipelineRequest")
}

pub(crate) struct Intake {
    /// The fields of the frame from the next call on.
    rest: Bytes,
    pub calls_left: usize,
    /// The token and the deadline of every call, or the error that each must get.
    pub terms: Result<(Token, Instant)>,
    pub arrival: Arrival,
}

impl Intake {
    /// Reads all of `frame` but its calls.
    pub fn new(node: &Node, frame: Bytes) -> Result<Intake> {
        let (mut fields, mut calls_left) = (&frame[..], 0);
        let mut shared = v1::PipelineRequest::default();
        while let before @ [_, ..] = fields {
            match split_field(&mut fields).ok_or_else(malformed)? {
                (CALLS, Field::Nested(_)) => calls_left += 1,
                _ => {
                    shared.merge(&before[..before.len() - fields.len()]).map_err(|_| malformed())?
                }
            }
        }
        if calls_left > FRAME_CALLS {
            return Err(Error::limit(format!("a frame has at most {FRAME_CALLS} calls")));
        }
        let (arrival, mut token) = (node.arrival(), node.new_token());
        let timeout =
            token.merge_text(&shared.token).and(duration_from_proto(shared.timeout, "timeout"));
        let terms = timeout.map(|timeout| (token, deadline(arrival.instant, timeout)));
        Ok(Intake { rest: frame, calls_left, terms, arrival })
    }

    /// Hands `take` each next call, still encoded, for as long as it returns true.
    #[inline]
    pub fn take_while(
        &mut self,
        mut take: impl FnMut(&Intake, &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let (mut fields, mut taken, mut wants_more) = (&self.rest[..], 0, true);
        while wants_more && let Some(field) = split_field(&mut fields) {
            if let (CALLS, Field::Nested(call)) = field {
                wants_more = take(self, call)?;
                taken += 1;
            }
        }
        self.rest.advance(self.rest.len() - fields.len());
        self.calls_left -= taken;
        Ok(())
    }
}

/// A request of each kind of read, decoded into again and again so that none allocates.
#[derive(Default)]
pub(crate) struct Scratch {
    get_object: v1::GetObjectRequest,
    get_assocs: v1::GetAssocsRequest,
    count_assocs: v1::CountAssocsRequest,
    list_assocs: v1::ListAssocsRequest,
}

impl Scratch {
    /// The tag and the request of `call`, if it is a single read, written in the usual order.
    #[inline]
    pub fn read_in(&mut self, mut call: &[u8]) -> Option<(u64, Ask<'_>)> {
        #[inline]
        fn reuse<'a, M: Message>(request: &'a mut M, bytes: &[u8]) -> Option<&'a M> {
            request.clear();
            request.merge(bytes).ok()?;
            Some(request)
        }

        let (tag, request) = match split_field(&mut call)? {
            (1, Field::Number(tag)) => (tag as u64, split_field(&mut call)?),
            request => (0, request),
        };
        let ask = match request {
            _ if !call.is_empty() => return None,
            (2, Field::Nested(bytes)) => Ask::GetObject(reuse(&mut self.get_object, bytes)?),
            (3, Field::Nested(bytes)) => Ask::GetAssocs(reuse(&mut self.get_assocs, bytes)?),
            (4, Field::Nested(bytes)) => Ask::CountAssocs(reuse(&mut self.count_assocs, bytes)?),
            (5, Field::Nested(bytes)) => Ask::ListAssocs(reuse(&mut self.list_assocs, bytes)?),
            _ => return None,
        };
        Some((tag, ask))
    }
}
