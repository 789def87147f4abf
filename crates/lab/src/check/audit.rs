//! The tables after the last write, and every follower's cache against them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::client::Client;
use super::graph::{ASSOC_TYPES, List, Query, Row, Stamp};
use super::history::Answer;
use super::messages::STAMP;
use super::verify::{Promise, Violation};
use crate::Scratch;

/// Time for a follower to notice a silent link and to catch up, on a busy machine.
const TIME_TO_CONVERGE: Duration = Duration::from_secs(30);

/// What the databases hold, read with plain SQL.
#[derive(Default)]
pub struct Tables {
    pub rows: BTreeMap<Row, Stamp>,
    pub counts: BTreeMap<List, i64>,
    /// The stamp and the id of each receipt.
    pub receipts: BTreeSet<(Stamp, i64)>,
}

impl Tables {
    pub async fn load(databases: &[Scratch]) -> Result<Tables> {
        let types = databases[0].query("SELECT kind, number, name FROM tao_types").await?;
        let name = |kind: &str, number: &str| {
            let found = types.iter().find(|row| row[0] == kind && row[1] == number);
            found
                .map(|row| row[2].as_str())
                .with_context(|| format!("no {kind} type is number {number}"))
        };
        let list = |row: &[String]| {
            let name = name("assoc", &row[1])?;
            let atype = ASSOC_TYPES
                .into_iter()
                .find(|atype| *atype == name)
                .context("an unknown assoc type")?;
            anyhow::Ok(List { id1: row[0].parse()?, atype })
        };
        let mut tables = Tables::default();
        for database in databases {
            for row in database.query("SELECT id, otype, data FROM tao_objects").await? {
                let data: serde_json::Value = serde_json::from_str(&row[2])?;
                let stamp = data[STAMP]
                    .as_i64()
                    .with_context(|| format!("an object has no stamp: {row:?}"))?;
                if name("object", &row[1])? == "receipt" {
                    tables.receipts.insert((stamp, row[0].parse()?));
                } else {
                    tables.rows.insert(Row::Object(row[0].parse()?), stamp);
                }
            }
            for row in database.query("SELECT id1, atype, id2, time FROM tao_assocs").await? {
                tables.rows.insert(Row::Edge(list(&row)?, row[2].parse()?), row[3].parse()?);
            }
            for row in database.query("SELECT id1, atype, count FROM tao_counts").await? {
                tables.counts.insert(list(&row)?, row[2].parse()?);
            }
        }
        Ok(tables)
    }

    /// The answer that follows from the rows.
    pub fn answer(&self, query: Query) -> Answer {
        let values = query.rows().into_iter().map(|row| self.rows.get(&row).copied());
        match query {
            Query::Count(_) => Answer::Count(values.flatten().count() as i64),
            _ => Answer::Values(values.collect()),
        }
    }

    /// Counts that differ from their rows, and edges that differ from their inverses.
    pub fn disagreements(&self) -> Vec<Violation> {
        let mut violations = Vec::new();
        for query in Query::all() {
            let (other, expected) = match query {
                Query::Count(list) => (
                    "tao_counts".into(),
                    Answer::Count(self.counts.get(&list).copied().unwrap_or(0)),
                ),
                Query::Get(row) => match row.inverse().filter(|inverse| *inverse > row) {
                    Some(inverse) => (inverse.to_string(), self.answer(Query::Get(inverse))),
                    None => continue,
                },
                Query::List(_) => continue,
            };
            let answer = self.answer(query);
            if answer != expected {
                let what =
                    format!("in the database, {query} gives {answer}, but {other} has {expected}");
                violations.push(Violation::new(Promise::Whole, what, []));
            }
        }
        violations
    }

    /// Asks each follower everything, with no token, until it answers as the tables do.
    pub async fn compare_caches(&self, client: &mut Client, followers: usize) -> Vec<Violation> {
        let deadline = Instant::now() + TIME_TO_CONVERGE;
        let mut violations = Vec::new();
        for follower in 0..followers {
            for query in Query::all() {
                let expected = self.answer(query);
                loop {
                    let answer = client.read(follower, false, query, None).await;
                    if answer.as_ref() == Some(&expected) {
                        break;
                    }
                    if Instant::now() > deadline {
                        let answer = answer.map_or("an error".into(), |answer| answer.to_string());
                        let what = format!(
                            "follower-{follower} still answers {query} with {answer}, but the database has {expected}"
                        );
                        violations.push(Violation::new(Promise::Convergent, what, []));
                        break;
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        violations
    }
}
