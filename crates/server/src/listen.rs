//! Sockets, HTTP/2 settings, health, reflection and shutdown.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use taograph_model::Error;
use taograph_proto::status::to_status;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::codegen::http::Response;
use tonic::service::Routes;
use tonic::transport::Endpoint;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Status};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::util::MapResponseLayer;

const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 8 << 20;
const HTTP2_FRAME: u32 = 256 << 10;
const KEEPALIVE: Duration = Duration::from_secs(10);
/// How long open calls get to finish. A graceful shutdown would wait for a stream forever.
const DRAIN: Duration = Duration::from_secs(3);

/// Why a server cannot listen.
#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("{0} is in use: stop what is listening there, or choose another port")]
    InUse(String),
    #[error("cannot listen on {0} ({1}): give an address of this machine, as HOST:PORT")]
    Unusable(String, io::Error),
}

/// A bound socket.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Binds `address`, a `host:port`. Port 0 takes any free one.
    pub async fn bind(address: &str) -> Result<Listener, ListenError> {
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::AddrInUse => ListenError::InUse(address.to_owned()),
            _ => ListenError::Unusable(address.to_owned(), cause),
        };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        Ok(Listener { address: socket.local_addr().map_err(failed)?, socket })
    }

    /// The address that was bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves `routes`, with health and reflection. Health starts as NOT_SERVING for each of
    /// `services`, and for the server as a whole.
    pub async fn serve(self, routes: Routes, services: &'static [&'static str]) -> Server {
        let (reporter, health_service) = tonic_health::server::health_reporter();
        let health = Health { reporter, services };
        health.set(false).await;
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(taograph_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
            let names = services.iter().chain(&["grpc.health.v1.Health"]);
            names.fold(builder, |builder, name| builder.with_service_name(*name))
        };
        let routes = routes
            .add_service(health_service)
            .add_service(reflection().build_v1().expect("the built-in descriptors are valid"))
            .add_service(reflection().build_v1alpha().expect("the built-in descriptors are valid"));

        let stop = CancellationToken::new();
        let incoming = TcpIncoming::from(self.socket).with_nodelay(Some(true));
        let serving = tonic::transport::Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(HTTP2_FRAME)
            .max_concurrent_streams(4_096)
            // Callers with short deadlines reset streams in bursts, which is no attack.
            .http2_max_pending_accept_reset_streams(Some(4_096))
            .http2_keepalive_interval(Some(KEEPALIVE))
            .http2_keepalive_timeout(Some(KEEPALIVE))
            .layer(MapResponseLayer::new(|response: Response<Body>| {
                response.extensions().get().and_then(oversized).map_or(response, Status::into_http)
            }))
            .add_routes(routes)
            .serve_with_incoming_shutdown(incoming, stop.clone().cancelled_owned());
        let task = tokio::spawn(async move {
            if let Err(error) = serving.await {
                tracing::error!(%error, "the server stopped");
            }
        });
        Server { health, stop, task }
    }
}

/// Our refusal of a request past 4 MiB, if `status` is tonic's, whose code no other limit has.
pub fn oversized(status: &Status) -> Option<Status> {
    let refusal = || to_status(Error::limit("the request passes 4 MiB: split it"));
    (status.code() == Code::OutOfRange).then(refusal)
}

/// Sets what a server's health service says.
#[derive(Clone)]
pub struct Health {
    reporter: HealthReporter,
    services: &'static [&'static str],
}

impl Health {
    /// Reports SERVING or NOT_SERVING.
    pub async fn set(&self, serving: bool) {
        let status = if serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in self.services.iter().chain(&[""]) {
            self.reporter.set_service_status(service, status).await;
        }
    }
}

/// A running gRPC server. Dropping it makes it drain too, but does not wait.
pub struct Server {
    pub health: Health,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    /// Takes no new calls, and waits a few seconds at most for the open ones.
    pub async fn drain(mut self) {
        self.health.set(false).await;
        self.stop.cancel();
        if tokio::time::timeout(DRAIN, &mut self.task).await.is_err() {
            self.task.abort();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// How one node dials another at `address`, a `host:port`.
pub fn endpoint(address: &str) -> Result<Endpoint, tonic::transport::Error> {
    Ok(Endpoint::from_shared(format!("http://{address}"))?
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(HTTP2_FRAME)
        // Links notice silence sooner. This frees the socket of one that was abandoned.
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE))
}

/// Resolves on SIGTERM or Ctrl-C, from the moment of this call.
pub fn termination() -> impl Future<Output = ()> {
    let [mut terminate, mut interrupt] = [SignalKind::terminate(), SignalKind::interrupt()]
        .map(|kind| signal(kind).expect("these two signals can always be handled"));
    async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
