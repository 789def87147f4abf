//! The schema file that `dev`, `init` and `schema apply` take.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use taograph_model::{Declarations, Schema};

/// Several times the largest schema that the limits allow.
const MOST_BYTES: usize = 4 << 20;

/// Reads and checks the file at `path`.
pub fn read(path: &Path) -> Result<Declarations> {
    parse(path).with_context(|| format!("schema file {}", path.display()))
}

fn parse(path: &Path) -> Result<Declarations> {
    let text = io::read_to_string(File::open(path)?.take(MOST_BYTES as u64 + 1))?;
    ensure!(text.len() <= MOST_BYTES, "it is larger than 4 MiB");
    // Text copied from a web page has no-break spaces, which look right in any error message.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    let declared = Declarations::from_toml(&text)?;
    ensure!(
        declared != Declarations::default(),
        "it declares no types: add tables such as [objects.user] and [assocs.follows]"
    );
    Schema::default().evolve(&declared)?;
    Ok(declared)
}
