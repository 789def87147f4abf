//! More calls than a stalled database or leader can take.

use std::collections::BTreeMap;

use taograph_proto::v1::{self, call::Call, reply::Reply};
use tonic::Code;

use crate::harness::*;

/// The replies that a pipeline has given, by tag.
type Replies = BTreeMap<u64, Reply>;

/// Sends frames of `calls` until one is refused for load, each frame with a read of the held object
/// 0 at its end. That hit must come at once, ahead of all that waits. Returns how many were sent.
async fn flood(
    pipe: &mut Pipe,
    replies: &mut Replies,
    mut calls: impl FnMut(i64) -> Vec<Call>,
) -> u64 {
    for frame in 0..200 {
        let mut calls = calls(frame);
        calls.push(get_object(0).into_call());
        let sent = calls.len() as u64 + pipe.send(calls, "");
        while !replies.contains_key(&(sent - 1)) {
            receive(pipe, replies).await;
        }
        assert!(matches!(replies[&(sent - 1)], Reply::GetObject(_)));
        if replies.values().any(|reply| matches!(reply, Reply::Error(_))) {
            return sent;
        }
    }
    panic!("nothing was refused");
}

async fn receive(pipe: &mut Pipe, replies: &mut Replies) {
    for v1::Reply { tag, reply } in pipe.receive().await.unwrap().replies {
        if let Some(Reply::Error(error)) = &reply {
            refusal(Err::<(), _>(error.clone()), Code::ResourceExhausted, "OVERLOADED");
        }
        replies.insert(tag, reply.unwrap());
    }
}

#[test]
fn writes_pile_up_behind_a_stalled_database() {
    on_one_server(async |server| {
        let site = Site::start(server, nodes().proxied().leader_flags(["--absent-ttl=1h"])).await;
        site.a.number(0, "").await;
        let (mut pipe, mut replies) = (site.a.pipe().await, Replies::new());
        site.cluster.database_link(0, 0).stall();
        let big = |frame| vec![add_user(1 + frame, sized(1 << 20)).into_call()];
        let sent = flood(&mut pipe, &mut replies, big).await;

        site.cluster.heal();
        while replies.len() < sent as usize {
            receive(&mut pipe, &mut replies).await;
        }
        // What was taken is done, and what was refused has left nothing.
        let count =
            |is: fn(&Reply) -> bool| replies.values().filter(|reply| is(reply)).count() as i64;
        let added = count(|reply| matches!(reply, Reply::AddObject(_)));
        let in_doubt =
            count(|reply| matches!(reply, Reply::Error(error) if error.may_have_applied));
        let stored = site.integer("SELECT count(*) FROM tao_objects").await;
        assert!(added > 0 && (added..=added + in_doubt).contains(&stored), "{added}, {stored}");
        site.a.create(1_000, 1).await;
    });
}

#[test]
fn misses_pile_up_behind_a_stalled_leader() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().leader_flags(["--absent-ttl=1h"])).await;
        site.a.number(0, "").await;
        let (mut pipe, mut replies) = (site.a.pipe().await, Replies::new());
        site.cluster.leaders[0].pause();
        let cold =
            |frame: i64| (1..=2_000).map(|n| get_object(2_000 * frame + n).into_call()).collect();
        let sent = flood(&mut pipe, &mut replies, cold).await;
        assert!(sent < 50_000, "{sent} calls were let in");

        site.cluster.leaders[0].resume();
        while replies.len() < sent as usize {
            receive(&mut pipe, &mut replies).await;
        }
        assert_eq!(site.a.number(1 << 40, "").await, None);
    });
}
