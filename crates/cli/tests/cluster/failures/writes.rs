//! Writes that race, are given up, or come again.

use std::time::Duration;

use futures::future::join_all;
use taograph_lab::Dialect;
use taograph_proto::v1;

use crate::harness::*;

#[test]
fn writers_deadlock_on_one_row() {
    on_every_database(async |server| {
        let site = Site::with_rival_leaders(server, nodes().shards(4)).await;
        let likes = (0..50).map(|user| [(); 2].map(|()| add_assoc(user, "likes", 25)));
        let friends = (100..120)
            .map(|user| [add_assoc(user, "friend", 2 * user), add_assoc(2 * user, "friend", user)]);
        let races = likes.chain(friends).map(async |[one, other]| {
            let (one, other) = tokio::join!(site.a.call(one), site.b.call(other));
            assert_ne!(one.unwrap().created, other.unwrap().created);
        });
        join_all(races).await;
        assert_eq!(site.a.length(25, "liked_by").await, 50);
        assert_eq!(site.integer("SELECT count(*) FROM tao_assocs").await, 140);
        assert_eq!(site.integer("SELECT sum(count) FROM tao_counts").await, 140);
    });
}

#[test]
fn a_cancelled_call_poisons_the_pool() {
    on_every_server(async |server| {
        // Rivals make each other take locks, and so hold transactions open.
        let site = Site::with_rival_leaders(server, nodes()).await;
        for leader in 0..2 {
            site.cluster.database_link(leader, 0).delay(Duration::from_millis(10), Duration::ZERO);
        }
        let writers = (0..8).map(async |writer: i64| {
            let (graph, mut acknowledged) = (site.followers()[writer as usize % 2], Vec::new());
            for turn in 0..12 {
                let id2 = 100 * writer + turn;
                let deadline = [1, 1, 25, 60_000][(writer + turn) as usize % 4];
                let hasty = graph.within(Duration::from_millis(deadline));
                let outcome = hasty.call(add_assoc(1, "viewed", id2)).await;
                assert!(outcome.is_ok() || deadline < 60_000, "{outcome:?}");
                acknowledged.extend(outcome.map(|_| id2));
            }
            acknowledged
        });
        let acknowledged = join_all(writers).await.concat();
        assert!(acknowledged.len() < 96, "no call was cancelled");
        site.cluster.heal();

        for graph in site.followers() {
            graph.call(add_assoc(2, "viewed", 1)).await.unwrap();
            let found = graph.call(get_assocs(1, "viewed", acknowledged.clone())).await.unwrap();
            assert_eq!(found.assocs.len(), acknowledged.len());
        }
        let open = match server.dialect() {
            Dialect::Postgres => {
                "SELECT count(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND state LIKE 'idle in transaction%'"
            }
            _ => {
                "SELECT count(*) FROM information_schema.innodb_trx JOIN information_schema.processlist
                 ON id = trx_mysql_thread_id WHERE db = database() AND command = 'Sleep'"
            }
        };
        until("no transaction is open", async || site.integer(open).await == 0).await;
        let uncounted = "SELECT (SELECT count(*) FROM tao_assocs) - sum(count) FROM tao_counts";
        assert_eq!(site.integer(uncounted).await, 0);
    });
}

#[test]
fn a_retried_create_makes_two_objects() {
    on_every_database(async |server| {
        let site = Site::with_rival_leaders(server, nodes().shards(4)).await;
        let creates = (0..16).map(async |n| {
            let create = v1::AddObjectRequest { request_id: format!("create {n}"), ..new_user() };
            let (first, racing) =
                tokio::join!(site.a.call(create.clone()), site.b.call(create.clone()));
            let [first, racing, later] =
                [first, racing, site.b.call(create).await].map(|it| it.unwrap().object.unwrap());
            assert_eq!([&racing, &later], [&first; 2]);
        });
        join_all(creates).await;
        assert_eq!(site.integer("SELECT count(*) FROM tao_objects").await, 16);
    });
}

#[test]
fn a_lost_reply_to_a_commit_doubles_a_write() {
    on_every_server(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        assert_eq!(site.b.length(1, "likes").await, 0);
        let trap = site.cluster.database_link(0, 0).drop_next_commit_reply();
        assert!(site.a.call(add_assoc(1, "likes", 2)).await.unwrap().created);
        trap.sprung().await.unwrap();
        assert_eq!(site.b.length(1, "likes").await, 1);

        let trap = site.cluster.database_link(0, 0).drop_next_commit_reply();
        let user = site.a.call(new_user()).await.unwrap().object.unwrap();
        trap.sprung().await.unwrap();
        let stored = site.databases[0].query("SELECT id FROM tao_objects").await.unwrap();
        assert_eq!(stored, [[user.id.to_string()]]);
    });
}

#[test]
fn a_retry_overtakes_the_inverse() {
    on_every_database(async |server| {
        let site = Site::on_databases(server, 2, nodes().shards(2)).await;
        assert_eq!(site.b.length(1, "liked_by").await, 0);
        // With its table away, the second database takes no deliveries.
        site.databases[1].execute("ALTER TABLE tao_assocs RENAME TO away").await.unwrap();
        let like = v1::AddAssocRequest { request_id: "like".into(), ..add_assoc(0, "likes", 1) };
        until("the first half has committed", async || {
            site.a.in_vain(like.clone()).await;
            site.integer("SELECT count(*) FROM tao_assocs").await == 1
        })
        .await;

        let repeats = [like, v1::AddAssocRequest { if_absent: true, ..add_assoc(0, "likes", 1) }];
        let answered = repeats.clone().map(async |repeat| {
            let added = site.a.call(repeat).await.unwrap();
            let inverse =
                v1::ListAssocsRequest { token: added.token, ..list_assocs(1, "liked_by") };
            assert_eq!(site.b.pages(inverse).await, [[0]]);
            added.created
        });
        let release = async {
            for repeat in repeats {
                site.a.in_vain(repeat).await;
            }
            site.a.in_vain(write([check_assoc(0, "likes", 1, false)])).await;
            site.databases[1].execute("ALTER TABLE away RENAME TO tao_assocs").await.unwrap();
        };
        assert_eq!(tokio::join!(join_all(answered), release).0, [true, false]);
    });
}

#[test]
fn a_crash_leaves_an_inverse_hanging() {
    on_sqlite(async |server| {
        let site = Site::on_databases(server, 2, nodes().shards(2)).await;
        site.databases[1].execute("ALTER TABLE tao_assocs RENAME TO away").await.unwrap();
        until("the first half has committed", async || {
            site.a.in_vain(add_assoc(0, "likes", 1)).await;
            site.integer("SELECT count(*) FROM tao_assocs").await == 1
        })
        .await;
        site.cluster.leaders[0].kill().await.unwrap();
        site.databases[1].execute("ALTER TABLE away RENAME TO tao_assocs").await.unwrap();
        site.cluster.leaders[0].restart().await.unwrap();

        let outbox = async || site.integer("SELECT count(*) FROM tao_outbox").await;
        until("the outbox is delivered unasked", async || outbox().await == 0).await;
        assert_eq!(site.b.length(1, "liked_by").await, 1);
    });
}
