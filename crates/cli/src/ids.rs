//! Id spaces, which keep apart the serial ids of different tables.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use taograph_model::Id;

const SPACE_SHIFT: u32 = 44;

/// Space N holds the ids N × 2^44 + id. All of them stay below those that the server allocates.
#[derive(Clone, Copy, Debug)]
pub struct IdSpace(u8);

impl IdSpace {
    /// The stored form of `id`.
    pub fn place(self, id: i64) -> Result<Id> {
        ensure!(id >> SPACE_SHIFT == 0, "{id} does not fit in an id space, which ends at 2^44-1");
        Ok(Id(i64::from(self.0) << SPACE_SHIFT | id))
    }
}

impl FromStr for IdSpace {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<IdSpace> {
        let space = text.parse().ok().filter(|&space| space > 0);
        space.map(IdSpace).context("an id space is a number from 1 to 255")
    }
}

impl fmt::Display for IdSpace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Reads an id on the command line: `7`, or `2:7` for id 7 of space 2.
pub fn parse_id(text: &str) -> Result<i64> {
    let (space, id) = text.split_once(':').map_or((None, text), |(space, id)| (Some(space), id));
    let id = id.parse().ok().filter(|&id| id >= 0);
    let id = id.context("an id is a whole number from 0 to 2^63-1, or SPACE:ID")?;
    space.map_or(Ok(id), |space| Ok(space.parse::<IdSpace>()?.place(id)?.0))
}
