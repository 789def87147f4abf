//! A list as it is held: its count, and its edges from the newest down to a boundary.
//!
//! ```text
//! header   count (6 bytes), held (2), limit (2)
//! edges    as on the wire, newest first
//! ends     where each edge ends (4 bytes each); left out if all edges are bare
//! tags     a one-byte hash of each id2, so that finding an id is a memchr
//! ```
//!
//! No bytes at all are an empty list, which is the commonest entry. The boundary is the last held
//! edge. A list is *complete* when it holds as many edges as it counts.

use std::ops::Range as Span;

use smallvec::SmallVec;
use taograph_model::{Cursor, Id, Range, TimeBounds, limits};
use taograph_proto::wire::{self, BARE_EDGE};

/// Edges in the first fill of a list. Nearly all lists are shorter.
pub const FIRST_PREFIX: u32 = 64;

pub(crate) const HEADER: usize = 10;
/// Set in the header's limit when a longer fill would hold no more.
pub(crate) const CAPPED: u16 = 1 << 15;

/// Encoded edges, each as one `assocs` field.
pub(crate) type Picked<'a> = SmallVec<[&'a [u8]; 2]>;

#[inline]
pub(crate) fn tag_of(id2: Id) -> u8 {
    ((id2.0 as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8
}

/// A view of a held list.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct List<'a> {
    pub count: u64,
    /// The most edges that this entry keeps while it is incomplete.
    pub limit: usize,
    pub capped: bool,
    pub tags: &'a [u8],
    edges: &'a [u8],
    ends: &'a [[u8; 4]],
}

impl<'a> List<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> List<'a> {
        let Some((&[count @ .., h0, h1, l0, l1], rest)) = bytes.split_first_chunk::<HEADER>()
        else {
            return List::default();
        };
        let [c0, c1, c2, c3, c4, c5] = count;
        let held = usize::from(u16::from_le_bytes([h0, h1]));
        let limit = u16::from_le_bytes([l0, l1]);
        let (rest, tags) = rest.split_at(rest.len() - held);
        let bare = rest.len() == held * BARE_EDGE;
        let (edges, ends) = rest.split_at(rest.len() - if bare { 0 } else { held * 4 });
        List {
            count: u64::from_le_bytes([c0, c1, c2, c3, c4, c5, 0, 0]),
            limit: (limit & !CAPPED).into(),
            capped: limit & CAPPED != 0,
            tags,
            edges,
            ends: ends.as_chunks().0,
        }
    }

    #[inline]
    pub fn held(&self) -> usize {
        self.tags.len()
    }

    #[inline]
    pub fn is_complete(&self) -> bool {
        self.count == self.held() as u64
    }

    /// Whether a longer fill would be worth its cost. Deletes can wear a capped list down.
    pub fn can_grow(&self) -> bool {
        !self.is_complete() && (!self.capped || self.held() * 2 < self.limit)
    }

    /// The limit of a fill that holds as much as this entry.
    pub fn refill_limit(&self) -> u32 {
        let wanted = if self.capped { limits::PAGE as usize } else { self.held() };
        rounded_limit(wanted as u64)
    }

    /// Where edge `index` starts; for one past the last, where they all end.
    #[inline]
    pub fn offset(&self, index: usize) -> usize {
        match self.ends.get(index.wrapping_sub(1)) {
            Some(end) => u32::from_le_bytes(*end) as usize,
            None => index * BARE_EDGE,
        }
    }

    #[inline]
    pub fn bytes(&self, span: Span<usize>) -> &'a [u8] {
        &self.edges[self.offset(span.start)..self.offset(span.end)]
    }

    #[inline]
    pub fn edge(&self, index: usize) -> &'a [u8] {
        self.bytes(index..index + 1)
    }

    #[inline]
    pub fn cursor(&self, index: usize) -> Cursor {
        wire::edge_cursor(&self.edges[self.offset(index)..])
    }

    /// How many leading edges pass `test`, which must pass a prefix of the list.
    pub fn count_while(&self, test: impl Fn(Cursor) -> bool) -> usize {
        partition_point(self.held(), |index| test(self.cursor(index)))
    }

    /// The held edges within `times`, and whether no edge beyond those held can be.
    #[inline]
    pub fn within(&self, times: TimeBounds) -> (Span<usize>, bool) {
        let start = match times.high {
            i64::MAX => 0,
            high => self.count_while(|edge| edge.time > high),
        };
        let end = match times.low {
            i64::MIN => self.held(),
            low => self.count_while(|edge| edge.time >= low),
        };
        (start..end, end < self.held() || self.is_complete())
    }

    /// The edges of a page and whether more match, if that follows from what is held. If not, how
    /// many edges the entry would need at the least.
    #[inline]
    pub fn select(&self, range: &Range) -> Result<(Span<usize>, bool), u64> {
        let (Span { mut start, mut end }, mut closed) = self.within(range.times);
        let offset = usize::try_from(range.offset).unwrap_or(usize::MAX);
        let limit = range.limit as usize;
        if range.oldest_first {
            if let Some(after) = range.after {
                end = end.min(self.count_while(|edge| edge > after));
                closed |= end < self.held();
            }
            if !closed {
                return Err(self.count);
            }
            let last = end.saturating_sub(offset);
            let first = last.saturating_sub(limit).max(start).min(last);
            return Ok((first..last, first > start));
        }
        if let Some(after) = range.after {
            start = start.max(self.count_while(|edge| edge >= after));
        }
        let first = start.saturating_add(offset);
        let last = first.saturating_add(limit);
        if closed {
            Ok((first.min(end)..last.min(end), last < end))
        } else if last < end || (last == end && range.times.low == i64::MIN) {
            Ok((first..last, true))
        } else {
            Err(self.count.min((last as u64).saturating_add(1)))
        }
    }

    /// The edges to `id2s` within `times`, in list order, if that follows from what is held.
    #[inline]
    pub fn pick(&self, id2s: &[Id], times: TimeBounds) -> Option<Picked<'a>> {
        let mut found: SmallVec<[usize; 4]> = id2s.iter().filter_map(|&id| self.find(id)).collect();
        let (span, closed) = self.within(times);
        if found.len() < id2s.len() && !closed {
            return None;
        }
        found.sort_unstable();
        Some(found.into_iter().filter(|at| span.contains(at)).map(|at| self.edge(at)).collect())
    }

    #[inline]
    pub fn find(&self, id2: Id) -> Option<usize> {
        memchr::memchr_iter(tag_of(id2), self.tags).find(|&index| self.cursor(index).id2 == id2)
    }
}

/// The limit of a fill that holds `edges`. There are few, so that more callers share each fill.
pub(crate) fn rounded_limit(edges: u64) -> u32 {
    (edges.min(limits::PAGE.into()) as u32).next_power_of_two().clamp(FIRST_PREFIX, limits::PAGE)
}

/// The first index below `len` that fails `test`, which must pass a prefix of them.
pub(crate) fn partition_point(len: usize, test: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if test(middle) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}
