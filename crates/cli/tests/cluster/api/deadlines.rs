//! Calls that cannot be served in time, and what they say of their fate.

use std::time::{Duration, Instant};

use taograph_proto::v1::graph_service_client::GraphServiceClient;
use taograph_proto::v1::{self, reply::Reply};

use crate::harness::*;

fn like() -> v1::AddAssocRequest {
    v1::AddAssocRequest { request_id: "like".into(), ..add_assoc(1, "likes", 2) }
}

#[test]
fn a_call_with_no_deadline_gets_ten_seconds_and_holds_back_no_hit() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        assert_eq!(site.a.number(1, &site.a.create(1, 1).await).await, Some(1));
        let (mut client, mut pipe) =
            (GraphServiceClient::new(site.a.channel()), site.a.pipe().await);
        site.cluster.leaders[0].pause();

        let started = Instant::now();
        let unary = async { (client.add_assoc(like()).await, started.elapsed()) };
        let calls = [get_object(2).into_call(), new_user().into_call(), get_object(1).into_call()];
        let calls = (0..).zip(calls).map(|(tag, call)| v1::Call { tag, call: Some(call) });
        pipe.send_frame(v1::PipelineRequest { calls: calls.collect(), ..Default::default() });
        let first = pipe.receive().await.unwrap().replies;
        assert!(matches!(first[..], [v1::Reply { tag: 2, reply: Some(Reply::GetObject(_)) }]));

        let (unary, piped) = tokio::join!(unary, async {
            (pipe.receive().await.unwrap().replies.remove(0), started.elapsed())
        });
        // The leader has the write in its socket, and may yet commit it.
        assert!(unavailable(unary.0.map_err(error_of)).may_have_applied);
        assert!(matches!(piped.0.reply, Some(Reply::Error(_))));
        for waited in [piped.1, unary.1] {
            assert!(waited >= Duration::from_secs(10) && waited < PATIENCE, "{waited:?}");
        }
    });
}

#[test]
fn a_write_that_reached_no_leader_says_that_it_was_not_applied() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        site.cluster.link(0, 0).cut();
        until("the follower has no leader", async || site.a.routes().await == [""]).await;
        assert!(!site.a.in_vain(like()).await.may_have_applied);
        site.cluster.heal();
        assert_eq!(site.a.length(1, "likes").await, 0);
    });
}

#[test]
fn a_write_in_doubt_says_so_and_a_retry_settles_it() {
    on_every_server(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        let link = site.cluster.database_link(0, 0);
        let trap = link.stall_at_next_commit();
        let mut pipe = site.a.within(Duration::from_secs(3)).pipe().await;
        let (mut outcome, sprung) =
            tokio::join!(pipe.exchange(vec![like().into_call()], ""), trap.sprung());
        sprung.unwrap();
        assert!(unavailable(outcome.0.remove(0)).may_have_applied);

        link.heal();
        let rows = async || site.integer("SELECT count(*) FROM tao_assocs").await;
        until("the commit has landed", async || rows().await == 2).await;
        assert!(site.b.call(like()).await.unwrap().created);
        assert_eq!(site.b.length(1, "likes").await, 1);
    });
}
