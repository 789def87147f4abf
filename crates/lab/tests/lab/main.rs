//! Tests of the lab's own instruments.

mod databases;
mod processes;
mod proxy;
