//! The experiments that come inside the program, and those in a user's files.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result, ensure};

const MOST_BYTES: usize = 64 << 10;

macro_rules! shipped {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("experiments/", $name, ".toml")))),*]
    };
}

const SHIPPED: &[(&str, &str)] = shipped![
    "steady",
    "calibration",
    "write-rate",
    "link-delay",
    "partition",
    "failover",
    "drift-ttl",
    "drift-sweep",
    "strategies"
];

pub fn names() -> String {
    SHIPPED.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

/// The text of the shipped experiment of this name, or else of the file at this path.
pub fn text(name: &str) -> Result<String> {
    if let Some((_, text)) = SHIPPED.iter().find(|(shipped, _)| *shipped == name) {
        return Ok((*text).to_owned());
    }
    let file = File::open(name).with_context(|| format!("give a file, or one of {}", names()))?;
    let text = io::read_to_string(file.take(MOST_BYTES as u64 + 1))?;
    ensure!(text.len() <= MOST_BYTES, "it is larger than 64 KiB");
    Ok(text)
}
