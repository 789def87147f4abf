//! The TTL: its jitter, its refresh, and its independence from use and from changes.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use taograph_cache::{Moment, life_of};
use taograph_model::*;

use crate::world::{SHARD, Store, TTL, cache, object, read};

const END: u64 = TTL.as_millis() as u64;

#[test]
fn entries_filled_together_expire_evenly_over_the_last_fifth_of_their_ttl() {
    let (cache, store, mut rng) = (cache(1 << 26), Store::new(), StdRng::seed_from_u64(1));
    for fetch in (0..100_000).map(Id).map(Fetch::Object) {
        let fill = Fill { life: life_of(TTL, rng.random()), ..store.fill(&fetch) };
        cache.install(&fetch, &fill, cache.ticket(SHARD, Moment(0)));
    }
    let alive = |tenth: u64| {
        let now = Moment(END * 8 / 10 + END / 50 * tenth - u64::from(tenth == 0));
        (0..100_000).filter(|&id| read(&cache, &Query::Object(Id(id)), now).is_ok()).count()
    };
    let alive: Vec<usize> = (0..=10).map(alive).collect();
    let expired: Vec<usize> = alive.windows(2).map(|pair| pair[0] - pair[1]).collect();
    println!("expired in each tenth of the window: {expired:?}");
    assert_eq!((alive[0], alive[10]), (100_000, 0));
    assert!(expired.iter().all(|count| (9_500..10_500).contains(count)));
}

#[test]
fn neither_a_change_nor_a_second_tier_restarts_the_ttl() {
    let (leader, follower, mut store) = (cache(1 << 20), cache(1 << 20), Store::new());
    let (query, fetch) = (Query::Object(Id(1)), Fetch::Object(Id(1)));
    store.set_object(Id(1), object(1));
    store.warm(&leader, &query);
    let later = Moment(END / 2);
    follower.install(
        &fetch,
        &leader.export(&fetch, later, Duration::ZERO).unwrap(),
        follower.ticket(SHARD, later),
    );
    let change = store.set_object(Id(1), object(2));
    let record = store.commit(vec![change]);
    for cache in [leader, follower] {
        cache.apply(SHARD, record.clone());
        assert_eq!(read(&cache, &query, Moment(END - 1)), Ok(store.answer(&query)));
        assert_eq!(read(&cache, &query, Moment(END)), Err(fetch.clone()));
    }
}

#[test]
fn a_hit_near_the_end_asks_for_a_refresh_that_an_equally_old_copy_cannot_answer() {
    let (cache, query) = (cache(1 << 20), Query::Object(Id(1)));
    Store::new().warm(&cache, &query);
    let refresh = |now| cache.read(SHARD, &query, Moment(now), |_| ()).unwrap().refresh;
    assert!(refresh(END * 9 / 10 - 1).is_none());
    let (fetch, min_life) = *refresh(END * 9 / 10).unwrap();
    assert_eq!(cache.export(&fetch, Moment(END * 9 / 10), min_life), None);
}
