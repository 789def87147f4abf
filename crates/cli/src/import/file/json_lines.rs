//! JSON Lines, read as a table whose columns are the keys in order of first appearance.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use taograph_model::limits;

use super::lines::Lines;
use super::separated::is_comment;
use super::{Cell, Row};

/// The column of each key that occurs in a file.
pub struct Keys(HashMap<String, usize>);

/// The members of one object, in their order, with numbers as they were written.
struct Members<'l>(Vec<(String, &'l RawValue)>);

impl<'l> Deserialize<'l> for Members<'l> {
    fn deserialize<D: Deserializer<'l>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Members(Vec::new()))
    }
}

impl<'l> Visitor<'l> for Members<'l> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'l>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Whether `line` holds no data, in any format.
pub fn is_filler(line: &str) -> bool {
    line.trim().is_empty() || is_comment(line)
}

fn members(line: &str, number: u64) -> Result<Members<'_>> {
    serde_json::from_str(line).map_err(|cause| {
        let cause = cause.to_string().replace(" at line 1 column", " at column");
        anyhow!(
            "line {number} is not one whole JSON object: {cause}. JSON Lines has an object on \
             each line, which `jq -c .` makes of indented objects and `jq -c '.[]'` of an array"
        )
    })
}

impl Keys {
    /// Reads the whole file, since any line may bring a new key.
    pub fn of(file: &File) -> Result<Keys> {
        let (mut lines, mut columns) = (Lines::new(file)?, HashMap::default());
        while let (number, Some(line)) = (lines.number + 1, lines.next()?) {
            if is_filler(line) {
                continue;
            }
            for (key, _) in members(line, number)?.0 {
                let next = columns.len();
                columns.entry(key).or_insert(next);
            }
            let most = limits::FIELD_COUNT;
            ensure!(columns.len() <= most, "line {number}: the file has more than {most} keys");
        }
        Ok(Keys(columns))
    }

    /// The keys, by column.
    pub fn names(&self) -> Vec<String> {
        let mut names = vec![String::new(); self.0.len()];
        self.0.iter().for_each(|(key, &column)| names[column].clone_from(key));
        names
    }

    /// Reads the next object. False at the file's end.
    pub fn read(&self, lines: &mut Lines, row: &mut Row) -> Result<bool> {
        while let (number, Some(line)) = (lines.number + 1, lines.next()?) {
            if is_filler(line) {
                continue;
            }
            row.start(number);
            for (key, value) in members(line, number)?.0 {
                let column = self.0.get(&key).ok_or_else(|| anyhow!("the file has changed"))?;
                let is_string = value.get().starts_with(['"', '{', '[']);
                let text = match value.get() {
                    "null" => Cow::Borrowed(""),
                    string if string.starts_with('"') => serde_json::from_str(string)
                        .map_err(|cause| anyhow!("line {number}, key {key:?}: {cause}"))?,
                    other => Cow::Borrowed(other),
                };
                row.set(*column, Cell { text: &text, is_string });
            }
            return Ok(true);
        }
        Ok(false)
    }
}
