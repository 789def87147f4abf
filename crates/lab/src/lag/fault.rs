//! The timeline of an experiment.

use std::fmt;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::experiment::Experiment;
use super::time::Span;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub at: Span,
    #[serde(rename = "do")]
    pub action: Action,
    pub follower: Option<usize>,
    pub leader: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Cut,
    BlackHole,
    Heal,
    KillLeader,
    StartLeader,
    Sql,
}

impl Fault {
    pub fn is_on_a_link(&self) -> bool {
        matches!(self.action, Action::Cut | Action::BlackHole | Action::Heal)
    }

    /// The follower or the leader that it strikes.
    pub fn node(&self) -> usize {
        self.follower.or(self.leader).unwrap_or_default()
    }

    pub fn check(&self, experiment: &Experiment) -> Result<()> {
        let (at, end) = (self.at, experiment.duration);
        ensure!(at.0 < end.0, "it comes at {at}, but the run ends at {end}");
        let on_a_leader = matches!(self.action, Action::KillLeader | Action::StartLeader);
        for (name, given, wanted, count) in [
            ("follower", self.follower, self.is_on_a_link(), experiment.followers),
            ("leader", self.leader, on_a_leader, experiment.leaders),
        ] {
            if wanted {
                let index = given.with_context(|| format!("say which {name}, as in {name} = 0"))?;
                ensure!(
                    index < count,
                    "it names {name} {index}, but they run from 0 to {}",
                    count - 1
                );
            } else {
                ensure!(given.is_none(), "this fault takes no {name}");
            }
        }
        Ok(())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let node = self.node();
        match self.action {
            Action::Cut => write!(formatter, "cut follower {node}"),
            Action::BlackHole => write!(formatter, "black-hole follower {node}"),
            Action::Heal => write!(formatter, "heal follower {node}"),
            Action::KillLeader => write!(formatter, "kill leader {node}"),
            Action::StartLeader => write!(formatter, "start leader {node}"),
            Action::Sql => write!(formatter, "change rows in SQL"),
        }
    }
}
