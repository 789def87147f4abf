//! What both tiers need to listen, to stop, and to talk to each other.

mod coalesced;
mod link;
mod listen;
mod pace;
mod spool;

pub use coalesced::Coalesced;
pub use link::{Inbox, Link, SILENCE};
pub use listen::{Health, ListenError, Listener, Server, endpoint, oversized, termination};
pub use pace::{Pace, every};
pub use spool::Chunks;
