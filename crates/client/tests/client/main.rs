//! The client against followers that a test plays by hand.

mod batching;
mod failover;
mod puppet;
mod tokens;
