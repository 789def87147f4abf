//! Misses, and what may go wrong before their answers are held.

use std::time::Duration;

use futures::future::join_all;
use taograph_proto::v1;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::harness::*;

/// Starts a read of the cold object `id` through the first follower, and has the database's answer
/// held on its way to the leader, while the leader's other connections work.
///
/// If the database is slow, the answer may slip through: see whether the read has finished.
pub async fn hold_a_fill(site: &Site, id: i64) -> JoinHandle<Option<i64>> {
    let link = site.cluster.database_link(0, 0);
    let (fills, a) = (site.leader_counters().await.fills, site.a.clone());
    link.stall();
    let read = tokio::spawn(async move { a.number(id, "").await });
    until("the leader has asked", async || site.leader_counters().await.fills > fills).await;
    link.heal();
    link.delay(Duration::from_millis(1_400), Duration::ZERO);
    sleep(Duration::from_millis(200)).await;
    link.heal();
    read
}

#[test]
fn a_slow_fill_stores_a_stale_value() {
    on_every_server(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        for id in 0.. {
            assert!(id < 30, "the fill was never overtaken");
            site.a.create(id, 1).await;
            let slow = hold_a_fill(&site, id).await;
            let token = site.a.set(id, 2).await;
            let was_overtaken = !slow.is_finished();

            // These arrive while the old fill is in flight, and the others after it has landed.
            let early = tokio::join!(site.a.number(id, ""), site.b.number(id, &token));
            assert_eq!(early, (Some(2), Some(2)));
            let had_the_old_value = slow.await.unwrap() == Some(1);
            for graph in site.followers() {
                assert_eq!(graph.number(id, "").await, Some(2));
            }
            if was_overtaken && had_the_old_value {
                break;
            }
        }
    });
}

#[test]
fn a_cached_absence_hides_a_new_row() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().leader_flags(["--absent-ttl=1h"])).await;
        for _cold_then_warm in 0..2 {
            assert_eq!([site.b.number(1, "").await, site.b.number(2, "").await], [None; 2]);
            assert_eq!(site.b.length(1, "likes").await, 0);
            assert_eq!(site.b.counters().await.misses, 3);
        }

        assert_eq!(site.b.number(1, &site.a.create(1, 1).await).await, Some(1));
        site.a.create(2, 2).await;
        until("it is found with no token", async || site.b.number(2, "").await == Some(2)).await;
        let token = site.a.call(add_assoc(1, "likes", 2)).await.unwrap().token;
        let likes = v1::ListAssocsRequest { token, ..list_assocs(1, "likes") };
        assert_eq!(site.b.pages(likes).await, [[2]]);
    });
}

#[test]
fn a_database_error_is_cached_as_absence() {
    on_every_server(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        site.a.create(1, 1).await;
        site.a.create(2, 2).await;
        site.a.call(add_assoc(1, "likes", 2)).await.unwrap();

        site.cluster.database_link(0, 0).cut();
        site.a.in_vain(get_object(1)).await;
        site.a.in_vain(count_assocs(1, "likes")).await;
        site.cluster.heal();
        assert_eq!(site.a.number(1, "").await, Some(1));
        assert_eq!(site.a.length(1, "likes").await, 1);

        // Here the database answers, with an error.
        site.sql("ALTER TABLE tao_objects RENAME TO away").await;
        site.a.in_vain(get_object(2)).await;
        site.sql("ALTER TABLE away RENAME TO tao_objects").await;
        assert_eq!(site.a.number(2, "").await, Some(2));
    });
}

#[test]
fn one_cancellation_fails_a_shared_fill() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        site.a.create(1, 1).await;
        site.cluster.link(0, 0).stall();
        let reader = || {
            let a = site.a.clone();
            tokio::spawn(async move { a.number(1, "").await })
        };
        let waiting = async |count| site.a.counters().await.misses == count;
        let first = reader();
        until("the first reader waits", async || waiting(1).await).await;
        let others: Vec<_> = (0..49).map(|_| reader()).collect();
        until("all readers wait", async || waiting(50).await).await;

        first.abort();
        assert!(first.await.unwrap_err().is_cancelled());
        // This call follows the cancellation on the same connection.
        assert!(waiting(50).await);
        site.cluster.heal();
        assert!(join_all(others).await.into_iter().all(|read| read.unwrap() == Some(1)));
        assert_eq!(site.leader_counters().await.fills, 1);
    });
}
