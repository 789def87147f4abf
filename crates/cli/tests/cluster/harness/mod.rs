//! What the tests share: clients, requests, and clusters to point them at.

mod databases;
mod graph;
mod pipe;
mod requests;
mod shortcuts;
mod site;

pub use databases::*;
pub use graph::*;
pub use pipe::Pipe;
pub use requests::*;
pub use shortcuts::*;
pub use site::*;
