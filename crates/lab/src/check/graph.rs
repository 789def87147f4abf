//! The small graph that clients fight over.

use std::fmt;
use std::ops::RangeInclusive;

use taograph_model::{Id, Layout, ShardId};

/// `post` and `likes` expire quickly, so that fills keep racing writes. The others never expire,
/// so that no TTL can hide a cache that has gone wrong.
pub const SCHEMA: &str = r#"
[objects.user]
[objects.receipt]
[objects.post]
ttl = "150ms"

[assocs.friend]
symmetric = true
[assocs.follows]
inverse = "followed_by"
[assocs.viewed]
[assocs.likes]
inverse = "liked_by"
ttl = "150ms"
"#;

pub const OBJECT_IDS: RangeInclusive<i64> = 1..=8;
/// The ends of edges. On four shards, some pairs share a shard and most do not.
pub const END_IDS: RangeInclusive<i64> = 1..=6;
pub const ASSOC_TYPES: [&str; 6] =
    ["friend", "follows", "viewed", "likes", "followed_by", "liked_by"];

/// Names one write. It is the time of each edge, and a field of each object, that the write stores.
pub type Stamp = i64;
/// What a row holds: the stamp of its last write, or nothing if it is absent.
pub type Value = Option<Stamp>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct List {
    pub id1: i64,
    pub atype: &'static str,
}

/// An object, or one direction of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Row {
    Object(i64),
    Edge(List, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    Get(Row),
    List(List),
    Count(List),
}

pub fn object_type(id: i64) -> &'static str {
    if id % 3 == 0 { "post" } else { "user" }
}

impl Row {
    pub fn edge(id1: i64, atype: &'static str, id2: i64) -> Row {
        Row::Edge(List { id1, atype }, id2)
    }

    pub fn inverse(self) -> Option<Row> {
        let Row::Edge(List { id1, atype }, id2) = self else { return None };
        let inverse = match atype {
            "friend" => "friend",
            "follows" => "followed_by",
            "followed_by" => "follows",
            "likes" => "liked_by",
            "liked_by" => "likes",
            _ => return None,
        };
        Some(Row::edge(id2, inverse, id1))
    }

    /// The rows that a write to this one changes.
    pub fn with_inverse(self) -> impl Iterator<Item = Row> {
        [self].into_iter().chain(self.inverse().filter(|inverse| *inverse != self))
    }

    /// The same ends under another type.
    pub fn retyped(self, atype: &'static str) -> Row {
        match self {
            Row::Edge(list, id2) => Row::edge(list.id1, atype, id2),
            object => object,
        }
    }

    /// The shard whose commit stores this row, or `None` if it arrives later through an outbox.
    pub fn committed_on(self, layout: &Layout) -> Option<ShardId> {
        let home = layout.shard_of(self.with_inverse().map(Row::id).min()?);
        (home == layout.shard_of(self.id())).then_some(home)
    }

    fn id(self) -> Id {
        let (Row::Object(id) | Row::Edge(List { id1: id, .. }, _)) = self;
        Id(id)
    }

    fn expires(self) -> bool {
        match self {
            Row::Object(id) => object_type(id) == "post",
            Row::Edge(list, _) => list.atype.starts_with("like"),
        }
    }
}

impl Query {
    /// Every query that a client may ask.
    pub fn all() -> Vec<Query> {
        let mut queries: Vec<Query> = OBJECT_IDS.map(Row::Object).map(Query::Get).collect();
        for list in END_IDS.flat_map(|id1| ASSOC_TYPES.map(|atype| List { id1, atype })) {
            queries.extend(Query::List(list).rows().into_iter().map(Query::Get));
            queries.extend([Query::List(list), Query::Count(list)]);
        }
        queries
    }

    /// The rows that the answer depends on.
    pub fn rows(self) -> Vec<Row> {
        match self {
            Query::Get(row) => vec![row],
            Query::List(list) | Query::Count(list) => {
                END_IDS.map(|id2| Row::Edge(list, id2)).collect()
            }
        }
    }

    pub fn expires(self) -> bool {
        self.rows()[0].expires()
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Row::Object(id) => write!(f, "object {id}"),
            Row::Edge(List { id1, atype }, id2) => write!(f, "({id1} {atype} {id2})"),
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Query::Get(row) => write!(f, "get {row}"),
            Query::List(List { id1, atype }) => write!(f, "list ({id1} {atype})"),
            Query::Count(List { id1, atype }) => write!(f, "count ({id1} {atype})"),
        }
    }
}
