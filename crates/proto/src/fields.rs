//! Reads protobuf in place, for frames of many calls.
//!
//! A generated message owns its strings and lists, and building one costs more than a hit does.

use prost::encoding::decode_varint;

/// The value of one field of a message.
#[derive(Clone, Copy, Debug)]
pub enum Field<'a> {
    /// A varint, or the bits of a fixed-width number.
    Number(i64),
    Nested(&'a [u8]),
}

/// Takes the first field, with its number, off the front of `message`; `None` if there is no whole one.
#[inline(always)]
pub fn split_field<'a>(message: &mut &'a [u8]) -> Option<(u32, Field<'a>)> {
    let key = decode_varint(message).ok()?;
    let value = match key & 7 {
        0 => Field::Number(decode_varint(message).ok()? as i64),
        1 => Field::Number(i64::from_le_bytes(message.split_off(..8)?.try_into().ok()?)),
        2 => {
            let length = decode_varint(message).ok()?.try_into().ok()?;
            Field::Nested(message.split_off(..length)?)
        }
        5 => Field::Number(i32::from_le_bytes(message.split_off(..4)?.try_into().ok()?).into()),
        _ => return None,
    };
    Some(((key >> 3).try_into().ok()?, value))
}
