//! Resident memory stays within 1.25 × `--cache-size` + 64 MiB.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use taograph_lab::Cluster;

use crate::rig::{Rig, any_server, existing, is_full, numbers, size};

const MIB: i64 = 1 << 20;
/// What an absent object counts for.
const TINY_BYTES: i64 = 88;
const HUGE_BYTES: i64 = 1_000_000;
const LIST_EDGES: i64 = 100;

/// Runs `load`, and checks the most memory that each node had meanwhile.
async fn watched(
    rig: &Rig,
    cache: i64,
    what: &str,
    load: impl Future<Output = Result<()>>,
) -> Result<()> {
    let mut peaks = [0; 2];
    let watch = async {
        loop {
            for (peak, node) in peaks.iter_mut().zip(rig.cluster.nodes()) {
                *peak = node.process().resident_memory()?.max(*peak);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! { result = load => result, result = watch => result }?;
    let ([leader, follower], limit) =
        (peaks.map(|peak| peak as i64 / MIB), cache * 5 / 4 / MIB + 64);
    println!("{what}: leader {leader} MiB, follower {follower} MiB, limit {limit} MiB");
    // A debug build's own code takes much of the allowance.
    assert!(leader.max(follower) < limit + if cfg!(debug_assertions) { 32 } else { 0 });
    Ok(())
}

#[tokio::test]
async fn tiny_entries_then_huge_ones_and_their_sweep_stay_within_the_limit() -> Result<()> {
    let cache = size(4, 64) * MIB;
    let flag = format!("--cache-size={cache}");
    // The filter only makes absences quicker to come by.
    let cluster = Cluster::builder().leader_flags([&flag, "--existence-filter", "--absent-ttl=1h"]);
    let rig = Rig::start(&any_server()?, cluster.follower_flags([&flag])).await?;
    let (user, viewed) = (rig.number("user").await?, rig.number("viewed").await?);
    let (tiny, huge) =
        (size(cache * 5 / 4, cache * 10) / TINY_BYTES, size(64, cache * 10 / HUGE_BYTES));
    let data = |bytes: i64| format!("'{{\"text\":\"{}\"}}'", "x".repeat(bytes as usize));
    rig.sql(&format!(
        "INSERT INTO tao_objects (id, otype, data) SELECT n, {user}, {} FROM {};
         INSERT INTO tao_assocs (id1, atype, id2, data) SELECT n % {huge}, {viewed}, n, {} FROM {}",
        data(HUGE_BYTES),
        numbers(0..huge),
        data(HUGE_BYTES / LIST_EDGES),
        numbers(0..huge * LIST_EDGES),
    ))
    .await?;
    rig.reconcile(false).await?;
    rig.restart_leaders().await?;

    let read_tiny = async || {
        assert_eq!(existing(&rig.client, huge..huge + tiny).await?, 0);
        assert!(rig.follower_status(0).await?.evictions > 0);
        Ok(())
    };
    let read_objects = async || {
        let read = async |id| {
            assert!(rig.client.get_object(id).await?.is_some());
            anyhow::Ok(())
        };
        stream::iter(0..huge).map(read).buffer_unordered(size(1, 4)).try_collect().await
    };
    let read_lists = async {
        let read = async |id| {
            assert_eq!(rig.client.list_assocs(id, "viewed").await?.assocs.len() as i64, LIST_EDGES);
            anyhow::Ok(())
        };
        stream::iter(0..huge).map(read).buffer_unordered(size(1, 4)).try_collect().await
    };
    if is_full() {
        watched(&rig, cache, &format!("{huge} objects of 1 MB"), read_objects()).await?;
        // They would outlast a scan, and leave tiny entries only a corner of the cache.
        rig.cluster.followers[0].restart().await?;
        rig.restart_leaders().await?;
    }
    watched(&rig, cache, &format!("{tiny} absent ids"), read_tiny()).await?;
    watched(&rig, cache, &format!("then {huge} objects of 1 MB"), read_objects()).await?;
    watched(&rig, cache, &format!("then {huge} lists of 1 MB"), read_lists).await?;
    watched(&rig, cache, "then a sweep", async { rig.reconcile(true).await.map(drop) }).await?;

    for node in [rig.follower_status(0).await?, rig.leaders_of(0).await?.remove(0)] {
        assert!((node.capacity / 2..=node.capacity).contains(&node.bytes), "{node:?}");
    }
    Ok(())
}
