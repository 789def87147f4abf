//! Whole clusters, tested through the public gRPC protocol.

mod api;
mod failures;
mod harness;
mod model;
