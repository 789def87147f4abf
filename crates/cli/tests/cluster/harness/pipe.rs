//! One `Pipeline` stream.

use std::time::Duration;

use futures::channel::mpsc;
use taograph_proto::v1::graph_service_client::GraphServiceClient;
use taograph_proto::v1::{self, call::Call, reply::Reply};
use tonic::Streaming;
use tonic::transport::Channel;

use super::error_of;

pub struct Pipe {
    requests: mpsc::UnboundedSender<v1::PipelineRequest>,
    responses: Streaming<v1::PipelineResponse>,
    timeout: Duration,
    next_tag: u64,
}

impl Pipe {
    pub(super) async fn open(mut client: GraphServiceClient<Channel>, timeout: Duration) -> Pipe {
        let (requests, frames) = mpsc::unbounded();
        let responses = client.pipeline(frames).await.unwrap().into_inner();
        Pipe { requests, responses, timeout, next_tag: 0 }
    }

    /// Sends `calls` in one frame, and returns the tag of the first. The others count on from it.
    pub fn send(&mut self, calls: Vec<Call>, token: &str) -> u64 {
        let first = self.next_tag;
        self.next_tag += calls.len() as u64;
        let calls = (first..).zip(calls).map(|(tag, call)| v1::Call { tag, call: Some(call) });
        let timeout = self.timeout.try_into().ok();
        self.send_frame(v1::PipelineRequest {
            calls: calls.collect(),
            timeout,
            token: token.into(),
        });
        first
    }

    pub fn send_frame(&mut self, frame: v1::PipelineRequest) {
        self.requests.unbounded_send(frame).unwrap();
    }

    /// The next frame of replies, or the error that ended the stream.
    pub async fn receive(&mut self) -> Result<v1::PipelineResponse, v1::Error> {
        Ok(self.responses.message().await.map_err(error_of)?.expect("the stream stays open"))
    }

    /// Makes `calls` together. Returns their replies in order, and the tokens of the frames, joined.
    pub async fn exchange(
        &mut self,
        calls: Vec<Call>,
        token: &str,
    ) -> (Vec<Result<Reply, v1::Error>>, String) {
        let count = calls.len();
        let first = self.send(calls, token);
        let (mut replies, mut tokens) = (Vec::new(), Vec::new());
        while replies.len() < count {
            let frame = self.receive().await.unwrap();
            replies.extend(frame.replies);
            tokens.push(frame.token);
        }
        replies.sort_by_key(|reply| reply.tag);
        assert!(replies.iter().map(|reply| reply.tag).eq(first..self.next_tag), "one reply a call");
        let outcome = |reply: v1::Reply| match reply.reply.unwrap() {
            Reply::Error(error) => Err(error),
            reply => Ok(reply),
        };
        (replies.into_iter().map(outcome).collect(), tokens.join(","))
    }
}
