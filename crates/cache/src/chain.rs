//! The newest records of one shard's log, kept to roll fills forward and to feed followers.

use std::collections::VecDeque;
use std::sync::Arc;

use taograph_model::{Position, Record};

pub(crate) struct Chain {
    /// Rises whenever the chain is broken, so that a fill from before can be told.
    pub epoch: u64,
    head: Position,
    records: VecDeque<(Arc<Record>, usize)>,
    bytes: usize,
    most_bytes: usize,
}

impl Chain {
    pub fn new(most_bytes: usize) -> Chain {
        Chain { epoch: 0, head: Position(0), records: VecDeque::new(), bytes: 0, most_bytes }
    }

    pub fn head(&self) -> Position {
        self.head
    }

    pub fn restart(&mut self, head: Position) {
        *self = Chain { epoch: self.epoch + 1, head, ..Chain::new(self.most_bytes) };
    }

    /// Appends the record that follows the head. The newest one is kept, whatever its size.
    pub fn push(&mut self, record: Arc<Record>) {
        let weight = record.weight();
        while self.bytes + weight > self.most_bytes
            && let Some((_, freed)) = self.records.pop_front()
        {
            self.bytes -= freed;
        }
        self.head = record.position;
        self.bytes += weight;
        self.records.push_back((record, weight));
    }

    /// The records from `position` to the head, if it is a link of this chain.
    pub fn since(&self, position: Position) -> Option<impl Iterator<Item = &Arc<Record>>> {
        let first = match position == self.head {
            true => self.records.len(),
            false => self.records.binary_search_by_key(&position, |(at, _)| at.previous).ok()?,
        };
        Some(self.records.range(first..).map(|(record, _)| record))
    }
}
