//! The experiment file.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::fault::Fault;
use super::time::{Period, Span};
use crate::Engine;

/// Every sample is kept in memory.
const MOST_WRITES: f64 = 1e6;
const MOST_READS: f64 = 5e6;
/// The settings that describe the load, and so apply to a cluster that is not ours too.
pub const OF_THE_LOAD: [&str; 11] = [
    "title",
    "about",
    "sweep",
    "duration",
    "patience",
    "seed",
    "keys",
    "skew",
    "write_rate",
    "read_rate",
    "max_staleness",
];

/// docs/lag.md describes each setting.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Experiment {
    pub title: String,
    pub about: String,
    pub compare_strategies: bool,
    pub duration: Span,
    pub patience: Span,
    pub seed: u32,
    pub database: Database,
    pub shards: usize,
    pub leaders: usize,
    pub followers: usize,
    pub ttl: Span,
    pub reconcile_every: Period,
    pub keys: usize,
    pub skew: f64,
    pub write_rate: u32,
    pub read_rate: u32,
    pub max_staleness: Span,
    pub link_delay: Span,
    pub link_jitter: Span,
    pub slow_followers: Option<Vec<usize>>,
    pub database_jitter: Span,
    #[serde(rename = "fault", skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    pub sweep: Option<Sweep>,
}

impl Default for Experiment {
    fn default() -> Experiment {
        Experiment {
            title: "Lag experiment".into(),
            about: String::new(),
            compare_strategies: false,
            duration: Span(Duration::from_secs(10)),
            patience: Span(Duration::from_secs(30)),
            seed: 1,
            database: Database::Sqlite,
            shards: 1,
            leaders: 1,
            followers: 3,
            ttl: Span(Duration::from_mins(30)),
            reconcile_every: Period(None),
            keys: 100,
            skew: 0.8,
            write_rate: 200,
            read_rate: 1000,
            max_staleness: Span(Duration::from_millis(250)),
            link_delay: Span::default(),
            link_jitter: Span::default(),
            slow_followers: None,
            database_jitter: Span::default(),
            faults: Vec::new(),
            sweep: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Sweep {
    pub parameter: String,
    pub values: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Database {
    Sqlite,
    Postgres,
    MariaDb,
    MySql,
}

impl Database {
    pub fn engine(self) -> Option<Engine> {
        match self {
            Database::Sqlite => None,
            Database::Postgres => Some(Engine::Postgres),
            Database::MariaDb => Some(Engine::MariaDb),
            Database::MySql => Some(Engine::MySql),
        }
    }
}

impl Experiment {
    pub fn parse(text: &str) -> Result<Experiment> {
        let settings: Table = toml::from_str(text)?;
        ensure!(!settings.is_empty(), "it sets nothing: `taograph-lab lag --show` prints a start");
        Ok(toml::from_str(text)?)
    }

    /// This experiment with one setting changed, which is then swept no longer.
    pub fn with(&self, name: &str, value: Value) -> Result<Experiment> {
        let what = format!("{name} = {value}");
        let mut settings = Table::try_from(self)?;
        settings.insert(name.to_owned(), value);
        let mut changed: Experiment = settings.try_into().context(what)?;
        changed.sweep.take_if(|sweep| sweep.parameter == name);
        Ok(changed)
    }

    /// Shortens or lengthens each run. The faults keep their places in it.
    pub fn stretch(&mut self, duration: Span) {
        let before = std::mem::replace(&mut self.duration, duration).0.as_millis().max(1);
        for fault in &mut self.faults {
            let at = fault.at.0.as_millis().saturating_mul(duration.0.as_millis()) / before;
            fault.at = Span(Duration::from_millis(at.try_into().unwrap_or(u64::MAX)));
        }
    }

    /// The settings of each run, all checked, with the swept value as text.
    pub fn runs(&self) -> Result<Vec<(Option<String>, Experiment)>> {
        let Some(Sweep { parameter, values }) = &self.sweep else {
            return self.check().map(|()| vec![(None, self.clone())]);
        };
        ensure!((1..=12).contains(&values.len()), "a sweep takes 1 to 12 values");
        ensure!(
            !["sweep", "fault", "title", "about", "compare_strategies"].contains(&&**parameter),
            "{parameter} cannot be swept"
        );
        let run = |value: &Value| {
            let run = self.with(parameter, value.clone())?;
            run.check()?;
            Ok((Some(value.as_str().map_or_else(|| value.to_string(), Into::into)), run))
        };
        values.iter().map(run).collect::<Result<_>>().context("in the sweep")
    }

    fn check(&self) -> Result<()> {
        let seconds = self.duration.0.as_secs_f64();
        for (name, value, least, most) in [
            ("duration, in seconds,", seconds, 0.1, 3600.0),
            ("patience, in seconds,", self.patience.0.as_secs_f64(), 1.0, 300.0),
            ("link_delay, in seconds,", self.link_delay.0.as_secs_f64(), 0.0, 10.0),
            ("link_jitter, in seconds,", self.link_jitter.0.as_secs_f64(), 0.0, 10.0),
            ("database_jitter, in seconds,", self.database_jitter.0.as_secs_f64(), 0.0, 1.0),
            ("ttl, in seconds,", self.ttl.0.as_secs_f64(), 0.001, 1e6),
            ("shards", self.shards as f64, 1.0, 64.0),
            ("leaders", self.leaders as f64, 1.0, 8.0),
            ("followers", self.followers as f64, 1.0, 8.0),
            ("keys", self.keys as f64, 1.0, 10_000.0),
            ("skew", self.skew, 0.0, 5.0),
            ("write_rate × duration", f64::from(self.write_rate) * seconds, 1.0, MOST_WRITES),
            ("read_rate × duration", f64::from(self.read_rate) * seconds, 1.0, MOST_READS),
        ] {
            ensure!((least..=most).contains(&value), "{name} is {value}: give {least} to {most}");
        }
        for follower in self.slow_followers.iter().flatten() {
            ensure!(
                *follower < self.followers,
                "slow_followers names follower {follower}, but they run from 0 to {}",
                self.followers - 1
            );
        }
        for (number, fault) in (1..).zip(&self.faults) {
            fault.check(self).with_context(|| format!("in fault {number}"))?;
        }
        if self.database == Database::Sqlite {
            let advice = "set database = \"postgres\", or give --db";
            ensure!(self.leaders == 1, "SQLite serves one leader: {advice}");
            ensure!(self.database_jitter.0.is_zero(), "SQLite has no link to slow: {advice}");
        }
        if self.compare_strategies {
            ensure!(self.database == Database::Postgres, "strategies are compared on Postgres");
            ensure!(self.faults.is_empty(), "strategies are compared without faults");
        }
        Ok(())
    }

    /// Refuses whatever would take more than reads and writes of our own.
    pub fn check_harmless(&self) -> Result<()> {
        let (given, usual) = (Table::try_from(self)?, Table::try_from(Experiment::default())?);
        let changed = given.iter().filter(|(name, value)| usual.get(*name) != Some(value));
        let swept = self.sweep.iter().map(|sweep| &sweep.parameter);
        for name in changed.map(|(name, _)| name).chain(swept) {
            if !OF_THE_LOAD.contains(&&**name) {
                bail!("`{name}` needs a cluster of the lab's own, so it cannot go with --follower");
            }
        }
        Ok(())
    }

    pub fn slows_links(&self) -> bool {
        !(self.link_delay.0.is_zero() && self.link_jitter.0.is_zero())
    }

    /// The injected delays, in words.
    pub fn injected(&self) -> Vec<String> {
        let mut injected = Vec::new();
        if self.slows_links() {
            let whose = self.slow_followers.as_ref().map_or("every follower".into(), |slow| {
                slow.iter().map(|index| format!("follower {index}")).collect::<Vec<_>>().join(", ")
            });
            let jitter = match self.link_jitter {
                Span(Duration::ZERO) => String::new(),
                jitter => format!(" plus up to {jitter}"),
            };
            injected.push(format!("{}{jitter} each way on the link of {whose}", self.link_delay));
        }
        if !self.database_jitter.0.is_zero() {
            injected.push(format!("up to {} each way to the database", self.database_jitter));
        }
        injected
    }
}
