//! Tokens and `max_staleness`: the two ways to ask for fresh data.

use std::time::{Duration, Instant};

use taograph_model::{Position, ShardId, Token};
use taograph_proto::v1;
use tonic::Code;

use super::refusals::{all_refused, case};
use crate::harness::*;

fn get_with(id: i64, token: &str) -> v1::GetObjectRequest {
    v1::GetObjectRequest { token: token.into(), ..get_object(id) }
}

#[test]
fn joined_tokens_are_a_token_and_a_reply_covers_its_request() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().shards(4).proxied()).await;
        for id in 0..3 {
            assert_eq!(site.b.fresh_number(id).await, None);
        }
        site.cluster.link(1, 0).stall();
        let joined = [site.a.create(0, 10).await, site.a.create(1, 11).await].join(",");
        let handed_on = site.a.call(get_with(2, &joined)).await.unwrap().token;
        assert!(handed_on.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)));

        for token in [&joined, &handed_on] {
            site.b.in_vain(get_with(0, token)).await;
            site.b.in_vain(get_with(1, token)).await;
        }
        // A shard that the token has not touched need not wait.
        assert_eq!(site.b.number(2, &joined).await, None);
        site.cluster.heal();
        assert_eq!(site.b.number(0, &handed_on).await, Some(10));
        assert_eq!(site.b.number(1, &joined).await, Some(11));
    });
}

#[test]
fn the_token_of_a_read_never_lets_another_follower_go_back() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        assert_eq!(site.b.number(1, &site.a.create(1, 1).await).await, Some(1));
        site.cluster.link(1, 0).stall();
        site.a.set(1, 2).await;
        let unary = site.a.call(get_object(1)).await.unwrap().token;
        let (_, piped) = site.a.pipe().await.exchange(vec![get_object(1).into_call()], "").await;
        site.b.in_vain(get_with(1, &unary)).await;
        site.b.in_vain(get_with(1, &piped)).await;
    });
}

#[test]
fn a_garbled_or_foreign_token_is_invalid() {
    on_sqlite(async |server| {
        let (site, other) =
            tokio::join!(Site::start(server, nodes()), Site::start(server, nodes()));
        let (own, foreign) = (site.a.create(1, 1).await, other.a.create(1, 1).await);
        let cases = vec![
            case(get_with(1, "token"), "garbled"),
            case(get_with(1, "🦀"), "garbled"),
            case(get_with(1, &own[1..]), "garbled"),
            case(get_with(1, &own[..own.len() - 4]), "garbled"),
            case(get_with(1, &own.to_lowercase()), "garbled"),
            case(get_with(1, &format!("{own},x")), "garbled"),
            case(get_with(1, &foreign), "another cluster"),
            case(get_with(1, &format!("{own},{foreign}")), "another cluster"),
            case(v1::ReadRequest { token: "x".into(), ..read([]) }, "garbled"),
            case(v1::AddObjectRequest { token: foreign.clone(), ..new_user() }, "another cluster"),
            case(v1::WriteRequest { token: "x".into(), ..write([]) }, "garbled"),
        ];
        all_refused(&site, Code::InvalidArgument, "BAD_TOKEN", cases).await;

        let mut pipe = site.a.pipe().await;
        let calls = vec![get_object(1).into_call(), new_user().into_call()];
        for reply in pipe.exchange(calls.clone(), &foreign).await.0 {
            refusal(reply, Code::InvalidArgument, "BAD_TOKEN");
        }
        assert!(pipe.exchange(calls, &own).await.0.iter().all(Result::is_ok));
    });
}

#[test]
fn a_token_ahead_of_the_database_fails_and_does_not_wait() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        let mut ahead: Token = site.a.create(1, 1).await.parse().unwrap();
        ahead.cover(ShardId(0), Position(i64::MAX));
        let cases = vec![case(get_with(1, &ahead.to_text()), "ahead")];
        all_refused(&site, Code::InvalidArgument, "TOKEN_AHEAD", cases).await;
    });
}

#[test]
fn staleness_is_an_upper_bound_and_max_staleness_is_kept() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        assert_eq!(site.b.number(1, &site.a.create(1, 1).await).await, Some(1));
        site.cluster.link(1, 0).stall();
        site.a.set(1, 2).await;
        let acknowledged = Instant::now();
        let at_most = |age: Duration| v1::GetObjectRequest {
            max_staleness: age.try_into().ok(),
            ..get_object(1)
        };
        site.b.in_vain(at_most(Duration::ZERO)).await;
        site.b.in_vain(at_most(acknowledged.elapsed())).await;

        let missed_for = acknowledged.elapsed();
        let stale = site.b.call(at_most(Duration::from_hours(1))).await.unwrap();
        assert_eq!(number_in(stale.object), Some(1));
        assert!(Duration::try_from(stale.staleness.unwrap()).unwrap() >= missed_for);

        site.cluster.heal();
        let fresh = site.b.call(at_most(Duration::ZERO)).await.unwrap();
        assert_eq!((number_in(fresh.object), fresh.staleness), (Some(2), FRESH));
    });
}
