//! What the direct peers on Postgres and MySQL have in common.

use anyhow::Result;

use crate::bench::graph::Edge;
use crate::bench::workload::List;
use Datum::{Bytes, Int};

pub const OBJECT: &str = "SELECT version, data FROM objects WHERE id = $1";
pub const ADD_OBJECT: &str = "INSERT INTO objects (data) VALUES ($1)";
pub const UPDATE_OBJECT: &str = "UPDATE objects SET data = $1, version = version + 1 WHERE id = $2";
pub const DELETE_OBJECT: &str = "DELETE FROM objects WHERE id = $1";
pub const COUNT: &str = "SELECT count FROM counts WHERE id1 = $1 AND atype = $2";
pub const EDGE: &str =
    "SELECT id2, time, data FROM assocs WHERE id1 = $1 AND atype = $2 AND id2 = $3";
pub const RANGE: &str = "SELECT id2, time, data FROM assocs WHERE id1 = $1 AND atype = $2 \
        AND id2 >= 0 AND time >= $3 ORDER BY time DESC, id2 DESC LIMIT $4";

/// A parameter of a statement.
#[derive(Clone, Copy)]
pub enum Datum<'a> {
    Int(i64),
    Bytes(&'a [u8]),
}

/// A row of either driver.
pub trait Columns {
    fn int(&self, column: usize) -> Result<i64>;
    fn bytes(&self, column: usize) -> Result<&[u8]>;
}

/// An edge, and the type of its inverse or else -1.
pub fn edge_key(list: List, id2: i64) -> [Datum<'static>; 4] {
    let inverse = list.atype.inverse().map_or(-1, |atype| atype as i64);
    [list.id1, list.atype as i64, id2, inverse].map(Int)
}

/// An [`edge_key`], then the time and the data.
pub fn edge_row(list: List, edge: Edge, data: &[u8]) -> [Datum<'_>; 6] {
    let [id1, atype, id2, inverse] = edge_key(list, edge.id2);
    [id1, atype, id2, inverse, Int(edge.time), Bytes(data)]
}
