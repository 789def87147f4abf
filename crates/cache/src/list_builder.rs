//! Makes held lists: from rows, from parts of other lists, and by applying a change.

use std::ops::Range as Span;

use taograph_model::{Cursor, Edge, Fields, Id, limits};
use taograph_proto::wire::{self, BARE_EDGE};

use crate::list::{CAPPED, List, partition_point, tag_of};

/// The most bytes of edges that one entry holds.
const LIST_BYTES: usize = 1 << 20;

/// Collects edges, newest first, into the bytes of a [`Fill`](taograph_model::Fill).
#[derive(Default)]
pub struct ListBuilder {
    edges: Vec<u8>,
    ends: Vec<[u8; 4]>,
    tags: Vec<u8>,
}

impl ListBuilder {
    /// Adds an edge older than those so far.
    pub fn push(&mut self, cursor: Cursor, fields: &Fields) {
        wire::put_edge(&mut self.edges, cursor, fields);
        self.close_edge(cursor.id2);
    }

    pub(crate) fn push_encoded(&mut self, edge: &[u8]) {
        self.edges.extend_from_slice(edge);
        self.close_edge(wire::edge_cursor(edge).id2);
    }

    fn close_edge(&mut self, id2: Id) {
        self.ends.push((self.edges.len() as u32).to_le_bytes());
        self.tags.push(tag_of(id2));
    }

    pub(crate) fn extend(&mut self, list: &List<'_>, span: Span<usize>) {
        let (from, to) = (list.offset(span.start), self.edges.len());
        let end = |index: usize| ((list.offset(index + 1) - from + to) as u32).to_le_bytes();
        self.ends.extend(span.clone().map(end));
        self.tags.extend_from_slice(&list.tags[span.clone()]);
        self.edges.extend_from_slice(list.bytes(span));
    }

    /// A page or a choice of edges, and whether `more` match beyond it.
    pub fn into_page(self, more: bool) -> Box<[u8]> {
        let held = self.tags.len();
        self.finish(held as u64 + u64::from(more), 0)
    }

    /// The top of a list of `count` edges, from a fill that asked for `limit` of them.
    ///
    /// If it is short of both, something stopped it that would stop a longer fill too.
    pub fn into_prefix(mut self, count: u64, limit: u32) -> Box<[u8]> {
        self.truncate(limit as usize);
        let held = self.tags.len();
        let capped = (held as u64) < count && (held < limit as usize || limit >= limits::PAGE);
        self.finish(count, held as u16 | if capped { CAPPED } else { 0 })
    }

    /// Keeps at most `limit` edges, and no more than an entry has room for.
    fn truncate(&mut self, limit: usize) {
        let end = |index: usize| u32::from_le_bytes(self.ends[index]) as usize;
        let keep = partition_point(self.ends.len().min(limit), |index| end(index) <= LIST_BYTES);
        self.edges.truncate(keep.checked_sub(1).map_or(0, end));
        self.ends.truncate(keep);
        self.tags.truncate(keep);
    }

    fn finish(self, count: u64, limit: u16) -> Box<[u8]> {
        if count == 0 {
            return Box::default();
        }
        let held = self.tags.len();
        let bare = self.edges.len() == held * BARE_EDGE;
        let parts: [&[u8]; 6] = [
            &count.min((1 << 48) - 1).to_le_bytes()[..6],
            &(held as u16).to_le_bytes(),
            &limit.to_le_bytes(),
            &self.edges,
            if bare { &[] } else { self.ends.as_flattened() },
            &self.tags,
        ];
        parts.concat().into()
    }
}

/// `list` after its edge to `id2` went from the time `before` to `after`, or `None` if the list
/// contradicts that.
pub(crate) fn with_change(
    list: List<'_>,
    id2: Id,
    before: Option<i64>,
    after: Option<&Edge>,
) -> Option<Box<[u8]>> {
    let held = list.held();
    let covers =
        |time| list.is_complete() || (held > 0 && Cursor { time, id2 } >= list.cursor(held - 1));
    let old = list.find(id2);
    if old.map(|index| list.cursor(index).time) != before.filter(|&time| covers(time)) {
        return None;
    }

    let new = after.filter(|edge| covers(edge.time));
    let split = new.map_or(0, |edge| list.count_while(|at| at > Cursor { time: edge.time, id2 }));
    let mut changed = ListBuilder::default();
    changed.edges.reserve(list.offset(held) + new.map_or(0, |edge| wire::edge_len(&edge.fields)));
    let copy = |changed: &mut ListBuilder, span: Span<usize>| match old {
        Some(old) if span.contains(&old) => {
            changed.extend(&list, span.start..old);
            changed.extend(&list, old + 1..span.end);
        }
        _ => changed.extend(&list, span),
    };
    copy(&mut changed, 0..split);
    if let Some(edge) = new {
        changed.push(Cursor { time: edge.time, id2 }, &edge.fields);
    }
    copy(&mut changed, split..held);

    let count = list.count + u64::from(after.is_some()) - u64::from(before.is_some());
    if list.is_complete() {
        return Some(changed.into_prefix(count, limits::PAGE));
    }
    // The count of an incomplete list came from `tao_counts`, which may have drifted, so it cannot
    // prove that the last edge beyond the boundary is gone.
    if count <= changed.tags.len() as u64 {
        return None;
    }
    changed.truncate(list.limit);
    Some(changed.finish(count, list.limit as u16 | if list.capped { CAPPED } else { 0 }))
}
