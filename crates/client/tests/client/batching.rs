use std::time::Duration;

use futures::future::{join, join_all};
use futures::{FutureExt, StreamExt, stream};
use prost::Message;
use taograph_client::{AddObject, ErrorKind};
use taograph_model::RequestKey;

use crate::puppet::{Puppet, beside};

#[tokio::test]
async fn concurrent_calls_share_frames_and_get_their_own_answers() {
    let (mut follower, client) = Puppet::with_client().await;
    let tasks = (0..5_000).map(|id| {
        let client = client.clone();
        tokio::spawn(async move { client.count_assocs(id, "likes").await.unwrap() })
    });
    let mut sizes = Vec::new();
    let counts = beside(join_all(tasks), follower.serve(|f| sizes.push(f.calls.len()))).await;
    assert!(counts.into_iter().map(Result::unwrap).eq(0..5_000));
    assert!(sizes.len() < 10 && sizes.iter().all(|&calls| calls <= 4_096), "{sizes:?}");
}

#[tokio::test]
async fn calls_past_the_queue_bound_wait_their_turn() {
    let (mut follower, client) = Puppet::with_client().await;
    let client = client.with_timeout(Duration::from_secs(120));
    let calls = stream::iter(0..70_000).map(|id| client.count_assocs(id, "likes").into_future());
    let counts = calls.buffered(70_000).map(Result::unwrap).collect::<Vec<_>>();
    assert!(beside(counts, follower.serve(|_| {})).await.into_iter().eq(0..70_000));
}

#[tokio::test]
async fn large_calls_are_split_over_frames_under_4_mib() {
    let (mut follower, client) = Puppet::with_client().await;
    let name = "x".repeat(1 << 20);
    let calls = join_all((0..9).map(|id| client.count_assocs(id, &name).into_future()));
    let counts = beside(calls, follower.serve(|f| assert!(f.encoded_len() < 4 << 20))).await;
    assert!(counts.into_iter().map(Result::unwrap).eq(0..9));
}

#[tokio::test]
async fn an_oversized_call_fails_alone() {
    let (mut follower, client) = Puppet::with_client().await;
    let (huge, post) = ("x".repeat(5 << 20), AddObject::new("post", [("a", vec![0; 1 << 20])]));
    let calls = async {
        tokio::join!(
            client.count_assocs(1, "likes").into_future(),
            client.count_assocs(2, &huge).into_future(),
            client.write(vec![post.into(); 5]).into_future(),
            client.count_assocs(3, "likes").into_future(),
        )
    };
    let (before, read, write, after) = beside(calls, follower.serve(|_| {})).await;
    assert_eq!((before, after), (Ok(1), Ok(3)));
    for error in [read.unwrap_err(), write.unwrap_err()] {
        assert_eq!((error.kind, error.may_have_applied), (ErrorKind::LimitPassed, false));
        assert!(error.message.contains("split it"), "{error}");
    }
}

#[tokio::test]
async fn the_late_reply_to_a_dropped_call_reaches_no_other() {
    let (mut follower, client) = Puppet::with_client().await;
    assert_eq!(client.count_assocs(1, "likes").into_future().now_or_never(), None);
    let first = follower.next().await;
    let script = async {
        let second = follower.next().await;
        first.answer("");
        second.answer("");
    };
    assert_eq!(beside(client.count_assocs(2, "likes"), script).await, Ok(2));
}

#[tokio::test]
async fn a_short_deadline_does_not_shorten_its_neighbours() {
    let (mut follower, client) = Puppet::with_client().await;
    let hasty = client.count_assocs(1, "likes").timeout(Duration::from_millis(40));
    let calls = join(hasty.into_future(), client.count_assocs(2, "likes").into_future());
    let script = async {
        let (hasty, patient) = (follower.next().await, follower.next().await);
        assert!(Duration::try_from(hasty.request.timeout.unwrap()).unwrap().as_millis() < 40);
        assert!((7..10).contains(&patient.request.timeout.unwrap().seconds));
        patient.answer("");
    };
    let (hasty, patient) = beside(calls, script).await;
    assert_eq!((hasty.unwrap_err().kind, patient), (ErrorKind::Unavailable, Ok(2)));
}

#[tokio::test]
async fn request_ids_are_distinct_and_neighbours_in_the_index() {
    let ((_first, one), (_second, other)) =
        join(Puppet::with_client(), Puppet::with_client()).await;
    let ids = (0..8_192).flat_map(|_| [one.new_request_id(), other.new_request_id()]);
    let mut keys: Vec<_> = ids.map(|id| RequestKey::of(id.as_bytes()).0).collect();
    keys.sort_unstable();
    keys.dedup();
    assert_eq!(keys.len(), 2 * 8_192);
    assert_eq!(keys.chunk_by(|a, b| a[0] == b[0]).count(), 4);
}
