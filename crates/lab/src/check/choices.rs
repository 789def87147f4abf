//! What a client asks next, drawn from its seed.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rand::prelude::*;

use super::graph::{ASSOC_TYPES, END_IDS, List, OBJECT_IDS, Query, Row, Stamp};
use super::history::Step;

/// The share of ids that are 1 or 2, whose rows then see many calls at once.
const HOT_SHARE: f64 = 0.4;

pub struct Choices {
    pub rng: StdRng,
    /// The stamp and the version that each object had when this client last saw it.
    pub versions: HashMap<i64, (Stamp, i64)>,
    /// Rows that this client has just written or read, where a stale answer would show.
    pub recent: Vec<Row>,
}

impl Choices {
    pub fn new(seed: u64) -> Choices {
        Choices { rng: StdRng::seed_from_u64(seed), versions: HashMap::new(), recent: Vec::new() }
    }

    pub fn query(&mut self) -> Query {
        let recent = self.recent.choose(&mut self.rng).copied();
        let row = recent.filter(|_| self.rng.random_bool(0.5)).unwrap_or_else(|| self.row());
        match (row, self.rng.random_range(0..3)) {
            (Row::Edge(list, _), 0) => Query::List(list),
            (Row::Edge(list, _), 1) => Query::Count(list),
            _ => Query::Get(row),
        }
    }

    pub fn max_staleness(&mut self) -> Option<Duration> {
        match self.rng.random_range(0..10) {
            0..2 => Some(Duration::ZERO),
            2 => Some(Duration::from_millis(self.rng.random_range(1..300))),
            _ => None,
        }
    }

    /// Mostly one step; else a few on distinct rows, behind a receipt.
    pub fn steps(&mut self) -> Vec<Step> {
        match self.rng.random_range(0..20) {
            0 => return vec![Step::Receipt],
            1..15 => return vec![self.step()],
            _ => {}
        }
        let (mut steps, mut taken) = (vec![Step::Receipt], HashSet::new());
        while steps.len() < 4 && !steps.iter().any(|step| step.can_fail()) {
            let step = self.step();
            if rows_of(step).all(|row| taken.insert(row)) {
                steps.push(step);
            }
        }
        steps
    }

    fn step(&mut self) -> Step {
        let row = self.row();
        match (row, self.rng.random_range(0..10)) {
            (_, 0..2) => Step::Create(row),
            (_, 2..4) => Step::Delete(row),
            (_, 4) => Step::Check(row, self.rng.random()),
            (Row::Edge(List { atype, .. }, _), 5) => {
                Step::Move(row, if atype == "friend" { "follows" } else { "friend" })
            }
            (Row::Object(id), 5..8) => match self.versions.get(&id) {
                Some(&(stamp, version)) => Step::Swap { id, stamp, version },
                None => Step::Put(row),
            },
            _ => Step::Put(row),
        }
    }

    fn row(&mut self) -> Row {
        if self.rng.random_bool(0.25) {
            return Row::Object(self.rng.random_range(OBJECT_IDS));
        }
        let atype = ASSOC_TYPES[self.rng.random_range(0..ASSOC_TYPES.len())];
        Row::edge(self.end(), atype, self.end())
    }

    fn end(&mut self) -> i64 {
        let ids = if self.rng.random_bool(HOT_SHARE) { 1..=2 } else { END_IDS };
        self.rng.random_range(ids)
    }
}

/// Every row that a step may touch.
pub fn rows_of(step: Step) -> impl Iterator<Item = Row> {
    let moved = match step {
        Step::Move(row, atype) => Some(row.retyped(atype)),
        _ => None,
    };
    step.row().into_iter().chain(moved).flat_map(Row::with_inverse)
}
