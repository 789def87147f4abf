//! When each row was written, indexed by time.

use std::collections::HashMap;
use std::time::Duration;

use crate::check::graph::{Row, Stamp};
use crate::check::history::{Event, Operation};

/// A write, from its first sending to its acknowledgement. It took effect somewhere between.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: Duration,
    pub end: Duration,
    /// Its place in the history. The default span, with none, made every row absent at time zero.
    pub operation: Option<usize>,
}

#[derive(Default)]
pub struct Timeline {
    by_stamp: HashMap<Stamp, Span>,
    /// For each row, and for leaving it present or absent: the writes by start, less those that an
    /// earlier one outlasts. So they are sorted by end too.
    outlasting: HashMap<(Row, bool), Vec<Span>>,
    /// For each row: the writes by end, less those that start before an earlier one does.
    newest: HashMap<Row, Vec<Span>>,
}

impl Timeline {
    pub fn new(history: &[Operation]) -> Timeline {
        let mut timeline = Timeline::default();
        let mut writes = Vec::new();
        for (index, &Operation { start, end, ref event, .. }) in history.iter().enumerate() {
            let Event::Write(write) = event else { continue };
            let span = Span { start, end, operation: Some(index) };
            timeline.by_stamp.insert(write.stamp, span);
            writes.extend(
                write
                    .accesses()
                    .iter()
                    .filter_map(|access| Some((access.row, access.left?.is_some(), span))),
            );
        }
        writes.sort_by_key(|(.., span)| span.start);
        for &(row, present, span) in &writes {
            let spans = timeline.outlasting.entry((row, present)).or_default();
            if spans.last().is_none_or(|last| last.end < span.end) {
                spans.push(span);
            }
        }
        writes.sort_by_key(|(.., span)| span.end);
        for &(row, _, span) in &writes {
            let spans = timeline.newest.entry(row).or_default();
            if spans.last().is_none_or(|last| last.start < span.start) {
                spans.push(span);
            }
        }
        timeline
    }

    pub fn write(&self, stamp: Stamp) -> Option<Span> {
        self.by_stamp.get(&stamp).copied()
    }

    /// The first write to start that leaves `row` present or absent, and may have taken effect
    /// between `from` and `to`.
    pub fn first_leaving(
        &self,
        row: Row,
        present: bool,
        from: Duration,
        to: Duration,
    ) -> Option<Span> {
        if !present && from.is_zero() {
            return Some(Span::default());
        }
        let spans = self.outlasting.get(&(row, present))?;
        spans
            .get(spans.partition_point(|span| span.end < from))
            .copied()
            .filter(|span| span.start <= to)
    }

    /// Of the writes to `row` that were acknowledged before `time`, the last to start.
    pub fn newest_before(&self, row: Row, time: Duration) -> Span {
        let spans = self.newest.get(&row).map_or(&[][..], Vec::as_slice);
        spans[..spans.partition_point(|span| span.end < time)].last().copied().unwrap_or_default()
    }
}
