//! The three ways to cache. Each stores objects whose version rises with every write.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use taograph_client::Client;

use crate::bench::systems::redis::Redis;
use crate::bench::systems::resp;
use crate::lag::experiment::Experiment;
use crate::lag::plan::Arrival;
use crate::lag::rig::{Rig, Site};
use crate::{Proxy, Scratch};

/// The pool has a connection for so many reads a second, so that a cold start does not swamp it.
const READS_A_CONNECTION: u32 = 60;

pub trait System {
    /// Returns the version that it read.
    async fn read(&self, call: Arrival) -> Result<i64>;
    /// Returns the version that it wrote.
    async fn write(&self, call: Arrival) -> Result<i64>;
    /// How often the cache has read a row from the database.
    async fn fills(&self) -> Result<u64>;
    /// Whether a cache holds another version of this key than the database does.
    async fn is_wrong(&self, rank: usize) -> Result<bool>;
}

/// Redis beside Postgres, as an application would use it.
pub struct Aside {
    redis: Redis,
    pool: PgPool,
    ttl_millis: String,
    deletes: bool,
    fills: Cell<u64>,
    _link: Option<Proxy>,
}

impl Aside {
    pub async fn start(
        site: &Site<'_>,
        experiment: &Experiment,
        database: &Scratch,
        deletes: bool,
    ) -> Result<Aside> {
        let program = which::which("redis-server").or_else(|_| which::which("valkey-server"));
        let program = program.ok().context("this needs redis-server or valkey-server on PATH")?;
        let table = format!(
            "CREATE TABLE items (id BIGINT PRIMARY KEY, version BIGINT NOT NULL);
             INSERT INTO items SELECT id, 0 FROM generate_series(0, {}) AS id",
            experiment.keys - 1
        );
        database.execute(&table).await?;
        let (mut url, mut link) = (database.url().to_owned(), None);
        if !experiment.database_jitter.0.is_zero() {
            let proxy;
            (proxy, url) =
                site.background.spawn(async move { Proxy::to_database(&url).await }).await??;
            link = Some(proxy);
        }
        let connections = (experiment.read_rate / READS_A_CONNECTION).clamp(8, 64);
        let pool = PgPoolOptions::new().max_connections(connections);
        let pool = pool.test_before_acquire(false).connect(&url).await?;
        try_join_all((0..connections).map(|_| pool.acquire())).await?;
        link.iter().for_each(|link| link.delay(Duration::ZERO, experiment.database_jitter.0));
        Ok(Aside {
            redis: Redis::start(&program, None, experiment.followers).await?,
            pool,
            ttl_millis: experiment.ttl.0.as_millis().to_string(),
            deletes,
            fills: Cell::new(0),
            _link: link,
        })
    }

    async fn cached(&self, lane: usize, rank: usize) -> Result<Option<i64>> {
        let reply = self.redis.lane(lane).call(&[b"GET", &rank.to_be_bytes()]).await?;
        resp::bulk(&mut &reply[..])?
            .map(|bytes| Ok(i64::from_be_bytes(bytes.try_into()?)))
            .transpose()
    }

    async fn stored(&self, rank: usize) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT version FROM items WHERE id = $1");
        Ok(query.bind(rank as i64).fetch_one(&self.pool).await?)
    }
}

impl System for Aside {
    async fn read(&self, Arrival { rank, follower, .. }: Arrival) -> Result<i64> {
        if let Some(version) = self.cached(follower, rank).await? {
            return Ok(version);
        }
        self.fills.update(|fills| fills + 1);
        let version = self.stored(rank).await?;
        let (key, value) = (rank.to_be_bytes(), version.to_be_bytes());
        let set: [&[u8]; 5] = [b"SET", &key, &value, b"PX", self.ttl_millis.as_bytes()];
        self.redis.lane(follower).call(&set).await?;
        Ok(version)
    }

    async fn write(&self, Arrival { rank, follower, .. }: Arrival) -> Result<i64> {
        let update = "UPDATE items SET version = version + 1 WHERE id = $1 RETURNING version";
        let version = sqlx::query_scalar(update).bind(rank as i64).fetch_one(&self.pool).await?;
        if self.deletes {
            self.redis.lane(follower).call(&[b"DEL", &rank.to_be_bytes()]).await?;
        }
        Ok(version)
    }

    async fn fills(&self) -> Result<u64> {
        Ok(self.fills.get())
    }

    async fn is_wrong(&self, rank: usize) -> Result<bool> {
        let Some(cached) = self.cached(0, rank).await? else { return Ok(false) };
        Ok(cached != self.stored(rank).await?)
    }
}

/// taograph at its weakest: plain reads with no token, from any follower.
pub struct Ours {
    followers: Vec<Client>,
    pool: PgPool,
}

impl Ours {
    pub async fn start(rig: &Rig<'_>, experiment: &Experiment) -> Result<Ours> {
        let rows = format!(
            "INSERT INTO tao_objects (id, otype) SELECT id, number FROM generate_series(0, {}) AS id,
             tao_types WHERE kind = 'object' AND name = 'user'",
            experiment.keys - 1
        );
        rig.database.execute(&rows).await?;
        rig.slow_down();
        Ok(Ours {
            followers: try_join_all(rig.followers().into_iter().map(Client::pinned)).await?,
            pool: PgPool::connect_lazy(rig.database.url())?,
        })
    }
}

impl System for Ours {
    async fn read(&self, Arrival { rank, follower, .. }: Arrival) -> Result<i64> {
        let object = self.followers[follower].get_object(rank as i64).await?;
        Ok(object.context("an object is missing")?.version)
    }

    async fn write(&self, Arrival { rank, follower, at }: Arrival) -> Result<i64> {
        let update = self.followers[follower].update_object(rank as i64);
        Ok(update.set([("at", at.as_nanos() as i64)]).await?.version)
    }

    async fn fills(&self) -> Result<u64> {
        Ok(self.followers[0].status().await?.leaders.iter().map(|leader| leader.fills).sum())
    }

    async fn is_wrong(&self, rank: usize) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT version FROM tao_objects WHERE id = $1");
        let stored: i64 = query.bind(rank as i64).fetch_one(&self.pool).await?;
        let read = |follower| self.read(Arrival { rank, follower, at: Duration::ZERO });
        let cached = try_join_all((0..self.followers.len()).map(read)).await?;
        Ok(cached.iter().any(|version| *version != stored))
    }
}
