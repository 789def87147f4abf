//! A cache as tasks share it: with a clock, positions to wait for, and its fills in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use dashmap::DashMap;
use foldhash::fast::RandomState;
use futures::channel::oneshot;
use futures::future::Shared;
use taograph_model::{Fetch, Fill, Layout, Position, Record, Result, ShardId};
use taograph_proto::v1;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::{Applied, Cache, Moment};

pub(crate) type Flight = Shared<oneshot::Receiver<Result<Arc<Fill>>>>;

/// A [`Cache`], with what its users need to wait on it.
pub struct Replica {
    cache: Cache,
    started: Instant,
    moved: Box<[watch::Sender<()>]>,
    pub(crate) flights: DashMap<Fetch, Flight, RandomState>,
    /// The size of `flights`, which is slow to ask.
    pub(crate) flying: AtomicUsize,
    fills: AtomicU64,
    hits: AtomicU64,
    misses: AtomicU64,
}

impl Replica {
    /// An empty replica of `capacity` bytes.
    pub fn new(layout: Arc<Layout>, capacity: u64) -> Replica {
        Replica {
            moved: layout.shards().map(|_| watch::Sender::new(())).collect(),
            cache: Cache::new(layout, capacity),
            started: Instant::now(),
            flights: DashMap::default(),
            flying: AtomicUsize::new(0),
            fills: AtomicU64::new(0),
            hits: AtomicU64::new(0),
            misses: AtomicU64::new(0),
        }
    }

    /// The cache, to read. Move it only through the replica, which wakes those who wait.
    #[inline]
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// `instant` on the cache's clock.
    #[inline]
    pub fn moment(&self, instant: Instant) -> Moment {
        Moment(instant.saturating_duration_since(self.started).as_millis() as u64)
    }

    /// The present on the cache's clock.
    pub fn now(&self) -> Moment {
        self.moment(Instant::now())
    }

    /// As [`Cache::apply`].
    pub fn apply(&self, shard: ShardId, record: Arc<Record>) -> Applied {
        let applied = self.cache.apply(shard, record);
        self.moved[shard.index()].send_if_modified(|()| applied == Applied::Now);
        applied
    }

    /// As [`Cache::restart`].
    pub fn restart(&self, shard: ShardId, position: Position) {
        self.cache.restart(shard, position);
        self.moved[shard.index()].send_replace(());
    }

    /// Signals each time that the position of `shard` moves.
    pub fn watch(&self, shard: ShardId) -> watch::Receiver<()> {
        self.moved[shard.index()].subscribe()
    }

    /// Waits until `shard` is at or past `position`.
    pub async fn reached(&self, shard: ShardId, position: Position) {
        if self.cache.position(shard) < position {
            let _ = self.watch(shard).wait_for(|()| self.cache.position(shard) >= position).await;
        }
    }

    /// Adds to the counts of reads. Callers count a whole frame at once, to spare the cache line.
    #[inline]
    pub fn count(&self, hits: u64, misses: u64) {
        for (counter, more) in [(&self.hits, hits), (&self.misses, misses)] {
            if more > 0 {
                counter.fetch_add(more, Relaxed);
            }
        }
    }

    /// Counts one fetch that left this node.
    pub fn count_fill(&self) {
        self.fills.fetch_add(1, Relaxed);
    }

    /// The counters of this replica's node, which listens on `address`.
    pub fn status(&self, address: &str, replicas: Vec<v1::ReplicaStatus>) -> v1::NodeStatus {
        let usage = self.cache.usage();
        v1::NodeStatus {
            address: address.to_owned(),
            hits: self.hits.load(Relaxed),
            misses: self.misses.load(Relaxed),
            fills: self.fills.load(Relaxed),
            evictions: usage.evictions,
            entries: usage.entries,
            bytes: usage.bytes,
            capacity: usage.capacity,
            replicas,
        }
    }
}
