//! Whole clusters, tested through the public gRPC protocol.

mod harness;
mod model;
