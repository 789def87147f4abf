//! The tables that the terminal and the page share.

use super::Findings;
use crate::lag::statistics::{Share, Spread};
use crate::lag::strategies::Outcome;
use crate::lag::subjects::Kind;
use crate::lag::summary::{Lag, Summary};

pub struct Table {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

/// About three significant digits.
pub fn number(value: Option<f64>) -> String {
    match value {
        None => "–".into(),
        Some(value @ ..9.995) => format!("{value:.2}"),
        Some(value @ ..99.95) => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}

/// Only none is 0%, and only all is 100%.
fn percent(share: Share) -> String {
    match share.percent() {
        None => "–".into(),
        Some(_) if share.count == 0 => "0%".into(),
        Some(_) if share.count == share.of => "100%".into(),
        Some(..0.01) => "<0.01%".into(),
        Some(percent) => format!("{:.2}%", percent.min(99.99)),
    }
}

fn tally(share: Share) -> String {
    format!("{} of {}", share.count, share.of)
}

fn percentiles(spread: Spread) -> [String; 5] {
    [spread.p50, spread.p90, spread.p99, spread.p999, spread.max].map(number)
}

const PERCENTILES: [&str; 5] = ["p50", "p90", "p99", "p99.9", "max"];

/// What is worth printing.
pub fn brief(findings: &Findings) -> Vec<Table> {
    let mut tables = match findings {
        Findings::Lag { summary, .. } => {
            vec![
                after_ack(summary, false),
                after_send(summary, false),
                choices(summary),
                faults(summary),
            ]
        }
        Findings::Strategies { strategies } => vec![compared(strategies)],
    };
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// A row for each follower, or for each follower and kind of key.
fn lag_rows(summary: &Summary, by_kind: bool, cells: fn(&Lag) -> Vec<String>) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (index, follower) in summary.followers.iter().enumerate() {
        let mut row =
            |name: String, lag| rows.push([vec![index.to_string(), name], cells(lag)].concat());
        if !by_kind {
            row("all".into(), &follower.all);
        }
        let apart = |kind| by_kind || kind == Kind::Sql;
        follower
            .kinds
            .iter()
            .filter(|of| apart(of.kind))
            .for_each(|of| row(of.kind.name(), &of.lag));
    }
    rows
}

fn resolution(spread: Spread) -> String {
    format!("{} / {}", number(spread.p50), number(spread.p99))
}

pub fn after_ack(summary: &Summary, by_kind: bool) -> Table {
    let rest = ["resolution p50 / p99", "visible at ack", "stale reads"];
    Table {
        title: "Milliseconds from a write's acknowledgement until it shows",
        header: [&["follower", "keys"][..], &PERCENTILES, &rest].concat(),
        rows: lag_rows(summary, by_kind, |lag| {
            let shares = [lag.visible_at_ack, lag.stale_reads].map(percent);
            [&percentiles(lag.after_ack_ms)[..], &[resolution(lag.ack_resolution_ms)], &shares]
                .concat()
        }),
    }
}

pub fn after_send(summary: &Summary, by_kind: bool) -> Table {
    Table {
        title: "Milliseconds from a write's sending until it shows",
        header: [&["follower", "keys"][..], &PERCENTILES, &["resolution p50 / p99", "writes"]]
            .concat(),
        rows: lag_rows(summary, by_kind, |lag| {
            let rest = [resolution(lag.send_resolution_ms), lag.visible_at_ack.of.to_string()];
            [&percentiles(lag.after_send_ms)[..], &rest].concat()
        }),
    }
}

pub fn choices(summary: &Summary) -> Table {
    let rows = summary.followers.iter().enumerate().flat_map(|(index, follower)| {
        follower.choices.iter().map(move |cost| {
            vec![
                index.to_string(),
                cost.choice.name().into(),
                number(cost.latency_ms.p50),
                number(cost.latency_ms.p99),
                tally(cost.missed_own_write),
                tally(cost.went_back),
                cost.failed_reads.to_string(),
            ]
        })
    });
    Table {
        title: "A client that writes, then reads on every follower",
        header: vec![
            "follower",
            "choice",
            "p50 ms",
            "p99 ms",
            "missed own write",
            "went back",
            "failed",
        ],
        rows: rows.collect(),
    }
}

pub fn faults(summary: &Summary) -> Table {
    let rows = summary.faults.iter().map(|struck| {
        let (at, took) = (number(Some(struck.at_ms / 1e3)), number(struck.recovery_ms));
        vec![at, struck.fault.clone(), took, struck.recovery.into()]
    });
    Table {
        title: "Faults",
        header: vec!["at s", "fault", "recovery ms", "measured as"],
        rows: rows.collect(),
    }
}

pub fn caches(summary: &Summary) -> Table {
    let rows = summary.followers.iter().enumerate().filter_map(|(index, follower)| {
        let (cache, failed) = (follower.cache?, follower.all.failed_reads as u64);
        let cells = [index as u64, cache.entries_before, cache.entries_after, cache.misses, failed];
        Some(cells.map(|cell| cell.to_string()).into())
    });
    Table {
        title: "The followers' caches",
        header: vec!["follower", "entries before", "entries after", "misses", "failed plain reads"],
        rows: rows.collect(),
    }
}

pub fn compared(strategies: &[Outcome]) -> Table {
    let row = |outcome: &Outcome| {
        vec![
            outcome.strategy.name().into(),
            format!("{} ({})", percent(outcome.stale_reads), outcome.stale_reads.count),
            number(outcome.staleness_ms.max),
            tally(outcome.wrong_at_end),
            outcome.fills_per_second.to_string(),
            outcome.transactions_per_second.to_string(),
            number(outcome.read_latency_ms.p99),
            number(outcome.write_latency_ms.p99),
        ]
    };
    Table {
        title: "The same load, three ways",
        header: vec![
            "strategy",
            "stale reads",
            "stalest ms",
            "wrong at end",
            "db fills/s",
            "db commits/s",
            "read p99 ms",
            "write p99 ms",
        ],
        rows: strategies.iter().map(row).collect(),
    }
}
