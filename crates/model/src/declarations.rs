//! The schema as its author writes it: a TOML file of type names.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;

use crate::{Error, Result};

/// An object type, as declared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectDeclaration {
    pub name: String,
    pub ttl: Option<Duration>,
}

/// An assoc type, as declared. A symmetric type is its own inverse.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AssocDeclaration {
    pub name: String,
    pub inverse: Option<String>,
    pub ttl: Option<Duration>,
}

/// The types that a schema file declares, in its order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declarations {
    pub objects: Vec<ObjectDeclaration>,
    pub assocs: Vec<AssocDeclaration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    objects: BTreeMap<Spanned<String>, ObjectTable>,
    #[serde(default)]
    assocs: BTreeMap<Spanned<String>, AssocTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ObjectTable {
    #[serde(default, deserialize_with = "duration")]
    ttl: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AssocTable {
    inverse: Option<String>,
    #[serde(default)]
    symmetric: bool,
    #[serde(default, deserialize_with = "duration")]
    ttl: Option<Duration>,
}

fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    let parsed = humantime::parse_duration(&String::deserialize(source)?);
    parsed
        .map(Some)
        .map_err(|cause| serde::de::Error::custom(format!("{cause}; write \"5m\", say")))
}

fn in_file_order<T>(tables: BTreeMap<Spanned<String>, T>) -> impl Iterator<Item = (String, T)> {
    let mut tables: Vec<_> = tables.into_iter().collect();
    tables.sort_by_key(|(name, _)| name.span().start);
    tables.into_iter().map(|(name, table)| (name.into_inner(), table))
}

impl Declarations {
    /// The schema of a cluster that was given none.
    pub fn built_in() -> Declarations {
        Declarations::from_toml(include_str!("built_in_schema.toml")).expect("a valid schema")
    }

    /// Parses a schema file.
    pub fn from_toml(text: &str) -> Result<Declarations> {
        let file: File = toml::from_str(text).map_err(|cause| Error::invalid(cause.to_string()))?;
        let assoc = |(name, table): (String, AssocTable)| {
            let inverse = match (table.symmetric, table.inverse) {
                (true, Some(inverse)) if inverse != name => {
                    return Err(Error::invalid(format!(
                        "assoc type {name} is symmetric, so it cannot have the inverse {inverse}"
                    )));
                }
                (true, _) => Some(name.clone()),
                (false, inverse) => inverse,
            };
            Ok(AssocDeclaration { name, inverse, ttl: table.ttl })
        };
        Ok(Declarations {
            objects: in_file_order(file.objects)
                .map(|(name, table)| ObjectDeclaration { name, ttl: table.ttl })
                .collect(),
            assocs: in_file_order(file.assocs).map(assoc).collect::<Result<_>>()?,
        })
    }

    /// Writes the schema file that declares these types, whose names must be valid.
    pub fn to_toml(&self) -> String {
        let ttl = |ttl: Option<Duration>| {
            ttl.map(|ttl| format!("ttl = \"{}\"\n", humantime::format_duration(ttl)))
        };
        let mut text = String::new();
        for object in &self.objects {
            let _ =
                write!(text, "[objects.{}]\n{}", object.name, ttl(object.ttl).unwrap_or_default());
        }
        text.push('\n');
        for assoc in &self.assocs {
            let inverse = match &assoc.inverse {
                Some(inverse) if *inverse == assoc.name => "symmetric = true\n".to_owned(),
                Some(inverse) => format!("inverse = \"{inverse}\"\n"),
                None => String::new(),
            };
            let ttl = ttl(assoc.ttl).unwrap_or_default();
            let _ = write!(text, "[assocs.{}]\n{inverse}{ttl}", assoc.name);
        }
        text
    }
}
