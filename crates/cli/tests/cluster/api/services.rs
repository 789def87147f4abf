//! What stands beside the graph: health, reflection, status, and the Rust client.

use futures::StreamExt;
use prost::Message;
use taograph_client::Client;
use taograph_proto::v1;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::harness::*;

const SERVICES: [&str; 2] = ["taograph.v1.GraphService", "taograph.v1.AdminService"];

async fn reflect(graph: &Graph, question: MessageRequest) -> MessageResponse {
    let request = ServerReflectionRequest { message_request: Some(question), ..Default::default() };
    let mut client = ServerReflectionClient::new(graph.channel());
    let answers = client.server_reflection_info(futures::stream::iter([request])).await;
    answers.unwrap().into_inner().next().await.unwrap().unwrap().message_response.unwrap()
}

#[test]
fn health_and_reflection_know_both_services() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes()).await;
        let listed = reflect(&site.a, MessageRequest::ListServices(String::new())).await;
        let MessageResponse::ListServicesResponse(listed) = listed else { panic!("{listed:?}") };
        for service in SERVICES.map(String::from) {
            assert!(listed.service.iter().any(|it| it.name == service));
            let request = HealthCheckRequest { service };
            let health = HealthClient::new(site.a.channel()).check(request).await.unwrap();
            assert_eq!(health.get_ref().status(), ServingStatus::Serving);
        }

        // A tool such as grpcurl needs each file that the service imports, and their imports.
        let mut wanted =
            Vec::from(SERVICES.map(|it| MessageRequest::FileContainingSymbol(it.into())));
        while let Some(question) = wanted.pop() {
            let answer = reflect(&site.a, question).await;
            let MessageResponse::FileDescriptorResponse(files) = answer else {
                panic!("{answer:?}")
            };
            let file = prost_types::FileDescriptorProto::decode(&*files.file_descriptor_proto[0]);
            wanted.extend(file.unwrap().dependency.into_iter().map(MessageRequest::FileByFilename));
        }
    });
}

#[test]
fn status_describes_every_shard_and_node() {
    on_sqlite(async |server| {
        let site = Site::on_databases(server, 2, nodes().shards(3)).await;
        let version = site.a.call(add_user(2, numbered(1))).await.unwrap().object.unwrap().version;
        let status = async || {
            site.b.admin().get_status(v1::GetStatusRequest::default()).await.unwrap().into_inner()
        };
        let [leader, a, b] =
            [&site.cluster.leaders[0], &site.cluster.followers[0], &site.cluster.followers[1]]
                .map(|node| node.address());
        until("every node has answered", async || {
            let v1::GetStatusResponse { leaders, followers, .. } = status().await;
            leaders.iter().chain(&followers).map(|node| &node.address).eq([&leader, &b, &a])
        })
        .await;
        site.b.fresh_number(2).await;
        let shards = status().await.shards;
        assert_eq!(
            Vec::from_iter(shards.iter().map(|it| (it.shard, it.database))),
            [(0, 0), (1, 1), (2, 0)]
        );
        assert_eq!(shards[2].position, version);

        site.cluster.leaders[0].kill().await.unwrap();
        assert_eq!(status().await.unreachable_leaders, [leader]);
    });
}

#[test]
fn the_rust_client_outlives_either_follower_and_keeps_its_writes() {
    on_sqlite(async |server| {
        let site = Site::start(server, nodes().shards(4)).await;
        let addresses = site.cluster.followers.iter().map(|follower| follower.address());
        let client = Client::connect(addresses).await.unwrap().with_timeout(PATIENCE);
        for (round, follower) in (0..).zip(&site.cluster.followers) {
            let likes =
                (0..200).map(async |user| client.add_assoc(user, "likes", 1_000 + round).await);
            let (added, killed) = tokio::join!(futures::future::join_all(likes), follower.kill());
            killed.unwrap();
            assert!(added.into_iter().all(|added| added.unwrap().created));
            assert_eq!(client.count_assocs(1_000 + round, "liked_by").await.unwrap(), 200);
            follower.restart().await.unwrap();
        }
    });
}
