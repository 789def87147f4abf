//! Time that runs backwards: the leader's clock, or the database itself.

use std::collections::BTreeSet;

use taograph_proto::v1;

use super::fills::hold_a_fill;
use crate::harness::*;

#[test]
fn ids_repeat_when_the_clock_steps_back() {
    on_every_database(async |server| {
        let site = Site::start(server, nodes()).await;
        let mut ids = BTreeSet::new();
        let mut take_ids = async || {
            let reserve = v1::ReserveIdsRequest { near: Some(1), ..reserve_ids(5) };
            let mut fresh = site.a.call(reserve).await.unwrap().ids;
            let user = site.a.call(v1::AddObjectRequest { near: Some(1), ..new_user() }).await;
            fresh.push(user.unwrap().object.unwrap().id);
            // Nothing in the tables now shows that these ids are taken.
            site.a.call(delete_object(fresh[5])).await.unwrap();
            assert!(fresh.into_iter().all(|id| ids.insert(id)));
        };
        take_ids().await;
        site.a.create(1, 1).await;

        // All that was written is now a day ahead of the clock.
        site.cluster.leaders[0].kill().await.unwrap();
        site.sql(
            "UPDATE tao_shards SET position = position + 86400000000;
             UPDATE tao_objects SET version = version + 86400000000",
        )
        .await;
        site.cluster.leaders[0].restart().await.unwrap();

        let before = site.integer("SELECT version FROM tao_objects").await;
        let updated = site.a.call(update_object(1, numbered(2))).await.unwrap().object.unwrap();
        site.a.call(delete_object(1)).await.unwrap();
        let again = site.a.call(add_user(1, numbered(3))).await.unwrap();
        assert!(before < updated.version && updated.version < again.object.unwrap().version);
        assert_eq!(site.b.number(1, &again.token).await, Some(3));
        take_ids().await;
    });
}

/// Warms both followers with writes that a restore then takes back. `before_restore` gets the id of
/// a cold object, whose number goes back from 2 to 1.
async fn restore_under_warm_caches<T>(
    site: &Site,
    before_restore: impl AsyncFnOnce(i64) -> T,
) -> T {
    const COLD: i64 = 4;
    site.a.create(0, 1).await;
    site.a.create(COLD, 1).await;
    site.a.call(add_assoc(0, "likes", 1)).await.unwrap();
    let dump = site.databases[0].dump().await.unwrap();
    let lost = [
        site.a.set(0, 2).await,
        site.a.set(COLD, 2).await,
        site.a.create(1, 2).await,
        site.a.call(add_assoc(0, "likes", 3)).await.unwrap().token,
    ];
    let (token, state) = (lost.join(","), async |graph: &Graph, token: &str| {
        let count = async |id1, atype| {
            let request =
                v1::CountAssocsRequest { token: token.into(), ..count_assocs(id1, atype) };
            graph.call(request).await.unwrap().count
        };
        let numbers = [graph.number(0, token).await, graph.number(1, token).await];
        (numbers, [count(0, "likes").await, count(3, "liked_by").await])
    });
    for graph in site.followers() {
        assert_eq!(state(graph, &token).await, ([Some(2), Some(2)], [2, 1]));
    }

    let result = before_restore(COLD).await;
    site.databases[0].restore(&dump).await.unwrap();
    for graph in site.followers() {
        let restored = ([Some(1), None], [1, 0]);
        until("the lost writes are dropped", async || state(graph, "").await == restored).await;
        assert_eq!(state(graph, &token).await, restored);
        assert_eq!(graph.number(COLD, &token).await, Some(1));
    }
    // The outbox goes on from where the dump left it.
    assert!(site.b.call(add_assoc(0, "likes", 3)).await.unwrap().created);
    assert_eq!(site.a.length(3, "liked_by").await, 1);
    result
}

#[test]
fn a_restore_leaves_caches_ahead_of_the_database() {
    on_every_database(async |server| {
        let site = Site::start(server, nodes().shards(2)).await;
        restore_under_warm_caches(&site, async |_| ()).await;
    });
}

#[test]
fn a_fill_from_before_a_restore_lands_after_it() {
    on_one_server(async |server| {
        let site = Site::start(server, nodes().shards(2).proxied()).await;
        let held =
            restore_under_warm_caches(&site, async |cold| (cold, hold_a_fill(&site, cold).await));
        let (cold, read) = held.await;
        assert!(read.await.unwrap().is_some());
        assert_eq!(site.a.number(cold, "").await, Some(1));
    });
}

#[test]
fn a_restore_while_the_leader_is_down_goes_unnoticed() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().shards(2)).await;
        site.a.create(0, 1).await;
        let dump = site.databases[0].dump().await.unwrap();
        let lost = site.a.set(0, 2).await;
        assert_eq!(site.b.number(0, &lost).await, Some(2));
        site.cluster.leaders[0].kill().await.unwrap();
        site.databases[0].restore(&dump).await.unwrap();

        // A write takes the position past the lost one before this follower is back.
        site.cluster.followers[1].pause();
        site.cluster.leaders[0].restart().await.unwrap();
        let token = site.a.create(2, 1).await;
        site.cluster.followers[1].resume();
        assert_eq!(site.b.number(0, &token).await, Some(1));
        assert_eq!(site.b.number(0, &lost).await, Some(1));
    });
}
