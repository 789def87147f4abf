//! The cache's core, driven with no sockets, database or clock.

mod eviction;
mod expiry;
mod races;
mod simulation;
mod world;
