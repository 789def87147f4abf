//! The bytes held under each kind of key, and what a change does to them.
//!
//! An object is its type's number and then its encoded body. A single edge is its encoded self.
//! For both, no bytes mean that there is none.

use smallvec::{SmallVec, smallvec};
use taograph_model::{Change, Cursor, Edge, Fetch, Fields, Id, Key, Object, ObjectType, Position};
use taograph_proto::wire;

use crate::list::List;
use crate::list_builder;

/// An object in a cache.
#[derive(Clone, Copy, Debug)]
pub struct HeldObject<'a> {
    pub otype: ObjectType,
    /// The encoded `Object`, less its type.
    pub body: &'a [u8],
}

impl<'a> HeldObject<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Option<HeldObject<'a>> {
        let (otype, body) = bytes.split_first_chunk()?;
        Some(HeldObject { otype: ObjectType(u16::from_le_bytes(*otype)), body })
    }
}

/// The bytes of a [`Fill`](taograph_model::Fill) of an object that exists.
pub fn encode_object(id: Id, otype: ObjectType, version: Position, fields: &Fields) -> Box<[u8]> {
    let mut bytes = Vec::with_capacity(2 + wire::object_len(id, version, fields));
    bytes.extend_from_slice(&otype.0.to_le_bytes());
    wire::put_object(&mut bytes, id, version, fields);
    bytes.into()
}

fn encode_edge(id2: Id, edge: Option<&Edge>) -> Box<[u8]> {
    let Some(Edge { time, fields }) = edge else { return Box::default() };
    let mut bytes = Vec::with_capacity(wire::edge_len(fields));
    wire::put_edge(&mut bytes, Cursor { time: *time, id2 }, fields);
    bytes.into()
}

/// What `held`, the entry of `key`, becomes by `change`; `None` if it must be dropped.
pub(crate) fn apply(key: Key, held: &[u8], change: &Change) -> Option<Box<[u8]>> {
    match change {
        // The TTL goes by type, and absence has its own, so a new type needs a new fill.
        Change::Object { id, after } => match (HeldObject::new(held), after) {
            (Some(held), Some(Object { otype, version, fields })) if held.otype == *otype => {
                Some(encode_object(*id, *otype, *version, fields))
            }
            _ => None,
        },
        Change::Edge { key: edge, before, after } => match key {
            Key::List(_) => {
                list_builder::with_change(List::new(held), edge.id2, *before, after.as_ref())
            }
            _ => Some(encode_edge(edge.id2, after.as_ref())),
        },
        Change::Invalidate(_) => None,
    }
}

/// Entries in the making, sorted by key. One that a change has dropped is `None`.
pub(crate) type Drafts = SmallVec<[(Key, Option<Box<[u8]>>); 1]>;

/// The entries that the answer to `fetch` yields.
pub(crate) fn split(fetch: &Fetch, bytes: &[u8]) -> Drafts {
    match fetch {
        Fetch::Object(id) => smallvec![(Key::Object(*id), Some(bytes.into()))],
        Fetch::Prefix(list, _) => smallvec![(Key::List(*list), Some(bytes.into()))],
        Fetch::Edges(list, id2s) => {
            let found = List::new(bytes);
            let edge = |id2| found.find(id2).map_or(Box::default(), |at| found.edge(at).into());
            id2s.iter().map(|&id2| (Key::Edge(list.to(id2)), Some(edge(id2)))).collect()
        }
        Fetch::Page(..) => Drafts::new(),
    }
}

/// The fetch that would replace `held`, the entry of `key`.
pub(crate) fn refill(key: Key, held: &[u8]) -> Fetch {
    match key {
        Key::Object(id) => Fetch::Object(id),
        Key::List(list) => Fetch::Prefix(list, List::new(held).refill_limit()),
        Key::Edge(edge) => Fetch::Edges(edge.list(), smallvec![edge.id2]),
    }
}

/// Whether two entries of `key` can both be true. One list may reach further down than another.
pub(crate) fn agree(key: Key, one: &[u8], other: &[u8]) -> bool {
    let Key::List(_) = key else { return one == other };
    let (one, other) = (List::new(one), List::new(other));
    let shared = 0..one.held().min(other.held());
    one.count == other.count && one.bytes(shared.clone()) == other.bytes(shared)
}
