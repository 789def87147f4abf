//! Changing the schema of a running cluster.

use std::time::Duration;

use taograph_proto::v1;
use tonic::Code;

use crate::harness::*;

async fn schema_of(graph: &Graph) -> (v1::Schema, i64) {
    let response = graph.admin().get_schema(v1::GetSchemaRequest {}).await.unwrap().into_inner();
    (response.schema.unwrap(), response.version)
}

async fn apply(graph: &Graph, schema: v1::Schema) -> Result<i64, v1::Error> {
    let response =
        graph.admin().apply_schema(v1::ApplySchemaRequest { schema: Some(schema) }).await;
    Ok(response.map_err(error_of)?.into_inner().version)
}

#[test]
fn new_types_work_at_once_through_every_node() {
    on_every_database(async |server| {
        let site = Site::with_rival_leaders(server, nodes().shards(2)).await;
        let (mut schema, version) = schema_of(&site.a).await;
        // Each new type is first met by another kind of call.
        for round in 0..3 {
            let [group, joined, members] =
                ["group", "joined", "members"].map(|it| format!("{it}{round}"));
            schema.objects.push(v1::ObjectType { name: group.clone(), ttl: None });
            schema.assocs.push(v1::AssocType {
                name: joined.clone(),
                inverse: members.clone(),
                ttl: None,
            });
            assert_eq!(apply(&site.a, schema.clone()).await, Ok(version + round + 1));
            let add =
                v1::AddObjectRequest { r#type: group.clone(), ..add_user(round, numbered(1)) };
            let token = site.a.call(add).await.unwrap().token;
            let object = match round {
                0 => {
                    site.b
                        .call(v1::GetObjectRequest { token, ..get_object(0) })
                        .await
                        .unwrap()
                        .object
                }
                1 => site.b.call(update_object(1, numbered(2))).await.unwrap().object,
                _ => None,
            };
            assert!(round == 2 || object.unwrap().r#type == group);
            site.b.call(add_assoc(1, &joined, 2)).await.unwrap();
            assert_eq!(site.a.length(2, &members).await, 1);
        }
        assert_eq!(apply(&site.b, schema.clone()).await, Ok(version + 3), "nothing is new");
        assert_eq!(schema_of(&site.b).await, (schema, version + 3));
    });
}

#[test]
fn a_follower_that_cannot_look_at_the_schema_calls_no_type_unknown() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().proxied()).await;
        site.cluster.link(1, 0).cut();
        let (mut schema, _) = schema_of(&site.a).await;
        schema.assocs.push(v1::AssocType { name: "muted".into(), ..Default::default() });
        apply(&site.a, schema).await.unwrap();
        site.b.in_vain(count_assocs(1, "muted")).await;
        assert!(!site.b.in_vain(add_assoc(1, "muted", 2)).await.may_have_applied);
        site.cluster.heal();
        assert!(site.b.call(add_assoc(1, "muted", 2)).await.unwrap().created);
    });
}

#[test]
fn a_change_that_would_strand_data_is_refused() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        let before = schema_of(&site.a).await;
        type Edit = fn(&mut v1::Schema);
        let conflicts: [(Edit, &str); 4] = [
            (|schema| schema.objects.retain(|it| it.name != "post"), "post"),
            (|schema| schema.assocs.retain(|it| it.name != "viewed"), "viewed"),
            (|schema| schema.assocs[0].inverse.clear(), "inverse"),
            (|schema| schema.assocs.last_mut().unwrap().inverse = "new".into(), "inverse"),
        ];
        for (edit, says) in conflicts {
            let mut schema = before.0.clone();
            edit(&mut schema);
            let error =
                refusal(apply(&site.a, schema).await, Code::FailedPrecondition, "SCHEMA_CONFLICT");
            assert!(error.message.contains(says), "{error:?}");
        }
        for name in ["", "a b", "x'); --", "user", &"x".repeat(65)] {
            let mut schema = before.0.clone();
            schema.objects.push(v1::ObjectType { name: name.into(), ttl: None });
            let error = apply(&site.a, schema).await.unwrap_err();
            assert_eq!(Code::from(error.code), Code::InvalidArgument, "{error:?}");
        }
        assert_eq!(schema_of(&site.b).await, before);
    });
}

#[test]
fn a_new_ttl_holds_for_its_type_only() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        let (mut schema, _) = schema_of(&site.a).await;
        let posts = schema.objects.iter_mut().find(|it| it.name == "post").unwrap();
        posts.ttl = Duration::from_millis(300).try_into().ok();
        apply(&site.a, schema).await.unwrap();
        site.a.create(1, 1).await;
        site.a
            .call(v1::AddObjectRequest { r#type: "post".into(), ..add_user(2, numbered(1)) })
            .await
            .unwrap();
        assert_eq!([site.b.fresh_number(1).await, site.b.fresh_number(2).await], [Some(1); 2]);

        site.sql(r#"UPDATE tao_objects SET data = '{"n": 2}'"#).await;
        until("the post has expired", async || site.b.number(2, "").await == Some(2)).await;
        assert_eq!(site.b.number(1, "").await, Some(1));
    });
}
