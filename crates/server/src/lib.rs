//! What both tiers need to listen, to stop, and to talk to each other.

mod coalesced;
mod link;
mod listen;
mod pace;
mod spool;

pub use coalesced::Coalesced;
pub use link::{Inbox, Link, SILENCE};
pub use listen::{Health, ListenError, Listener, Server, endpoint, oversized, termination};
pub use pace::{BACKGROUND_REST, every, sweep_paced};
pub use spool::Chunks;
