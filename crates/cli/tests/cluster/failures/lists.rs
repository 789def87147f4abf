//! Paging and counting.

use futures::future::join_all;
use taograph_lab::Server;
use taograph_proto::v1;

use crate::harness::*;

/// Pages the list of `id1`, and adds edges of the same time and of others meanwhile.
async fn page_while_adding(site: &Site, id1: i64, limit: i32, oldest_first: bool) -> Vec<i64> {
    let mut request = v1::ListAssocsRequest { limit, oldest_first, ..list_assocs(id1, "viewed") };
    let mut seen = Vec::new();
    for turn in 0.. {
        let page = site.a.call(request.clone()).await.unwrap();
        seen.extend(id2s(&page.assocs));
        if page.next_page_token.is_empty() {
            break;
        }
        request.page_token = page.next_page_token;
        if turn % 12 == 0 {
            let (id2, time) = (turn / 12 + [0, 2_000][turn as usize / 12 % 2], 4 + turn / 12 % 3);
            let edge = v1::AddAssocRequest {
                time: Some(time),
                if_absent: true,
                ..add_assoc(id1, "viewed", id2)
            };
            request.token = site.b.call(edge).await.unwrap().token;
        }
    }
    seen
}

async fn each_tied_edge_comes_once(server: &Server, cache: &str) {
    let site = Site::start(server, nodes().leader_flags([cache]).follower_flags([cache])).await;
    let ways = [1, 2, 7].into_iter().flat_map(|limit| [(limit, false), (limit, true)]);
    let each = (0..).zip(ways).map(async |(id1, (limit, oldest_first))| {
        let edge =
            v1::AddAssocRequest { time: Some(5), fields: sized(64), ..add_assoc(id1, "viewed", 0) };
        site.a.add_edges(edge, 1_000..1_128).await;
        let mut seen = page_while_adding(&site, id1, limit, oldest_first).await;
        seen.retain(|id2| (1_000..1_128).contains(id2));
        if !oldest_first {
            seen.reverse();
        }
        assert_eq!(seen, Vec::from_iter(1_000..1_128), "by {limit}");
    });
    join_all(each).await;
}

#[test]
fn paging_breaks_on_tied_times_when_cold() {
    // These caches cannot hold the list, so every page comes from the database.
    on_every_database(async |server| each_tied_edge_comes_once(server, "--cache-size=4KiB").await);
}

#[test]
fn paging_breaks_on_tied_times_when_warm() {
    on_sqlite(async |server| each_tied_edge_comes_once(server, "--cache-size=1GiB").await);
}

#[test]
fn a_reply_passes_4_mib() {
    on_every_database(async |server| {
        let site = Site::start(server, nodes()).await;
        let edge = v1::AddAssocRequest {
            time: Some(5),
            fields: sized(1_000),
            ..add_assoc(1, "viewed", 0)
        };
        let token = site.a.add_edges(edge, 0..6_000).await;
        for oldest_first in [true, false] {
            let token = token.clone();
            let all = v1::ListAssocsRequest {
                limit: 6_000,
                oldest_first,
                token,
                ..list_assocs(1, "viewed")
            };
            let pages = site.b.pages(all).await;
            let in_order = (0..6_000).map(|n| if oldest_first { n } else { 5_999 - n });
            assert_eq!(pages.len(), 2);
            assert!(pages.concat().into_iter().eq(in_order));
        }
    });
}

#[test]
fn a_count_drifts_below_zero() {
    on_every_database(async |server| {
        let site = Site::with_rival_leaders(server, nodes().shards(2)).await;
        let lengths = async |graph: &Graph| {
            let inverse = graph.length(2, "liked_by").await + graph.length(3, "liked_by").await;
            (graph.length(1, "likes").await, inverse)
        };
        for graph in site.followers() {
            assert_eq!(lengths(graph).await, (0, 0));
        }
        // Each racer sums what its own calls say that they did.
        let racers = (0..8).map(async |racer: usize| {
            let (graph, mut net) = (site.followers()[racer % 2], 0);
            for turn in racer..racer + 15 {
                let post = 2 + turn as i64 % 2;
                net += match turn % 3 {
                    0 => i64::from(graph.call(add_assoc(1, "likes", post)).await.unwrap().created),
                    1 => -i64::from(
                        graph.call(delete_assoc(post, "liked_by", 1)).await.unwrap().deleted,
                    ),
                    _ => {
                        i64::from(graph.call(add_assoc(post, "liked_by", 1)).await.unwrap().created)
                    }
                };
            }
            net
        });
        let net: i64 = join_all(racers).await.into_iter().sum();
        for graph in site.followers() {
            assert_eq!(lengths(graph).await, (net, net));
        }
        assert_eq!(site.integer("SELECT coalesce(sum(count), 0) FROM tao_counts").await, 2 * net);
    });
}

#[test]
fn a_wrong_count_hides_rows() {
    on_every_database(async |server| {
        let site = Site::start(server, nodes()).await;
        let viewed = site.type_number("viewed").await;
        // No count for the first list, and wrong ones for the others.
        site.sql(&format!(
            "INSERT INTO tao_assocs (id1, atype, id2) VALUES (1, {viewed}, 9), (2, {viewed}, 9), (3, {viewed}, 9);
             INSERT INTO tao_counts VALUES (2, {viewed}, -1), (3, {viewed}, 7000)"
        ))
        .await;
        for id1 in 1..=3 {
            assert_eq!(site.a.length(id1, "viewed").await, 1);
            assert_eq!(
                id2s(&site.b.call(get_assocs(id1, "viewed", vec![9])).await.unwrap().assocs),
                [9]
            );
        }
    });
}
