//! What one entry says to a query: the answer, or the fetch that would get closer to it.

use std::ops::Range as Span;

use taograph_model::{Cursor, Fetch, Query, limits};

use crate::ListBuilder;
use crate::entry::HeldObject;
use crate::list::{FIRST_PREFIX, List, Picked, partition_point, rounded_limit};

/// To answer for a few ids, a list up to this long is filled whole rather than edge by edge.
const SHORT_LIST: u64 = 512;

/// The answer to a query, borrowed from where it is held.
#[derive(Debug)]
pub enum Found<'a> {
    Object(Option<HeldObject<'a>>),
    Count(u64),
    Page(Page<'a>),
    /// Encoded `assocs` fields, in list order.
    Edges(Picked<'a>),
}

/// A page of a list.
#[derive(Debug)]
pub struct Page<'a> {
    list: List<'a>,
    span: Span<usize>,
    oldest_first: bool,
    more: bool,
}

impl Page<'_> {
    /// The bytes that [`Page::write`] writes.
    #[inline]
    pub fn size(&self) -> usize {
        self.list.offset(self.span.end) - self.list.offset(self.span.start)
    }

    /// Ends the page early so that it takes at most `room` bytes, but keeps its first edge.
    #[inline]
    pub fn fit(&mut self, room: usize) {
        if self.size() <= room {
            return;
        }
        let Span { start, end } = self.span;
        let leading = |n: usize| if self.oldest_first { end - n..end } else { start..start + n };
        let fitting =
            partition_point(end - start, |n| self.list.bytes(leading(n + 1)).len() <= room);
        self.span = leading(fitting.max(1));
        self.more |= self.span != (start..end);
    }

    /// Writes the edges as `assocs` fields.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        if self.oldest_first {
            self.span.clone().rev().for_each(|index| out.extend_from_slice(self.list.edge(index)));
        } else {
            out.extend_from_slice(self.list.bytes(self.span.clone()));
        }
    }

    /// The last edge of the page, if more match after it.
    #[inline]
    pub fn resume_after(&self) -> Option<Cursor> {
        let last = if self.oldest_first { self.span.start } else { self.span.end.wrapping_sub(1) };
        (self.more && !self.span.is_empty()).then(|| self.list.cursor(last))
    }

    pub(crate) fn to_fill(&self) -> Box<[u8]> {
        let mut page = ListBuilder::default();
        page.extend(&self.list, self.span.clone());
        page.into_page(self.more)
    }
}

/// The fetch to start with when nothing is held.
#[inline]
pub(crate) fn first_fetch(query: &Query) -> Fetch {
    match query {
        Query::Object(id) => Fetch::Object(*id),
        Query::Count(list) | Query::Range(list, _) | Query::Edges(list, ..) => {
            Fetch::Prefix(*list, FIRST_PREFIX)
        }
    }
}

/// Answers `query` from `held`, the entry of its object or its list.
#[inline]
pub(crate) fn answer<'a>(query: &Query, held: &'a [u8]) -> Result<Found<'a>, Fetch> {
    match query {
        Query::Object(_) => Ok(Found::Object(HeldObject::new(held))),
        Query::Count(_) => Ok(Found::Count(List::new(held).count)),
        Query::Range(key, range) => {
            let list = List::new(held);
            match list.select(range) {
                Ok((span, more)) => {
                    Ok(Found::Page(Page { list, span, oldest_first: range.oldest_first, more }))
                }
                // A page needs the edge after it only to know that there is one.
                Err(needed) if list.can_grow() && needed <= u64::from(limits::PAGE) + 1 => {
                    Err(Fetch::Prefix(*key, rounded_limit(needed.max(4 * list.held() as u64))))
                }
                Err(_) => Err(Fetch::Page(*key, *range)),
            }
        }
        Query::Edges(key, id2s, times) => {
            let list = List::new(held);
            list.pick(id2s, *times).map(Found::Edges).ok_or_else(|| {
                let worth_holding = SHORT_LIST.max(8 * id2s.len() as u64).min(limits::PAGE.into());
                if list.can_grow() && list.count <= worth_holding {
                    Fetch::Prefix(*key, rounded_limit(list.count))
                } else {
                    Fetch::Edges(*key, id2s.clone())
                }
            })
        }
    }
}

/// Answers `query` from `bytes`, the fill of a `fetch` that was made for it, or names the next
/// fetch. Each asks for more than the last, so a query ends after a few.
pub fn answer_from<'a>(query: &Query, fetch: &Fetch, bytes: &'a [u8]) -> Result<Found<'a>, Fetch> {
    match fetch {
        Fetch::Page(_, range) => {
            let list = List::new(bytes);
            let (span, more) = (0..list.held(), !list.is_complete());
            Ok(Found::Page(Page { list, span, oldest_first: range.oldest_first, more }))
        }
        _ => answer(query, bytes),
    }
}
