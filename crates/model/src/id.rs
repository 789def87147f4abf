//! Ids, positions and type numbers, each a type of its own.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $int);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// Names an object or an end of an edge: 0 to 2^63-1.
    Id(i64)
}
number! {
    /// One of the 1,024 fixed parts of the id space.
    Slot(u16)
}
number! {
    /// A group of slots that share one log.
    ShardId(u16)
}
number! {
    /// A point in a shard's log, close to Unix microseconds. Also a row's version.
    Position(i64)
}
number! {
    /// The stored number of an object type, from 1.
    ObjectType(u16)
}
number! {
    /// The stored number of an assoc type, from 1.
    AssocType(u16)
}
number! {
    /// Drawn at random by `init`, so that tokens and databases of two clusters cannot be mixed.
    ClusterId(u64)
}

const SLOT_BITS: u32 = 10;
const SLOT_MASK: u64 = (1 << SLOT_BITS) - 1;

/// Fibonacci hashing of the bits above the slot's. Stored data depends on it: never change it.
fn mix(high: u64) -> u64 {
    high.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - SLOT_BITS)
}

impl Id {
    /// How many ids the server can allocate in one slot.
    pub const SERIALS: u64 = 1 << (52 - SLOT_BITS);

    /// Checks an id that a user gave in the request field `field`.
    #[inline]
    pub fn checked(value: i64, field: &str) -> Result<Id> {
        if value < 0 {
            return Err(Error::invalid(format!(
                "{field} is {value}, but ids run from 0 to 2^63-1"
            )));
        }
        Ok(Id(value))
    }

    /// The slot that this id lives in.
    #[inline]
    pub fn slot(self) -> Slot {
        let id = self.0 as u64;
        Slot((id.wrapping_add(mix(id >> SLOT_BITS)) & SLOT_MASK) as u16)
    }

    /// The `serial`th id of `slot` in [2^52, 2^53), where the server allocates.
    pub fn allocated(serial: u64, slot: Slot) -> Id {
        let high = Self::SERIALS + serial % Self::SERIALS;
        let low = u64::from(slot.0).wrapping_sub(mix(high)) & SLOT_MASK;
        Id((high << SLOT_BITS | low) as i64)
    }
}

impl Slot {
    /// The number of slots.
    pub const COUNT: usize = 1 << SLOT_BITS;
}

impl ShardId {
    /// This shard's place in a table of all shards.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Names a list: all edges of one type from one id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ListKey {
    pub id1: Id,
    pub atype: AssocType,
}

impl ListKey {
    /// The edge of this list that ends at `id2`.
    pub fn to(self, id2: Id) -> EdgeKey {
        EdgeKey { id1: self.id1, atype: self.atype, id2 }
    }
}

/// Names one direction of an association: one row of `tao_assocs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EdgeKey {
    pub id1: Id,
    pub atype: AssocType,
    pub id2: Id,
}

impl EdgeKey {
    /// The list that this edge is in.
    pub fn list(self) -> ListKey {
        ListKey { id1: self.id1, atype: self.atype }
    }
}
