//! The numbered lines of a file, each of a bounded length.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};

use anyhow::{Context, Result, anyhow, ensure};

/// The longest row: the largest object with every byte escaped, and room to spare.
pub const ROW_BYTES: usize = 8 << 20;

/// Reads a file from its start. A line ends at LF, CRLF or CR.
pub struct Lines<'f> {
    reader: BufReader<&'f File>,
    bytes: Vec<u8>,
    after_return: bool,
    /// The number of the last line read, from 1.
    pub number: u64,
}

impl<'f> Lines<'f> {
    pub fn new(mut file: &'f File) -> Result<Lines<'f>> {
        file.rewind()?;
        let reader = BufReader::with_capacity(64 << 10, file);
        Ok(Lines { reader, bytes: Vec::new(), after_return: false, number: 0 })
    }

    /// The next line, without its end.
    pub fn next(&mut self) -> Result<Option<&str>> {
        self.bytes.clear();
        let number = self.number + 1;
        loop {
            let held = self.reader.fill_buf().context("cannot read the file")?;
            if std::mem::take(&mut self.after_return) && held.starts_with(b"\n") {
                self.reader.consume(1);
                continue;
            }
            if held.is_empty() && self.bytes.is_empty() {
                return Ok(None);
            }
            let end = held.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let (taken, ended) = (end.unwrap_or(held.len()), end.is_some() || held.is_empty());
            self.bytes.extend_from_slice(&held[..taken]);
            self.after_return = held.get(taken) == Some(&b'\r');
            self.reader.consume(taken + usize::from(end.is_some()));
            ensure!(self.bytes.len() <= ROW_BYTES, "line {number} is longer than 8 MiB");
            if ended {
                break;
            }
        }
        self.number = number;
        let line = str::from_utf8(&self.bytes).map_err(|_| {
            anyhow!("line {number} is not UTF-8 text: unpack the file, or save it as \"CSV UTF-8\"")
        })?;
        Ok(Some(line.trim_start_matches('\u{feff}')))
    }
}
