//! The column of times: dates, or numbers whose unit the whole column tells.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::number::thousandths;
use crate::output::quoted;

/// Numbers below this are counters or ranks, not Unix times.
const SMALL: u128 = 100_000_000;
/// Spreadsheets count days from 1900. These are the years 1982 to 2064.
const SPREADSHEET_DAYS: RangeInclusive<i64> = 30_000..=60_000;

/// The unit of a Unix time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

impl Unit {
    const ALL: [Unit; 4] = [Unit::S, Unit::Ms, Unit::Us, Unit::Ns];

    fn per_second(self) -> u32 {
        1000_u32.pow(self as u32)
    }

    fn name(self) -> &'static str {
        ["seconds", "milliseconds", "microseconds", "nanoseconds"][self as usize]
    }

    /// The unit in which `magnitude` falls between 1973 and 5138.
    fn of(magnitude: u128) -> Option<Unit> {
        Unit::ALL.into_iter().rfind(|unit| magnitude >= SMALL * u128::from(unit.per_second()))
    }

    fn to_millis(self, thousandths: i128) -> Result<i64> {
        let millis = (thousandths / i128::from(self.per_second())).try_into();
        millis.ok().context("the time does not fit in 64 bits as milliseconds")
    }
}

enum Time {
    Date { millis: i64 },
    Number { thousandths: i128 },
}

fn parse(text: &str) -> Result<Time> {
    let text = text.trim();
    ensure!(!text.is_empty(), "the time is missing: fill it in, or skip the column with --columns");
    if let Some(thousandths) = thousandths(text)? {
        return Ok(Time::Number { thousandths });
    }
    date_millis(text).map(|millis| Time::Date { millis }).with_context(|| {
        format!(
            "{} is not a time: write dates year first, as 2024-01-31 or 2024-01-31 09:30:00, or \
             Unix times in plain digits",
            quoted(text)
        )
    })
}

/// The Unix milliseconds of a date that starts with its year. It is in UTC unless it says not.
pub fn date_millis(text: &str) -> Option<i64> {
    iso_millis(text).or_else(|| {
        // 2024/01/31 10:00:00 UTC and 2024-01-31 10:00:00 +0100 can only mean one thing.
        let text = text.trim_end_matches(" UTC").replace(" +", "+").replace(" -", "-");
        iso_millis(&text.replace('/', "-"))
    })
}

fn iso_millis(text: &str) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    let utc = pieces.time_zone_annotation().is_none().then_some(Offset::UTC);
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some(pieces.to_numeric_offset().or(utc)?.to_timestamp(civil).ok()?.as_millisecond())
}

/// What the cells of a time column have shown so far.
#[derive(Default)]
pub struct TimeColumn {
    given: Option<Unit>,
    dates: Option<(i64, i64)>,
    numbers: Option<(i128, i128)>,
    /// For each unit, the first line whose number is a date from 2001 to 2286 in it.
    witnesses: [Option<u64>; 4],
}

fn widen<T: Copy + Ord>(span: &mut Option<(T, T)>, value: T) {
    let (low, high) = span.unwrap_or((value, value));
    *span = Some((low.min(value), high.max(value)));
}

impl TimeColumn {
    pub fn new(given: Option<Unit>) -> TimeColumn {
        TimeColumn { given, ..TimeColumn::default() }
    }

    /// Checks one cell, and learns from it.
    pub fn observe(&mut self, text: &str, line: u64) -> Result<()> {
        match parse(text)? {
            Time::Date { millis } => widen(&mut self.dates, millis),
            Time::Number { thousandths } => {
                self.given.map(|unit| unit.to_millis(thousandths)).transpose()?;
                widen(&mut self.numbers, thousandths);
                let digits = (thousandths / 1000).checked_ilog10().map(|log| log + 1);
                if let Some(digits @ (10 | 13 | 16 | 19)) = digits {
                    self.witnesses[(digits as usize - 10) / 3].get_or_insert(line);
                }
            }
        }
        Ok(())
    }

    /// The unit of the numbers; none if they stay as they are.
    fn unit(&self) -> Option<Unit> {
        let (low, high) = self.numbers?;
        self.given.or_else(|| Unit::of(low.unsigned_abs().max(high.unsigned_abs()) / 1000))
    }

    /// Refuses a column whose numbers come in several units.
    pub fn check(&self) -> Result<()> {
        let (None, Some(unit)) = (self.given, self.unit()) else { return Ok(()) };
        let mut others = Unit::ALL.into_iter().zip(self.witnesses).filter(|&(u, _)| u != unit);
        if let Some((other, Some(line))) = others.find(|(_, line)| line.is_some()) {
            bail!(
                "line {line}: the time looks like Unix {}, but others in the column like {}: \
                 make them agree, or give --time-unit",
                other.name(),
                unit.name()
            );
        }
        Ok(())
    }

    /// The stored time of a cell, once the whole column has been observed.
    pub fn millis(&self, text: &str) -> Result<i64> {
        match parse(text)? {
            Time::Date { millis } => Ok(millis),
            Time::Number { thousandths } => self.unit().unwrap_or(Unit::Ms).to_millis(thousandths),
        }
    }

    /// How the column is read, in words.
    pub fn describe(&self) -> String {
        let day = |millis: i64| match Timestamp::from_millisecond(millis) {
            Ok(time) => time.strftime("%Y-%m-%d").to_string(),
            Err(_) => millis.to_string(),
        };
        let dates = self.dates.map(|(low, high)| format!("dates, {} to {}", day(low), day(high)));
        let numbers = self.numbers.map(|(low, high)| match self.unit() {
            Some(unit) => {
                let [low, high] = [low, high].map(|n| day(unit.to_millis(n).unwrap_or(i64::MAX)));
                format!("Unix {}, {low} to {high}", unit.name())
            }
            None => format!("numbers kept as they are, {} to {}", low / 1000, high / 1000),
        });
        dates.into_iter().chain(numbers).collect::<Vec<_>>().join("; ")
    }

    /// A doubt about the column that is worth a look.
    pub fn warning(&self) -> Option<String> {
        let (low, high) = self.numbers.filter(|_| self.unit().is_none())?;
        let is_day = |number: i128| SPREADSHEET_DAYS.contains(&((number / 1000) as i64));
        (is_day(low) && is_day(high)).then(|| {
            "its numbers are kept as they are, with fractions cut; if they are a spreadsheet's \
             serial day numbers, format them as dates (2024-01-31) and import again"
                .to_owned()
        })
    }
}

/// Whether a column with this heading says when an edge was made. `watch_time` does not.
pub fn is_time_heading(words: &[String]) -> bool {
    let mut words: Vec<&str> = words.iter().map(String::as_str).collect();
    if let [_, .., "utc" | "s" | "ms" | "us" | "ns" | "millis" | "seconds"] = words[..] {
        words.pop();
    }
    let alone = [
        "time",
        "unixtime",
        "epoch",
        "since",
        "created",
        "createdat",
        "createdon",
        "createtime",
        "creationdate",
        "creationtime",
        "datecreated",
        "timecreated",
        "eventtime",
        "updatedat",
        "updatetime",
        "datetime",
        "timestamp",
        "createdtime",
    ];
    match words[..] {
        [.., "date" | "datetime" | "timestamp" | "ts"] | [_, .., "at"] => true,
        [.., verb, "on"] | ["date", verb] if verb.ends_with("ed") => true,
        _ => alone.contains(&words.concat().as_str()),
    }
}
