//! The same load on three ways to cache, each starting cold on a database of its own.
//!
//! Nothing arranges a race. Writes to one key overlap freely, and the database orders them. A read
//! is stale if a later version than its own was acknowledged before it was sent, and its staleness
//! is the time since the first such acknowledgement.

mod systems;

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::experiment::Experiment;
use super::plan::{Arrival, Plan};
use super::rig::Site;
use super::statistics::{Share, Spread};
use super::time::{Clock, Millis};
use crate::{Scratch, wait_until};
use systems::{Aside, Ours, System};

const MOST_IN_FLIGHT: usize = 4096;
/// From the last call to the search for wrong entries. No change is in flight for so long.
const QUIET: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    TtlOnly,
    CacheAside,
    Taograph,
}

impl Strategy {
    pub const ALL: [Strategy; 3] = [Strategy::TtlOnly, Strategy::CacheAside, Strategy::Taograph];

    pub fn name(self) -> &'static str {
        ["Redis, TTL only", "Redis, delete on write", "taograph"][self as usize]
    }
}

/// A row of either CSV file.
#[derive(Serialize)]
pub struct Call {
    pub strategy: Strategy,
    pub key: usize,
    pub sent_ms: Millis,
    pub answered_ms: Millis,
    pub version: i64,
    /// Set on a stale read.
    pub staleness_ms: Option<Millis>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub strategy: Strategy,
    pub stale_reads: Share,
    pub staleness_ms: Spread,
    pub wrong_at_end: Share,
    pub fills_per_second: f64,
    pub transactions_per_second: f64,
    pub read_latency_ms: Spread,
    pub write_latency_ms: Spread,
    #[serde(skip)]
    pub reads: Vec<Call>,
    #[serde(skip)]
    pub writes: Vec<Call>,
}

pub async fn run(
    site: &Site<'_>,
    experiment: &Experiment,
    strategy: Strategy,
    started: impl FnOnce(),
) -> Result<Outcome> {
    let store = site.store(experiment).await?;
    let database = &store.scratch;
    let mut outcome = if strategy == Strategy::Taograph {
        let rig = site.rig(experiment, &store).await?;
        measure(Ours::start(&rig, experiment).await?, strategy, experiment, started).await?
    } else {
        let deletes = strategy == Strategy::CacheAside;
        let aside = Aside::start(site, experiment, database, deletes).await?;
        measure(aside, strategy, experiment, started).await?
    };
    outcome.transactions_per_second = per_second(transactions(database).await?, experiment);
    Ok(outcome)
}

fn per_second(count: u64, experiment: &Experiment) -> f64 {
    (count as f64 / experiment.duration.0.as_secs_f64()).round()
}

/// All that Postgres has committed in this database. A session reports its count when it ends.
async fn transactions(database: &Scratch) -> Result<u64> {
    let others = "SELECT count(pg_terminate_backend(pid, 1000)) FROM pg_stat_activity WHERE \
        datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
    wait_until("the sessions end", || async { Ok(database.integer(others).await? == 0) }).await?;
    let count = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()";
    Ok(database.integer(count).await?.try_into()?)
}

async fn measure(
    system: impl System,
    strategy: Strategy,
    experiment: &Experiment,
    started: impl FnOnce(),
) -> Result<Outcome> {
    let plan = Plan::draw(experiment);
    started();
    let clock = Clock::start();
    let (writes, mut reads) = tokio::try_join!(
        replay(clock, strategy, &plan.writes, async |call| system.write(call).await),
        replay(clock, strategy, &plan.reads, async |call| system.read(call).await),
    )?;
    let fills = system.fills().await?;
    tokio::time::sleep(QUIET).await;
    let wrong = stream::iter(0..experiment.keys).map(|rank| system.is_wrong(rank)).buffered(8);
    let wrong: Vec<bool> = wrong.try_collect().await?;

    mark_stale(&mut reads, &writes, experiment.keys);
    let latency = |calls: &[Call]| calls.iter().map(|it| it.answered_ms - it.sent_ms).collect();
    Ok(Outcome {
        strategy,
        stale_reads: reads.iter().map(|read| read.staleness_ms.is_some()).collect(),
        staleness_ms: reads.iter().filter_map(|read| read.staleness_ms).collect(),
        wrong_at_end: wrong.into_iter().collect(),
        fills_per_second: per_second(fills, experiment),
        transactions_per_second: 0.0,
        read_latency_ms: latency(&reads),
        write_latency_ms: latency(&writes),
        reads,
        writes,
    })
}

/// Makes each call at its moment, whether or not the earlier ones have been answered.
async fn replay(
    clock: Clock,
    strategy: Strategy,
    arrivals: &[Arrival],
    call: impl AsyncFn(Arrival) -> Result<i64>,
) -> Result<Vec<Call>> {
    let due = stream::iter(arrivals).then(async |&arrival| {
        clock.until(arrival.at).await;
        arrival
    });
    let make = async |arrival: Arrival| {
        let sent_ms = clock.now();
        let version = call(arrival).await?;
        let (key, answered_ms) = (arrival.rank, clock.now());
        Ok(Call { strategy, key, sent_ms, answered_ms, version, staleness_ms: None })
    };
    due.map(make).buffer_unordered(MOST_IN_FLIGHT).try_collect().await
}

fn mark_stale(reads: &mut [Call], writes: &[Call], keys: usize) {
    // By key and version: the first acknowledgement of that version or a later one.
    let mut histories = vec![Vec::new(); keys];
    writes.iter().for_each(|write| histories[write.key].push((write.version, write.answered_ms)));
    for history in &mut histories {
        history.sort_unstable_by_key(|(version, _)| *version);
        let mut first = f64::INFINITY;
        for (_, acked) in history.iter_mut().rev() {
            first = first.min(*acked);
            *acked = first;
        }
    }
    for read in reads {
        let history = &histories[read.key];
        let next = history.get(history.partition_point(|(version, _)| *version <= read.version));
        read.staleness_ms = next.map(|(_, acked)| read.sent_ms - acked).filter(|age| *age > 0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(version: i64, at: Millis) -> Call {
        let strategy = Strategy::Taograph;
        Call { strategy, key: 0, sent_ms: at, answered_ms: at, version, staleness_ms: None }
    }

    #[test]
    fn staleness_runs_from_the_first_acknowledgement_of_any_later_version() {
        let writes = [call(1, 10.0), call(3, 20.0), call(2, 30.0)];
        let mut reads = [call(0, 9.0), call(0, 25.0), call(1, 25.0), call(2, 21.0), call(3, 99.0)];
        mark_stale(&mut reads, &writes, 1);
        let found = reads.map(|read| read.staleness_ms);
        assert_eq!(found, [None, Some(15.0), Some(5.0), Some(1.0), None]);
    }
}
