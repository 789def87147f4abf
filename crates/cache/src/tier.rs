//! Fills: one for all who miss the same key, in a task that no caller's cancellation can stop.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dashmap::Entry::{Occupied, Vacant};
use futures::FutureExt;
use futures::channel::oneshot;
use taograph_model::{Demand, Error, Fetch, Fill, Key, Position, Result, ShardId, limits};
use tokio::time::{Instant, timeout};

use crate::replica::Flight;
use crate::{Replica, Ticket};

/// Distinct fills in flight in one process.
const MOST_FLIGHTS: usize = 16_384;

/// A node that keeps a [`Replica`]: a follower, with leaders behind it, or a leader, with databases.
pub trait Tier: Send + Sync + Sized + 'static {
    /// The node's replica.
    fn replica(&self) -> &Replica;

    /// Asks what is behind this tier, once.
    fn fetch(
        self: &Arc<Self>,
        shard: ShardId,
        fetch: &Fetch,
        demand: Demand,
    ) -> impl Future<Output = Result<Fill>> + Send;

    /// Brings the replica to `position`, which the database is known to have reached.
    fn catch_up(
        self: &Arc<Self>,
        shard: ShardId,
        position: Position,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Has every cache drop `keys`, and returns the position of the record that says so.
    fn invalidate(
        &self,
        shard: ShardId,
        keys: Vec<Key>,
    ) -> impl Future<Output = Result<Position>> + Send;

    /// Answers `fetch` at `demand.need` or later, which the replica must have reached, and holds
    /// what can be held of the answer. The replica has reached the answer's position too.
    fn fill(
        self: &Arc<Self>,
        fetch: &Fetch,
        demand: Demand,
    ) -> impl Future<Output = Result<Arc<Fill>>> + Send {
        async move {
            // A flight that was already under way may have read too early. The next one starts
            // after this caller arrived, so constant writes cannot starve it.
            loop {
                let flight = join_flight(self, fetch, demand)?;
                let fill =
                    flight.await.map_err(|_| Error::unavailable("the node is stopping"))??;
                if fill.position >= demand.need {
                    return Ok(fill);
                }
            }
        }
    }

    /// Starts to renew an entry that is about to end.
    fn refresh(self: &Arc<Self>, fetch: &Fetch, min_life: Duration) {
        // If it fails, a later hit tries again.
        drop(join_flight(self, fetch, Demand { min_life, ..Demand::default() }));
    }

    /// Fetches at the replica's position or later, and waits until it has reached the answer's.
    fn fetch_current(
        self: &Arc<Self>,
        fetch: &Fetch,
        demand: Demand,
    ) -> impl Future<Output = Result<(Fill, Ticket)>> + Send {
        async move {
            let cache = self.replica().cache();
            let shard = cache.layout().shard_of(fetch.id());
            loop {
                let ticket = cache.ticket(shard, self.replica().now());
                let need = cache.position(shard).max(demand.need);
                let fill = self.fetch(shard, fetch, Demand { need, ..demand }).await?;
                self.catch_up(shard, fill.position).await?;
                if cache.honours(shard, ticket) {
                    return Ok((fill, ticket));
                }
            }
        }
    }
}

fn join_flight<T: Tier>(tier: &Arc<T>, fetch: &Fetch, demand: Demand) -> Result<Flight> {
    let replica = tier.replica();
    let (landing, flight) = match replica.flights.entry(fetch.clone()) {
        Occupied(flight) => return Ok(flight.get().clone()),
        Vacant(place) => {
            if replica.flying.load(Relaxed) >= MOST_FLIGHTS {
                return Err(Error::overloaded("too many misses are waiting for the database"));
            }
            let (landing, flight) = oneshot::channel();
            (landing, place.insert(flight.shared()).clone())
        }
    };
    replica.flying.fetch_add(1, Relaxed);
    let (tier, fetch) = (tier.clone(), fetch.clone());
    tokio::spawn(async move {
        let flown = timeout(limits::DEFAULT_DEADLINE, fly(&tier, &fetch, demand)).await;
        let result =
            flown.unwrap_or_else(|_| Err(Error::unavailable("a fill got no answer in time")));
        tier.replica().flights.remove(&fetch);
        tier.replica().flying.fetch_sub(1, Relaxed);
        let _ = landing.send(result.map(Arc::new));
    });
    Ok(flight)
}

async fn fly<T: Tier>(tier: &Arc<T>, fetch: &Fetch, demand: Demand) -> Result<Fill> {
    let replica = tier.replica();
    let started = Instant::now();
    // The flight before may have landed between the caller's miss and now.
    if let Some(fill) = replica.cache().export(fetch, replica.moment(started), demand.min_life) {
        return Ok(fill);
    }
    let (mut fill, ticket) = tier.fetch_current(fetch, demand).await?;
    replica.cache().install(fetch, &fill, ticket);
    fill.life.remaining = fill.life.remaining.saturating_sub(started.elapsed());
    Ok(fill)
}
