//! Followers that are cut off, for a moment or for long.

use std::time::Duration;

use taograph_proto::v1;

use crate::harness::*;

#[test]
fn invalidations_stop_with_the_connection() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        for id in 0..2 {
            assert_eq!(site.b.number(id, &site.a.create(id, 0).await).await, Some(0));
        }
        let link = site.cluster.link(1, 0);
        link.stall();
        site.a.set(0, 1).await;
        link.cut();
        site.a.set(0, 2).await;
        assert_eq!(site.b.number(0, "").await, Some(0));
        link.heal();
        until("it has caught up", async || site.b.number(0, "").await == Some(2)).await;

        // Here no socket closes, so only the silence shows.
        link.black_hole();
        site.a.set(0, 3).await;
        link.heal();
        until("it has caught up again", async || site.b.number(0, "").await == Some(3)).await;
        assert_eq!(site.b.number(1, "").await, Some(0));
        assert_eq!(site.b.counters().await.misses, 2, "it has kept both entries");
    });
}

#[test]
fn an_abandoned_dial_hides_a_follower_from_status_and_sweeps() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        let link = site.cluster.link(1, 0);
        for _ in 0..2 {
            // Several attempts to dial pile up, and then reach the leader together.
            link.cut();
            link.stall();
            tokio::time::sleep(Duration::from_secs(1)).await;
            link.heal();
            site.b.fresh_number(1).await;
            until("the leader lists both followers", async || {
                let status = site.a.admin().get_status(v1::GetStatusRequest::default()).await;
                status.unwrap().into_inner().followers.len() == 2
            })
            .await;
        }
    });
}

#[test]
fn a_subscriber_is_lost_in_a_bulk_load() {
    on_sqlite(async |server| {
        let nodes = nodes().shards(8).leader_flags(["--log-retention=1s"]);
        let site = Site::start(server, nodes).await;
        for id in 0..2 {
            assert_eq!(site.b.number(id, &site.a.create(id, 0).await).await, Some(0));
        }
        site.cluster.followers[1].pause();

        // Far more than the sockets and the leader's newest records can hold.
        let edge = v1::AddAssocRequest { fields: sized(1 << 16), ..add_assoc(0, "viewed", 0) };
        let memory = || site.cluster.leaders[0].process().resident_memory().unwrap();
        site.a.add_edges(edge.clone(), 0..96).await;
        let before = memory();
        site.a.add_edges(edge, 96..672).await;
        let grown = memory().saturating_sub(before);
        assert!(grown < 28 << 20, "the leader grew by {grown} bytes over 36 MiB of changes");
        site.a.set(0, 1).await;
        until("the log is trimmed", async || {
            site.integer("SELECT count(*) FROM tao_log").await == 0
        })
        .await;

        site.cluster.followers[1].resume();
        let b = Graph::at(&site.cluster.followers[1].address());
        until("it has started afresh", async || b.number(0, "").await == Some(1)).await;
        assert_eq!(b.number(1, "").await, Some(0));
        assert_eq!(b.counters().await.misses, 3, "only the shard that it lost is refilled");
        assert_eq!(b.call(count_assocs(0, "viewed")).await.unwrap().count, 672);
    });
}

/// Asserts what the first follower can and cannot do, having read object 1 before it was cut off.
async fn serves_only_what_it_holds(site: &Site, token: &str) {
    let held = async || {
        let request = v1::GetObjectRequest { token: token.into(), ..get_object(1) };
        let response = site.a.call(request).await.unwrap();
        assert_eq!(number_in(response.object), Some(1));
        Duration::try_from(response.staleness.unwrap()).unwrap()
    };
    site.a.in_vain(get_object(2)).await;
    site.a.in_vain(v1::GetObjectRequest { max_staleness: FRESH, ..get_object(1) }).await;
    site.a.in_vain(add_assoc(1, "likes", 2)).await;
    // Longer than any node waits for another before it takes it for dead.
    until("its answers have aged", async || held().await > Duration::from_secs(3)).await;
    assert!(site.cluster.followers[0].is_serving().await);
}

#[test]
fn a_dead_leader_takes_cached_reads_with_it() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        let token = site.a.create(1, 1).await;
        site.a.number(1, "").await;
        site.cluster.leaders[0].kill().await.unwrap();
        serves_only_what_it_holds(&site, &token).await;

        site.cluster.leaders[0].restart().await.unwrap();
        let misses = site.a.counters().await.misses;
        assert_eq!(site.a.number(1, &site.b.set(1, 2).await).await, Some(2));
        assert_eq!(site.a.counters().await.misses, misses);
    });
}

#[test]
fn a_dead_database_takes_cached_reads_with_it() {
    on_one_server(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        let token = site.a.create(1, 1).await;
        site.a.number(1, "").await;
        site.cluster.database_link(0, 0).cut();
        serves_only_what_it_holds(&site, &token).await;

        site.cluster.heal();
        assert_eq!(site.a.number(1, &site.b.set(1, 2).await).await, Some(2));
    });
}

#[test]
fn a_follower_with_no_leader_serves_past_the_ttl() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().leader_flags(["--ttl=500ms"])).await;
        site.a.create(1, 1).await;
        site.a.number(1, "").await;
        site.cluster.leaders[0].kill().await.unwrap();
        tokio::time::sleep(Duration::from_millis(500)).await;
        site.a.in_vain(get_object(1)).await;
    });
}
