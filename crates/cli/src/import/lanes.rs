//! Sends a file's records in batches, many at once, and yet so that the last row wins.
//!
//! Calls in flight together have no order. So records are dealt to *lanes*, each with one batch
//! in flight, and all rows about one object or one pair of ids take the same lane. A lane also
//! keeps to one home shard, so that a batch takes one lock and never spans databases.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::fast::FixedState;
use futures::future::try_join_all;
use indicatif::ProgressBar;
use taograph_model::{Id, Layout, limits};
use tokio::sync::{Semaphore, mpsc};

use super::shape::Record;
use super::table::Table;

/// Batches in flight: enough that a leader always has the next commit queued.
const IN_FLIGHT: usize = 8;
/// A batch ends once its fields weigh this much. One more object still leaves it under 4 MiB.
pub const BATCH_BYTES: usize = 512 << 10;

/// Chooses the lane of a record.
#[derive(Clone)]
pub struct Lanes {
    layout: Layout,
    /// The records have an inverse, so that their home is the smaller id's.
    paired: bool,
    per_shard: usize,
}

impl Lanes {
    pub fn new(layout: Layout, paired: bool) -> Lanes {
        Lanes { per_shard: IN_FLIGHT.div_ceil(layout.shards().len()), layout, paired }
    }

    fn of(&self, [id1, id2]: [Id; 2]) -> usize {
        let (home, other) = if self.paired && id2 < id1 { (id2, id1) } else { (id1, id2) };
        let spread = FixedState::default().hash_one((home, other)) as usize;
        self.layout.shard_of(home).index() * self.per_shard + spread % self.per_shard
    }

    /// Hands every record of `table` to `handle`, and returns the sum of what that returns.
    pub async fn run(
        &self,
        mut table: Table,
        progress: ProgressBar,
        handle: impl AsyncFn(Vec<Record>) -> Result<u64>,
    ) -> Result<(Table, u64)> {
        let count = self.layout.shards().len() * self.per_shard;
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..count).map(|_| mpsc::channel(1)).unzip();
        let lanes = self.clone();
        let reader =
            tokio::task::spawn_blocking(move || lanes.deal(&mut table, &senders).map(|()| table));

        let turns = Semaphore::new(IN_FLIGHT);
        let drain = async |mut lane: mpsc::Receiver<Vec<Record>>| {
            let mut sum = 0;
            while let Some(batch) = lane.recv().await {
                let (_turn, rows) = (turns.acquire().await?, batch.len() as u64);
                sum += handle(batch).await?;
                progress.inc(rows);
            }
            anyhow::Ok(sum)
        };
        let sums = try_join_all(receivers.into_iter().map(drain)).await?;
        Ok((reader.await??, sums.into_iter().sum()))
    }

    fn deal(&self, table: &mut Table, lanes: &[mpsc::Sender<Vec<Record>>]) -> Result<()> {
        let mut batches: Vec<(Vec<Record>, usize)> =
            lanes.iter().map(|_| (Vec::new(), 0)).collect();
        for record in table.records()? {
            let record = record?;
            let lane = self.of(record.ids);
            let (batch, weight) = &mut batches[lane];
            *weight += record.fields.weight();
            batch.push(record);
            if batch.len() == limits::ITEMS || *weight >= BATCH_BYTES {
                lanes[lane].blocking_send(std::mem::take(&mut batches[lane]).0)?;
            }
        }
        for (lane, (batch, _)) in lanes.iter().zip(batches) {
            if !batch.is_empty() {
                lane.blocking_send(batch)?;
            }
        }
        Ok(())
    }
}
