//! The existence filter keeps unused ids from the database, and never hides an object of ours.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use taograph_client::{AddObject, Client, Fields};
use taograph_lab::{Cluster, ClusterBuilder, Dialect, Server, wait_until};

use crate::rig::{Rig, any_server, existing, numbers, size};

const UNUSED: i64 = 1 << 40;

fn filtered() -> ClusterBuilder {
    Cluster::builder().leader_flags(["--existence-filter", "--cache-size=16MiB", "--absent-ttl=1h"])
}

async fn insert(rig: &Rig, ids: Range<i64>) -> Result<()> {
    let (user, ids) = (rig.number("user").await?, numbers(ids));
    rig.sql(&format!("INSERT INTO tao_objects (id, otype) SELECT n, {user} FROM {ids}")).await
}

async fn add(client: &Client, ids: Range<i64>) -> Result<()> {
    client.write(ids.map(|id| AddObject::new("user", Fields::default()).id(id).into())).await?;
    Ok(())
}

/// Waits until the leader of follower `index` answers for unused ids without the database.
async fn in_use(rig: &Rig, index: usize) -> Result<()> {
    wait_until("the filter is in use", || async {
        let (first, before) =
            (rand::random_range(2 * UNUSED..1 << 50), rig.leaders_of(index).await?);
        existing(&rig.followers[index], first..first + 20).await?;
        Ok(rig.leaders_of(index).await?[0].fills - before[0].fills < 10)
    })
    .await
}

async fn assert_shields(rig: &Rig, probes: i64) -> Result<()> {
    let before = rig.database_reads().await?;
    assert_eq!(existing(&rig.client, UNUSED..UNUSED + probes).await?, 0);
    let reached = rig.database_reads().await? - before;
    println!("{reached} of {probes} unused ids reached the database");
    assert!(reached < probes as u64 / 100);
    Ok(())
}

#[tokio::test]
async fn it_stops_unused_ids_and_misses_no_object_written_while_it_is_built() -> Result<()> {
    let rig = Rig::start(&any_server()?, filtered()).await?;
    let stored = 1_000_000..1_000_000 + size(100_000, 1_000_000);
    insert(&rig, stored.clone()).await?;

    // The scan goes up the ids, so it soon leaves these behind.
    let (written, built) = (Cell::new(0), Cell::new(false));
    let write = async {
        while !built.get() {
            add(&rig.client, written.get()..written.get() + 5).await?;
            written.set(written.get() + 5);
        }
        anyhow::Ok(())
    };
    let build = async {
        rig.reconcile(false).await?;
        in_use(&rig, 0).await?;
        built.set(true);
        Ok(())
    };
    tokio::try_join!(write, build)?;

    assert_eq!(existing(&rig.client, 0..written.get()).await?, written.get());
    for first in stored.step_by(10_000) {
        assert_eq!(existing(&rig.client, first..first + 100).await?, 100);
    }
    assert_shields(&rig, size(10_000, 1_000_000)).await
}

#[tokio::test]
async fn it_grows_with_the_objects() -> Result<()> {
    let (rig, objects) = (Rig::start(&Server::sqlite(), filtered()).await?, size(10_000, 300_000));
    in_use(&rig, 0).await?;
    for first in (0..objects).step_by(1_000) {
        add(&rig.client, first..first + 1_000).await?;
    }
    assert_eq!(existing(&rig.client, 0..objects).await?, objects);
    assert_shields(&rig, 10_000).await
}

#[tokio::test]
async fn it_knows_another_leaders_objects_even_across_a_break_in_the_log() -> Result<()> {
    let server = any_server()?;
    if server.dialect() == Dialect::Sqlite {
        println!("skipped: two leaders need a database server");
        return Ok(());
    }
    let rig = Rig::start(&server, filtered().leaders(2).followers(2).proxied()).await?;
    rig.cluster.link(0, 1).cut();
    rig.cluster.link(1, 0).cut();
    wait_until("each follower has one leader", || async {
        Ok(rig.leaders_of(0).await?.len() + rig.leaders_of(1).await?.len() == 2)
    })
    .await?;
    let (here, there) = (&rig.followers[0], &rig.followers[1]);
    let exists =
        async |id| anyhow::Ok(here.get_object(id).max_staleness(Duration::ZERO).await?.is_some());
    in_use(&rig, 0).await?;
    for id in 0..20 {
        // A large object is logged as an invalidation only.
        there.add_object("user", [("text", "x".repeat(id as usize * 500))]).id(id).await?;
        assert!(exists(id).await?, "object {id}");
    }

    rig.cluster.leaders[0].pause();
    add(there, 20..60).await?;
    rig.sql("DELETE FROM tao_log").await?;
    rig.cluster.leaders[0].resume();
    assert!(exists(20).await?);
    assert_eq!(existing(here, 20..40).await?, 20);
    in_use(&rig, 0).await?;
    assert_eq!(existing(here, 40..60).await?, 20);
    Ok(())
}

#[tokio::test]
async fn a_row_inserted_in_sql_is_hidden_until_reconcile() -> Result<()> {
    for server in Server::for_tests()? {
        let rig = Rig::start(&server, filtered()).await?;
        in_use(&rig, 0).await?;
        insert(&rig, 0..30).await?;
        assert_eq!(existing(&rig.client, 0..10).await?, 0, "{server}");
        assert_eq!(rig.reconcile(true).await?.healed(), 0, "{server}");
        assert_eq!(existing(&rig.client, 0..10).await?, 0, "{server}");

        rig.reconcile(false).await?;
        assert_eq!(existing(&rig.client, 0..20).await?, 20, "{server}");
        in_use(&rig, 0).await?;
        assert_eq!(existing(&rig.client, 20..30).await?, 10, "{server}");
    }
    Ok(())
}

#[tokio::test]
async fn the_background_sweeps_build_it_again() -> Result<()> {
    let cluster = filtered().leader_flags(["--reconcile-every=200ms"]);
    let rig = Rig::start(&Server::sqlite(), cluster).await?;
    // Each id is asked for once, so that only a new filter can show it, and no sweep of the cache.
    let next = Cell::new(0);
    let next_shows = || async {
        anyhow::Ok(rig.client.get_object(next.replace(next.get() + 1)).await?.is_some())
    };
    wait_until("the filter hides a row", || async {
        insert(&rig, next.get()..next.get() + 1).await?;
        Ok(!next_shows().await?)
    })
    .await?;
    insert(&rig, next.get()..next.get() + 10_000).await?;
    // One alone could be a false positive.
    let three_show =
        || async { Ok(next_shows().await? && next_shows().await? && next_shows().await?) };
    wait_until("the inserted rows show", three_show).await
}
