//! The Rust client of taograph.
//!
//! Each method of [`Client`] gives a [`Call`], which takes options and is sent when awaited.
//! Calls that are in flight together share frames on one stream to each follower, so the way to
//! go fast is to make many at once, from any number of tasks.

/// Gives an operation its options, and the same ones to a [`Call`] of it.
macro_rules! options {
    ($operation:ty, $this:ident; $(
        $(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*) $body:block
    )*) => {
        impl<'a> $operation {$(
            $(#[$doc])*
            #[must_use]
            pub fn $name(self, $($argument: $type),*) -> Self {
                let mut $this = self;
                $body
                $this
            }
        )*}

        impl<'a> $crate::Call<'a, $operation> {$(
            $(#[$doc])*
            pub fn $name(self, $($argument: $type),*) -> Self {
                self.map(|operation| operation.$name($($argument),*))
            }
        )*}
    };
}

mod admin;
mod call;
mod carrier;
mod client;
mod exchange;
mod followers;
mod link;
mod mutations;
mod reads;
mod records;
mod request_ids;
mod retry;
mod transport;
mod wire;
mod writes;

pub use admin::{NodeStatus, ReplicaStatus, ShardStatus, Status, Sweep, SweepProgress};
pub use call::{Call, Pending, WithStaleness};
pub use client::Client;
pub use mutations::{Mutation, Write, Written};
pub use reads::{Answer, CountAssocs, GetAssocs, GetObject, ListAssocs, Query, Read};
pub use records::{AddedAssoc, Assoc, Object, Page};
pub use taograph_model::{
    AssocDeclaration, Declarations, Error, ErrorKind, Fields, ObjectDeclaration, Result, Value,
    limits,
};
pub use writes::{
    AddAssoc, AddObject, ChangeAssocType, DeleteAssoc, DeleteObject, ReserveIds, UpdateObject,
};
