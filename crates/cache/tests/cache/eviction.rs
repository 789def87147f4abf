//! Hit ratios, beside FIFO and LRU with the same number of entries.

use std::collections::{BTreeMap, HashMap};

use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use taograph_cache::{Cache, Moment};
use taograph_model::{Id, Query};

use crate::world::{self, SHARD, Store};

/// A cache with room for exactly `entries` absent objects.
fn cache_of(entries: u64) -> Cache {
    let one = world::cache(1 << 20);
    Store::new().warm(&one, &Query::Object(Id(0)));
    world::cache(one.usage().bytes * entries)
}

fn ours(cache: &Cache, keys: &[i64]) -> f64 {
    let (store, now) = (Store::new(), Moment(0));
    let is_hit = |&&key: &&i64| {
        let missed = cache.read(SHARD, &Query::Object(Id(key)), now, |_| ()).err();
        missed
            .map(|fetch| cache.install(&fetch, &store.fill(&fetch), cache.ticket(SHARD, now)))
            .is_none()
    };
    100.0 * keys.iter().filter(is_hit).count() as f64 / keys.len() as f64
}

/// FIFO, or LRU if a hit `renews` its key.
fn classic(entries: u64, keys: &[i64], renews: bool) -> f64 {
    let (mut stamps, mut queue, mut hits) = (HashMap::new(), BTreeMap::new(), 0);
    for (now, &key) in keys.iter().enumerate() {
        let held = stamps.get(&key).copied();
        hits += usize::from(held.is_some());
        if held.is_none() || renews {
            held.map(|stamp| queue.remove(&stamp));
            stamps.insert(key, now);
            queue.insert(now, key);
        }
        if queue.len() as u64 > entries {
            stamps.remove(&queue.pop_first().unwrap().1);
        }
    }
    100.0 * hits as f64 / keys.len() as f64
}

fn zipf(exponent: f64, requests: usize, seed: u64) -> Vec<i64> {
    let ranks =
        WeightedIndex::new((1..=50_000).map(|rank| f64::from(rank).powf(-exponent))).unwrap();
    StdRng::seed_from_u64(seed).sample_iter(ranks).take(requests).map(|rank| rank as i64).collect()
}

/// `TAOGRAPH_TEST_TRACE` may name a file of big-endian 32-bit keys, to replay as well.
#[test]
fn the_hit_ratio_beats_fifo_and_lru() {
    let mut loads = vec![("Zipf 0.8", zipf(0.8, 200_000, 1))];
    if let Some(path) = std::env::var_os("TAOGRAPH_TEST_TRACE") {
        let bytes = std::fs::read(path).unwrap();
        loads.push((
            "trace",
            bytes.as_chunks().0.iter().map(|key| u32::from_be_bytes(*key).into()).collect(),
        ));
    }
    for ((name, keys), entries) in loads.iter().flat_map(|load| [(load, 300), (load, 1_200)]) {
        let cache = cache_of(entries);
        let (ours, fifo, lru) =
            (ours(&cache, keys), classic(entries, keys, false), classic(entries, keys, true));
        println!("{name}, {entries} entries: ours {ours:.1}%, FIFO {fifo:.1}%, LRU {lru:.1}%");
        assert!(cache.usage().entries <= entries);
        assert!(ours > fifo.max(lru));
    }
}

#[test]
fn a_scan_of_ten_times_the_cache_costs_the_hot_set_under_five_points() {
    let (scanned, undisturbed) = (cache_of(2_000), cache_of(2_000));
    let (warming, next) = (zipf(0.99, 100_000, 1), zipf(0.99, 2_000, 2));
    ours(&scanned, &warming);
    ours(&undisturbed, &warming);
    ours(&scanned, &Vec::from_iter(1_000_000..1_020_000));
    let (after, without) = (ours(&scanned, &next), ours(&undisturbed, &next));
    println!("the next 2,000 reads hit {after:.1}% after the scan, and {without:.1}% without it");
    assert!(without - after < 5.0);
}
