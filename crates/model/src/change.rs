//! The log: what a commit changed, in the form that caches apply.
//!
//! Records are stored in `tao_log`, so these types are a stored format: add variants at the end.

use serde::{Deserialize, Serialize};

use crate::{Edge, EdgeKey, Id, ListKey, Object, Position};

/// Names something that a cache can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    Object(Id),
    List(ListKey),
    Edge(EdgeKey),
}

impl Key {
    /// The id whose shard holds this key.
    #[inline]
    pub fn id(self) -> Id {
        match self {
            Key::Object(id) => id,
            Key::List(list) => list.id1,
            Key::Edge(edge) => edge.id1,
        }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Key::Object(id) => write!(f, "object {id}"),
            Key::List(ListKey { id1, atype }) => write!(f, "list (id1 {id1}, atype {atype})"),
            Key::Edge(EdgeKey { id1, atype, id2 }) => {
                write!(f, "edge (id1 {id1}, atype {atype}, id2 {id2})")
            }
        }
    }
}

/// The net effect of one commit on one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// The object is now this, or gone.
    Object { id: Id, after: Option<Object> },
    /// The edge, which had the time `before` if it existed, is now this, or gone.
    Edge { key: EdgeKey, before: Option<i64>, after: Option<Edge> },
    /// Whatever is held under this key is no longer true.
    Invalidate(Key),
}

impl Change {
    /// The keys whose entries this change bears on.
    pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        let (first, second) = match self {
            Change::Object { id, .. } => (Key::Object(*id), None),
            Change::Edge { key, .. } => (Key::List(key.list()), Some(Key::Edge(*key))),
            Change::Invalidate(key) => (*key, None),
        };
        std::iter::once(first).chain(second)
    }

    /// Roughly the memory that the change takes.
    pub fn weight(&self) -> usize {
        /// The smallest node of a `BTreeMap` has room for 11 fields.
        const MAP_NODE: usize = 640;
        let fields = match self {
            Change::Object { after: Some(Object { fields, .. }), .. }
            | Change::Edge { after: Some(Edge { fields, .. }), .. } => Some(fields),
            _ => None,
        };
        let heap = |fields: &crate::Fields| fields.weight() + MAP_NODE * fields.len().div_ceil(6);
        size_of::<Change>() + fields.map_or(0, heap)
    }
}

/// One commit on one shard. Each names the one before, so a gap shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub previous: Position,
    pub position: Position,
    pub changes: Vec<Change>,
}

impl Record {
    /// Roughly the memory that the record takes.
    pub fn weight(&self) -> usize {
        size_of::<Record>() + self.changes.iter().map(Change::weight).sum::<usize>()
    }
}
