//! The data that an object or an edge carries.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::error::quoted;
use crate::{Error, Result, limits};

/// The value of one field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    String(String),
    Int(i64),
    /// Always finite.
    Double(f64),
    Bool(bool),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}
value_from!(
    String => String, &str => String, i64 => Int, i32 => Int, f64 => Double, bool => Bool,
    Vec<u8> => Bytes, &[u8] => Bytes
);

/// Named values, in the order of their names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields(pub BTreeMap<String, Value>);

impl Fields {
    /// What the limits count: the bytes of names, strings and byte strings, and 8 a number or bool.
    pub fn size(&self) -> usize {
        let size = |value: &Value| match value {
            Value::String(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Int(_) | Value::Double(_) | Value::Bool(_) => 8,
        };
        self.iter().map(|(name, value)| name.len() + size(value)).sum()
    }

    /// An upper bound on the bytes that the fields take in a message or a log record.
    pub fn weight(&self) -> usize {
        self.size() + 20 * self.len()
    }

    /// Checks that the fields can be stored as an object's.
    pub fn check_for_object(&self) -> Result<()> {
        self.check("an object", limits::OBJECT_BYTES)
    }

    /// Checks that the fields can be stored as an edge's.
    pub fn check_for_edge(&self) -> Result<()> {
        self.check("an edge", limits::EDGE_BYTES)
    }

    fn check(&self, owner: &str, most_bytes: usize) -> Result<()> {
        let (size, count, most_fields) = (self.size(), self.len(), limits::FIELD_COUNT);
        if size > most_bytes {
            return Err(Error::limit(format!(
                "the fields of {owner} take {size} bytes, but the limit is {most_bytes}"
            )));
        }
        if count > most_fields {
            return Err(Error::limit(format!(
                "{owner} has {count} fields, but the limit is {most_fields}"
            )));
        }
        match self.iter().find(|(_, value)| matches!(value, Value::Double(x) if !x.is_finite())) {
            Some((name, _)) => {
                Err(Error::invalid(format!("field {} is not a finite number", quoted(name))))
            }
            None => Ok(()),
        }
    }
}

impl Deref for Fields {
    type Target = BTreeMap<String, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Fields {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<N: Into<String>, V: Into<Value>> FromIterator<(N, V)> for Fields {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Fields {
        Fields(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl<N: Into<String>, V: Into<Value>, const COUNT: usize> From<[(N, V); COUNT]> for Fields {
    fn from(pairs: [(N, V); COUNT]) -> Fields {
        pairs.into_iter().collect()
    }
}
