//! Reads: from the cache at once if it meets the caller's terms, and else after waiting or filling.

use std::sync::Arc;
use std::time::Duration;

use taograph_cache::{Found, Moment, Tier, answer_from};
use taograph_model::{Demand, Error, ErrorKind, Fetch, Position, Query, Result, ShardId, Token};
use tokio::time::{Instant, timeout_at};

use crate::node::{Node, persist};

/// When a call arrived, in the forms that a hit needs. One serves a whole frame.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub instant: Instant,
    pub since_start: u64,
    pub moment: Moment,
}

/// How fresh a caller needs its reads to be.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub token: &'a Token,
    pub max_staleness: Option<Duration>,
    pub arrival: Arrival,
}

/// The shard and position that an answer is true at.
pub(crate) type Seen = (ShardId, Position);

impl Node {
    pub fn arrival(&self) -> Arrival {
        let instant = Instant::now();
        let since_start = (instant - self.started).as_nanos() as u64;
        Arrival { instant, since_start, moment: self.replica.moment(instant) }
    }

    /// The staleness of `shard`, if reading it now would meet `terms`.
    #[inline]
    fn meets(&self, shard: ShardId, terms: &Terms<'_>) -> Option<Duration> {
        let staleness = self.shard(shard).staleness(terms.arrival.since_start);
        let has_token = self.position(shard) >= terms.token.position(shard).max(Position(1));
        (has_token && terms.max_staleness.is_none_or(|most| staleness <= most)).then_some(staleness)
    }

    /// Hands `found` the answer and its staleness, if that takes no waiting.
    #[inline]
    pub fn read_now(
        self: &Arc<Self>,
        query: &Query,
        terms: &Terms<'_>,
        mut found: impl FnMut(Found<'_>, Duration),
    ) -> Option<Seen> {
        let shard = self.layout().shard_of(query.key().id());
        let staleness = self.meets(shard, terms)?;
        let position =
            self.look_up(shard, query, terms.arrival.moment, |answer| found(answer, staleness));
        Some((shard, position.ok()?))
    }

    #[inline]
    fn look_up(
        self: &Arc<Self>,
        shard: ShardId,
        query: &Query,
        now: Moment,
        found: impl FnMut(Found<'_>),
    ) -> Result<Position, Fetch> {
        let hit = self.replica.cache().read(shard, query, now, found)?;
        if let Some(refresh) = hit.refresh {
            self.refresh(&refresh.0, refresh.1);
        }
        Ok(hit.position)
    }

    /// Hands `found` the answer and its staleness, after whatever waiting and filling it takes.
    pub async fn read(
        self: &Arc<Self>,
        query: &Query,
        terms: &Terms<'_>,
        deadline: Instant,
        mut found: impl FnMut(Found<'_>, Duration),
    ) -> Result<Seen> {
        let shard = self.layout().shard_of(query.key().id());
        let staleness = match self.meets(shard, terms) {
            Some(staleness) => staleness,
            None => Box::pin(self.wait_to_meet(shard, terms, deadline)).await?,
        };
        // Our position covers the token and the freshness by now, so it is all that a fill needs.
        let demand = Demand { need: self.position(shard), ..Demand::default() };
        let mut fetch = match self
            .look_up(shard, query, self.replica.now(), |answer| found(answer, staleness))
        {
            Ok(position) => {
                self.replica.count(1, 0);
                return Ok((shard, position));
            }
            Err(fetch) => fetch,
        };
        self.replica.count(0, 1);
        let _waiting = self.admit(0)?;
        // The answer comes from the fill itself, which the cache may be unable to hold.
        loop {
            let fill = persist(deadline, || self.fill(&fetch, demand)).await?;
            match answer_from(query, &fetch, &fill.bytes) {
                Ok(answer) => {
                    found(answer, staleness);
                    return Ok((shard, fill.position));
                }
                Err(next) => fetch = next,
            }
        }
    }

    async fn wait_to_meet(
        &self,
        shard: ShardId,
        terms: &Terms<'_>,
        deadline: Instant,
    ) -> Result<Duration> {
        let _waiting = self.admit(0)?;
        let following = self.shard(shard);
        let (mut moved, mut confirmed) = (self.replica.watch(shard), following.confirmations());
        let wait = async {
            following.hurry();
            loop {
                // Read first: a confirmation that comes after `meets` has looked proves nothing.
                let is_confirmed = following.staleness(terms.arrival.since_start + 1).is_zero();
                match self.meets(shard, terms) {
                    Some(staleness) => return Ok(staleness),
                    None if is_confirmed => {
                        let message =
                            format!("the token is ahead of the database on shard {shard}: drop it");
                        return Err(Error::new(ErrorKind::TokenAhead, message));
                    }
                    None => tokio::select! {
                        _ = moved.changed() => {}
                        _ = confirmed.changed() => {}
                    },
                }
            }
        };
        timeout_at(deadline, wait).await.unwrap_or_else(|_| {
            Err(Error::unavailable(format!(
                "shard {shard} could not be made as fresh as the token or max_staleness asks: it \
                 was last confirmed {:.0?} before the call",
                following.staleness(terms.arrival.since_start)
            )))
        })
    }
}
