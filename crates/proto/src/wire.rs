//! Writes protobuf by hand, for the messages that caches hold encoded.
//!
//! An edge is held as one `assocs` field of a response, key and length included. A run of edges
//! is therefore the body of a `ListAssocsResponse` or a `GetAssocsResponse` as it stands.

use taograph_model::{Cursor, Fields, Id, Position, Value};

const VARINT: u8 = 0;
const FIXED64: u8 = 1;
const DELIMITED: u8 = 2;

/// The field of `Object` and of `Assoc` that holds their fields.
const FIELDS: u8 = 3;

/// The size of an encoded edge that has no fields.
pub const BARE_EDGE: usize = 20;

/// The size of `value` as a varint.
#[inline]
pub fn varint_len(value: u64) -> usize {
    ((value | 1).ilog2() / 7 + 1) as usize
}

/// The size of a length-delimited field, numbered below 16, that holds `len` bytes.
#[inline]
pub fn delimited_len(len: usize) -> usize {
    1 + varint_len(len as u64) + len
}

#[inline]
fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
fn put_key(out: &mut Vec<u8>, field: u8, kind: u8) {
    debug_assert!(field < 16, "a higher number takes a second byte");
    out.push(field << 3 | kind);
}

/// Writes an integer field.
#[inline]
pub fn put_int(out: &mut Vec<u8>, field: u8, value: u64) {
    put_key(out, field, VARINT);
    put_varint(out, value);
}

/// Starts a length-delimited field. The caller writes its `len` bytes next.
#[inline]
pub fn open(out: &mut Vec<u8>, field: u8, len: usize) {
    put_key(out, field, DELIMITED);
    put_varint(out, len as u64);
}

/// Writes a string, bytes or an encoded message as a field.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, field: u8, bytes: &[u8]) {
    open(out, field, bytes.len());
    out.extend_from_slice(bytes);
}

fn put_fixed(out: &mut Vec<u8>, field: u8, bytes: [u8; 8]) {
    put_key(out, field, FIXED64);
    out.extend_from_slice(&bytes);
}

fn value_len(value: &Value) -> usize {
    match value {
        Value::String(text) => delimited_len(text.len()),
        Value::Int(number) => 1 + varint_len(*number as u64),
        Value::Double(_) => 9,
        Value::Bool(_) => 2,
        Value::Bytes(bytes) => delimited_len(bytes.len()),
    }
}

fn map_entry_len(name: &str, value: &Value) -> usize {
    delimited_len(name.len()) + delimited_len(value_len(value))
}

fn fields_len(fields: &Fields) -> usize {
    fields.iter().map(|(name, value)| delimited_len(map_entry_len(name, value))).sum()
}

fn put_fields(out: &mut Vec<u8>, fields: &Fields) {
    for (name, value) in fields.iter() {
        open(out, FIELDS, map_entry_len(name, value));
        put_bytes(out, 1, name.as_bytes());
        open(out, 2, value_len(value));
        match value {
            Value::String(text) => put_bytes(out, 1, text.as_bytes()),
            Value::Int(number) => put_int(out, 2, *number as u64),
            Value::Double(number) => put_fixed(out, 3, number.to_le_bytes()),
            Value::Bool(flag) => put_int(out, 4, (*flag).into()),
            Value::Bytes(bytes) => put_bytes(out, 5, bytes),
        }
    }
}

/// The bytes that [`put_object`] writes.
pub fn object_len(id: Id, version: Position, fields: &Fields) -> usize {
    2 + varint_len(id.0 as u64) + varint_len(version.0 as u64) + fields_len(fields)
}

/// Writes the body of an `Object`, less its type, whose name only the schema has.
pub fn put_object(out: &mut Vec<u8>, id: Id, version: Position, fields: &Fields) {
    put_int(out, 1, id.0 as u64);
    put_fields(out, fields);
    put_int(out, 4, version.0 as u64);
}

/// The bytes that [`put_edge`] writes.
pub fn edge_len(fields: &Fields) -> usize {
    delimited_len(BARE_EDGE - 2 + fields_len(fields))
}

/// Writes an edge as one `assocs` field.
pub fn put_edge(out: &mut Vec<u8>, cursor: Cursor, fields: &Fields) {
    open(out, 1, BARE_EDGE - 2 + fields_len(fields));
    put_fixed(out, 1, cursor.id2.0.to_le_bytes());
    put_fixed(out, 2, cursor.time.to_le_bytes());
    put_fields(out, fields);
}

/// The id and time of the edge that `encoded` starts with.
#[inline]
pub fn edge_cursor(encoded: &[u8]) -> Cursor {
    let mut body = 2;
    while encoded[body - 1] >= 0x80 {
        body += 1;
    }
    let fixed = |at: usize| i64::from_le_bytes(*encoded[at..].first_chunk().expect("a whole edge"));
    Cursor { id2: Id(fixed(body + 1)), time: fixed(body + 10) }
}

/// The id and time in `encoded`, if it is an edge with no fields as [`put_edge`] writes one.
#[inline]
pub fn bare_edge(encoded: &[u8; BARE_EDGE]) -> Option<Cursor> {
    const KEYS: [u8; 4] =
        [1 << 3 | DELIMITED, BARE_EDGE as u8 - 2, 1 << 3 | FIXED64, 2 << 3 | FIXED64];
    ([encoded[0], encoded[1], encoded[2], encoded[11]] == KEYS).then(|| edge_cursor(encoded))
}
