//! Requests that are refused: with which code, in which words, and to no effect.

use taograph_proto::v1::check_object_request::Expect;
use taograph_proto::v1::mutation::Mutation;
use taograph_proto::v1::query::Query;
use taograph_proto::v1::query_result::Result as Answer;
use taograph_proto::v1::{self, call::Call, reply::Reply, value::Kind};
use tonic::Code;

use crate::harness::*;

/// A call, and a part of the message that must refuse it.
pub type Case = (Call, &'static str);

pub fn case(request: impl Rpc, says: &'static str) -> Case {
    (request.into_call(), says)
}

async fn rows(site: &Site) -> Vec<Vec<String>> {
    let all = "SELECT * FROM tao_objects; SELECT * FROM tao_assocs; SELECT * FROM tao_counts";
    site.databases[0].query(all).await.unwrap()
}

/// Asserts that each case is refused alike as an RPC and on a pipeline, and that no row changes.
pub async fn all_refused(site: &Site, code: Code, reason: &str, cases: Vec<Case>) {
    let (before, mut pipe) = (rows(site).await, site.b.pipe().await);
    for (call, says) in cases {
        println!("the call that should say: {says}");
        let error = refusal(site.a.unary(call.clone()).await, code, reason);
        assert!(error.message.contains(says) && !error.may_have_applied, "{error:?}");
        assert_eq!(pipe.exchange(vec![call], "").await.0, [Err(error)]);
    }
    assert!(rows(site).await == before, "a refused call has changed a row");
}

/// A `Write` whose first mutation is sound.
pub fn after_a_good_one(mutation: Mutation) -> v1::WriteRequest {
    write([Mutation::AddAssoc(add_assoc(70, "likes", 71)), mutation])
}

#[test]
fn malformed_requests_are_invalid() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        site.a.create(1, 1).await;
        let double = |x| Fields::from([field("x", Kind::DoubleValue(x))]);
        let valueless = Fields::from([("x".to_owned(), v1::Value::default())]);
        let list = || list_assocs(1, "likes");
        let negative = Some(prost_types::Duration { seconds: -1, nanos: 0 });
        let own_id = v1::AddAssocRequest { request_id: "r".into(), ..add_assoc(1, "likes", 2) };
        let cases = vec![
            case(get_object(-1), "id is -1"),
            case(count_assocs(i64::MIN, "likes"), "id1"),
            case(get_assocs(1, "likes", vec![2, -3]), "id2s"),
            case(v1::ListAssocsRequest { limit: -1, ..list() }, "limit"),
            case(v1::ListAssocsRequest { offset: -1, ..list() }, "offset"),
            case(v1::ListAssocsRequest { page_token: "page 2".into(), ..list() }, "page_token"),
            case(v1::ListAssocsRequest { max_staleness: negative, ..list() }, "max_staleness"),
            case(add_user(-1, numbered(1)), "id is -1"),
            case(v1::AddObjectRequest { near: Some(-1), ..new_user() }, "near"),
            case(v1::AddObjectRequest { near: Some(1), ..add_user(2, numbered(2)) }, "not both"),
            case(add_user(2, double(f64::NAN)), "finite"),
            case(add_user(2, valueless), "no value"),
            case(update_object(1, double(f64::INFINITY)), "finite"),
            case(
                v1::UpdateObjectRequest {
                    remove: vec!["n".into()],
                    ..update_object(1, numbered(2))
                },
                "both set and removed",
            ),
            case(delete_object(-1), "id is -1"),
            case(add_assoc(1, "likes", -2), "id2"),
            case(
                v1::AddAssocRequest {
                    fields: double(f64::NEG_INFINITY),
                    ..add_assoc(1, "likes", 2)
                },
                "finite",
            ),
            case(delete_assoc(-1, "likes", 2), "id1"),
            case(reserve_ids(0), "count"),
            case(reserve_ids(-1), "count"),
            case(after_a_good_one(Mutation::DeleteObject(delete_object(-1))), "mutation 1"),
            case(after_a_good_one(Mutation::CheckObject(Default::default())), "exists or version"),
            case(after_a_good_one(Mutation::AddAssoc(own_id)), "stand on the Write"),
            case(v1::WriteRequest { mutations: vec![Default::default()], ..write([]) }, "empty"),
        ];
        all_refused(&site, Code::InvalidArgument, "BAD_REQUEST", cases).await;
    });
}

#[test]
fn an_unknown_type_is_refused_with_the_known_ones() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        site.a.call(add_assoc(1, "likes", 2)).await.unwrap();
        let cases = vec![
            case(v1::AddObjectRequest { r#type: "usr".into(), ..new_user() }, "post"),
            case(v1::AddObjectRequest { r#type: "likes".into(), ..new_user() }, "user"),
            case(add_assoc(1, "Likes", 2), "\"Likes\""),
            case(add_assoc(1, "", 2), "friend"),
            case(add_assoc(1, &"🦀\n".repeat(100_000), 2), "friend"),
            case(delete_assoc(1, "likes ", 2), "liked_by"),
            case(change_type(1, "likes", 2, "loves"), "loves"),
            case(count_assocs(1, "user"), "viewed"),
            case(list_assocs(1, "like"), "likes"),
            case(get_assocs(1, "like", vec![2]), "likes"),
            case(after_a_good_one(check_assoc(1, "like", 2, true)), "mutation 1"),
        ];
        all_refused(&site, Code::InvalidArgument, "UNKNOWN_TYPE", cases).await;
    });
}

#[test]
fn a_failed_precondition_undoes_the_whole_write() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().shards(4)).await;
        let version = site.a.call(add_user(1, numbered(1))).await.unwrap().object.unwrap().version;
        site.a.call(add_assoc(1, "likes", 2)).await.unwrap();

        let taken = v1::AddObjectRequest { r#type: "post".into(), ..add_user(1, numbered(2)) };
        let cases = vec![
            case(taken.clone(), "of type user"),
            case(after_a_good_one(Mutation::AddObject(taken)), "mutation 1"),
        ];
        all_refused(&site, Code::AlreadyExists, "ALREADY_EXISTS", cases).await;
        let cases = vec![case(update_object(2, numbered(2)), "no object 2")];
        all_refused(&site, Code::NotFound, "NOT_FOUND", cases).await;

        let if_version = Some(version - 1);
        let cases = vec![
            case(
                v1::UpdateObjectRequest { if_version, ..update_object(1, numbered(2)) },
                "version",
            ),
            case(v1::DeleteObjectRequest { if_version, ..delete_object(1) }, "version"),
            case(v1::DeleteObjectRequest { if_version, ..delete_object(2) }, "does not exist"),
            case(after_a_good_one(check_object(1, Expect::Version(version + 1))), "version"),
            case(after_a_good_one(check_object(1, Expect::Exists(false))), "object 1 exists"),
            case(after_a_good_one(check_object(2, Expect::Exists(true))), "does not exist"),
            case(after_a_good_one(check_assoc(2, "liked_by", 1, false)), "2 liked_by 1 exists"),
            case(after_a_good_one(check_assoc(70, "likes", 71, false)), "mutation 1"),
        ];
        all_refused(&site, Code::Aborted, "CHECK_FAILED", cases).await;
    });
}

#[test]
fn a_request_id_serves_one_write_only() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        let like =
            |id2| v1::AddAssocRequest { request_id: "r".into(), ..add_assoc(1, "likes", id2) };
        let first = site.a.call(like(2)).await.unwrap();
        // The token is no part of what makes it the same write.
        let again =
            site.b.call(v1::AddAssocRequest { token: first.token, ..like(2) }).await.unwrap();
        assert_eq!((again.created, again.assoc), (true, first.assoc));

        let cases = vec![
            case(like(3), "different write"),
            case(v1::AddAssocRequest { time: Some(1), ..like(2) }, "different write"),
            case(v1::ReserveIdsRequest { request_id: "r".into(), ..reserve_ids(1) }, "request_id"),
        ];
        all_refused(&site, Code::InvalidArgument, "REQUEST_ID_REUSED", cases).await;
    });
}

#[test]
fn a_write_may_span_shards_but_not_databases() {
    on_sqlite(async |server| {
        let site = Site::on_databases(server, 2, nodes().shards(4)).await;
        let users =
            |ids: [i64; 2]| write(ids.map(|id| Mutation::AddObject(add_user(id, numbered(id)))));
        let cases = vec![case(users([0, 1]), "different databases")];
        all_refused(&site, Code::FailedPrecondition, "SPANS_DATABASES", cases).await;
        assert_eq!(site.a.fresh_number(1).await, None);

        let token = site.a.call(users([1, 3])).await.unwrap().token;
        assert_eq!(site.b.number(1, &token).await, Some(1));
        assert_eq!(site.b.number(3, &token).await, Some(3));
        // An edge has one home, wherever its inverse lies.
        site.a.call(add_assoc(1, "follows", 0)).await.unwrap();
        assert_eq!(site.b.length(1, "follows").await, 1);
        assert_eq!(site.b.length(0, "followed_by").await, 1);
    });
}

#[test]
fn a_bad_item_fails_alone() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        let token = site.a.create(1, 1).await;
        let mut request = read([
            Query::GetObject(get_object(-1)),
            Query::CountAssocs(count_assocs(1, "like")),
            Query::GetObject(v1::GetObjectRequest { token, ..get_object(1) }),
            Query::GetObject(get_object(1)),
        ]);
        request.queries.push(v1::Query::default());
        let results = site.a.call(request).await.unwrap().results;
        let reasons = results.into_iter().map(|item| match item.result.unwrap() {
            Answer::Error(error) => error.reason,
            _ => "fine".to_owned(),
        });
        let expected = ["BAD_REQUEST", "UNKNOWN_TYPE", "BAD_REQUEST", "fine", "BAD_REQUEST"];
        assert_eq!(Vec::from_iter(reasons), expected);

        let mut pipe = site.a.pipe().await;
        let calls = vec![v1::Call { tag: u64::MAX, call: None }];
        pipe.send_frame(v1::PipelineRequest { calls, ..Default::default() });
        let v1::Reply { tag, reply } = pipe.receive().await.unwrap().replies.remove(0);
        assert!(matches!((tag, reply), (u64::MAX, Some(Reply::Error(_)))));
        let empty = vec![read([]).into_call(), write([]).into_call()];
        assert!(pipe.exchange(empty, "").await.0.iter().all(Result::is_ok));
    });
}
