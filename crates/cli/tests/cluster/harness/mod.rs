//! What the tests share: clients, requests, and clusters to point them at.

mod graph;
mod pipe;
mod requests;

pub use graph::*;
pub use pipe::Pipe;
pub use requests::*;
