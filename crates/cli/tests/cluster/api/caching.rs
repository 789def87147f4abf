//! How the caches shield the database, by the nodes' own counters.

use futures::future::join_all;
use taograph_proto::v1;

use crate::harness::*;

/// Makes `count` copies of `request` through each follower, all at once.
async fn stampede(site: &Site, request: impl Rpc, count: usize) {
    let calls = vec![request.into_call(); count];
    let each = site.followers().map(async |graph| {
        let mut pipe = graph.pipe().await;
        for frame in calls.chunks(1_000) {
            assert!(pipe.exchange(frame.to_vec(), "").await.0.iter().all(Result::is_ok));
        }
    });
    join_all(each).await;
}

#[test]
fn a_stampede_on_a_cold_or_missing_key_costs_one_database_read() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().leader_flags(["--absent-ttl=1h"])).await;
        site.a.create(1, 1).await;
        stampede(&site, get_object(1), 500).await;
        assert_eq!(site.leader_counters().await.fills, 1);
        stampede(&site, get_object(2), 5_000).await;
        assert_eq!(site.leader_counters().await.fills, 2);
        stampede(&site, list_assocs(1, "likes"), 500).await;
        assert_eq!(site.leader_counters().await.fills, 3);
    });
}

#[test]
fn an_edge_of_a_list_too_long_to_hold_is_a_hit_the_second_time_and_under_writes() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        let viewed = site.type_number("viewed").await;
        site.sql(&format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
             INSERT INTO tao_assocs (id1, atype, id2) SELECT 1, {viewed}, 2 * i FROM n;
             INSERT INTO tao_counts VALUES (1, {viewed}, 100000)"
        ))
        .await;
        let found = async |token: &str| {
            let one = async |id2| {
                let request = v1::GetAssocsRequest {
                    token: token.into(),
                    ..get_assocs(1, "viewed", vec![id2])
                };
                site.b.call(request).await.unwrap().assocs.len()
            };
            [one(10).await, one(11).await]
        };
        assert_eq!(found("").await, [1, 0]);
        let misses = site.b.counters().await.misses;
        assert_eq!(found("").await, [1, 0]);

        site.a.call(delete_assoc(1, "viewed", 10)).await.unwrap();
        let add = v1::AddAssocRequest { time: Some(0), ..add_assoc(1, "viewed", 11) };
        assert_eq!(found(&site.a.call(add).await.unwrap().token).await, [0, 1]);
        assert_eq!(site.b.counters().await.misses, misses);
    });
}

#[test]
fn the_ttl_alone_ends_an_answer_that_sql_has_made_stale() {
    on_sqlite(async |server| {
        const TTL: std::time::Duration = std::time::Duration::from_secs(1);
        let site = Site::start(server, nodes().leader_flags(["--ttl=1s", "--absent-ttl=1s"])).await;
        site.a.create(1, 1).await;
        site.a.call(add_assoc(1, "viewed", 2)).await.unwrap();
        let state = async |graph: &Graph| {
            let count = graph.call(count_assocs(1, "viewed")).await.unwrap().count;
            (graph.number(1, "").await, graph.number(2, "").await, count)
        };
        assert_eq!(state(&site.a).await, (Some(1), None, 1));
        site.sql("UPDATE tao_objects SET id = 2; DELETE FROM tao_assocs").await;
        let changed = tokio::time::Instant::now();

        // The second follower copies the leader's entries late in their life, and gets only the rest.
        tokio::time::sleep_until(changed + TTL / 2).await;
        state(&site.b).await;
        tokio::time::sleep_until(changed + TTL).await;
        for graph in [&site.b, &site.a] {
            assert_eq!(state(graph).await, (None, Some(1), 0));
        }
    });
}

#[test]
fn an_entry_in_use_is_refreshed_with_no_miss() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().leader_flags(["--ttl=1500ms"])).await;
        site.a.create(1, 1).await;
        // A busy machine may let the entry lapse, so the first renewal need not be the one.
        until("a fill has come that no miss asked for", async || {
            assert_eq!(site.a.number(1, "").await, Some(1));
            let counters = site.a.counters().await;
            counters.fills > counters.misses
        })
        .await;
        until("the leader has read again", async || site.leader_counters().await.fills > 1).await;
    });
}
