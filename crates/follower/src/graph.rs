//! `GraphService`: each RPC hands its request to the one place that serves calls.

use std::sync::Arc;
use std::time::Duration;

use taograph_model::Result;
use taograph_proto::server::graph_service_server::GraphService;
use taograph_proto::status::to_status;
use taograph_proto::v1::{self, call::Call};
use taograph_proto::{Encoded, Raw, Undecoded};
use tokio::time::Instant;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};

use crate::calls::{Context, deadline};
use crate::pipeline::Pipeline;
use crate::replies;
use crate::upstream::Upstream;

pub(crate) struct Graph(pub Arc<Upstream>);

/// The moment to give up on an RPC, from its `grpc-timeout` header: up to 8 digits and a unit.
pub(crate) fn deadline_of(metadata: &MetadataMap) -> Instant {
    let timeout = metadata.get("grpc-timeout").and_then(|header| {
        let (unit, digits) = header.as_bytes().split_last()?;
        let amount = str::from_utf8(digits).ok()?.parse::<u32>().ok()?.into();
        Some(match unit {
            b'H' => Duration::from_hours(amount),
            b'M' => Duration::from_mins(amount),
            b'S' => Duration::from_secs(amount),
            b'm' => Duration::from_millis(amount),
            b'u' => Duration::from_micros(amount),
            _ => Duration::from_nanos(amount),
        })
    });
    deadline(Instant::now(), timeout)
}

impl Graph {
    async fn unary(&self, call: Call, deadline: Instant) -> Result<Response<Encoded>> {
        let node = self.0.node_by(deadline).await?;
        let mut context = Context { token: node.new_token(), arrival: node.arrival(), deadline };
        let mut body = node.serve(call, &mut context).await?;
        replies::put_token(&mut body, &context.token);
        Ok(Response::new(Raw(body)))
    }
}

macro_rules! graph_service {
    ($($method:ident($call:ident, $request:ident),)*) => {
        #[tonic::async_trait]
        impl GraphService for Graph {
            $(async fn $method(&self, request: Request<v1::$request>) -> Result<Response<Encoded>, Status> {
                let deadline = deadline_of(request.metadata());
                self.unary(Call::$call(request.into_inner()), deadline).await.map_err(to_status)
            })*

            type PipelineStream = Pipeline;

            async fn pipeline(
                &self,
                request: Request<Streaming<Undecoded>>,
            ) -> Result<Response<Pipeline>, Status> {
                let node = self.0.node_by(deadline_of(request.metadata())).await.map_err(to_status)?;
                Ok(Response::new(Pipeline::new(node.clone(), request.into_inner(), &self.0.leaving)))
            }
        }
    };
}

graph_service! {
    add_object(AddObject, AddObjectRequest),
    get_object(GetObject, GetObjectRequest),
    update_object(UpdateObject, UpdateObjectRequest),
    delete_object(DeleteObject, DeleteObjectRequest),
    add_assoc(AddAssoc, AddAssocRequest),
    delete_assoc(DeleteAssoc, DeleteAssocRequest),
    change_assoc_type(ChangeAssocType, ChangeAssocTypeRequest),
    get_assocs(GetAssocs, GetAssocsRequest),
    count_assocs(CountAssocs, CountAssocsRequest),
    list_assocs(ListAssocs, ListAssocsRequest),
    read(Read, ReadRequest),
    write(Write, WriteRequest),
    reserve_ids(ReserveIds, ReserveIdsRequest),
}
