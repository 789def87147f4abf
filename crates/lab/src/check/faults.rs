//! Faults, in rounds: break one or two things, wait, heal everything, and wait for writes to flow.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use rand::prelude::*;
use tokio::time::{sleep, timeout};

use super::recorder::Recorder;
use super::status;
use crate::{Cluster, LocalServer, Proxy, Trap, wait_until};

/// A fault that needs the cluster's cooperation, such as a commit, is given up after this long.
const TIME_TO_BITE: Duration = Duration::from_secs(3);
/// Long enough for leases to lapse, and for keepalives and transactions to time out.
const LONG_FAULT: Duration = Duration::from_secs(7);
const WRITES_BETWEEN_ROUNDS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    KillLeader,
    TerminateLeader,
    PauseLeader,
    KillFollower,
    PauseFollower,
    DelayLink,
    CutLink,
    BlackHoleLink,
    IsolateFollower,
    TwoLeaders,
    KillLeaderInCommit,
    PauseLeaderInCommit,
    PauseLeaderHoldingLock,
    DelayDatabaseLink,
    CutDatabaseLink,
    BlackHoleDatabaseLink,
    LoseCommitReply,
    RestartDatabase,
}

impl Fault {
    /// Whether it can happen with so many nodes, and with or without links to databases.
    pub fn is_possible(self, leaders: usize, followers: usize, database_links: bool) -> bool {
        let splits = matches!(self, Fault::TwoLeaders | Fault::PauseLeaderHoldingLock);
        (!splits || leaders.min(followers) > 1)
            && (database_links || self < Fault::KillLeaderInCommit)
    }
}

pub struct Injector<'a> {
    pub cluster: &'a Cluster,
    /// For each database, its server if that is ours to crash.
    pub servers: &'a mut [Option<LocalServer>],
    pub recorder: &'a Recorder,
    pub rng: StdRng,
}

impl Injector<'_> {
    /// Injects faults until `count` have taken effect, and returns how many of each kind did.
    pub async fn run(&mut self, kinds: &[Fault], count: usize) -> Result<BTreeMap<Fault, usize>> {
        let mut struck = BTreeMap::new();
        // Dealt like cards, so that even a short run meets every kind.
        let mut deck = Vec::new();
        self.writes_flow().await?;
        for _ in 0..count * 4 {
            if struck.values().sum::<usize>() >= count {
                break;
            }
            self.cluster.nodes().try_for_each(|node| node.process().ensure_running())?;
            let mut killed = HashSet::new();
            for _ in 0..self.rng.random_range(1..=2) {
                if deck.is_empty() {
                    deck = kinds.to_vec();
                    deck.shuffle(&mut self.rng);
                }
                let fault = deck.pop().expect("some kind of fault is possible");
                if self.inject(fault, &mut killed).await? {
                    *struck.entry(fault).or_default() += 1;
                }
            }
            let short = Duration::from_millis(self.rng.random_range(100..1200));
            sleep(if self.rng.random_ratio(1, 15) { LONG_FAULT } else { short }).await;
            self.heal(&killed).await?;
        }
        Ok(struck)
    }

    /// Returns whether the fault took effect. Notes the names of the nodes that it ends.
    async fn inject(&mut self, fault: Fault, killed: &mut HashSet<String>) -> Result<bool> {
        let cluster = self.cluster;
        let l = self.rng.random_range(0..cluster.leaders.len());
        let f = self.rng.random_range(0..cluster.followers.len());
        let d = self.rng.random_range(0..self.servers.len());
        let delay = Duration::from_millis(self.rng.random_range(1..60));
        let (leader, follower) = (&cluster.leaders[l], &cluster.followers[f]);
        let now = self.recorder.now().as_secs_f64();
        eprintln!("{now:9.3} s  {fault} (drawn: leader-{l}, follower-{f}, database {d})");
        let mut bit = true;
        match fault {
            Fault::KillLeader | Fault::KillLeaderInCommit => {
                if fault == Fault::KillLeaderInCommit {
                    bit = springs(cluster.database_link(l, d).stall_at_next_commit()).await;
                }
                leader.kill().await?;
                bit &= killed.insert(leader.name().into());
            }
            Fault::TerminateLeader => {
                leader.resume();
                leader.terminate().await?;
                bit = killed.insert(leader.name().into());
            }
            Fault::PauseLeader => leader.pause(),
            Fault::PauseLeaderInCommit => {
                bit = springs(cluster.database_link(l, d).stall_at_next_commit()).await;
                leader.pause();
                cluster.database_link(l, d).heal();
            }
            Fault::PauseLeaderHoldingLock => {
                // Only a leader that has a rival keeps a transaction open between round trips.
                self.split(f, l).await;
                bit = springs(cluster.database_link(l, d).stall_in_next_transaction()).await;
                leader.pause();
                cluster
                    .link((f + 1) % cluster.followers.len(), (l + 1) % cluster.leaders.len())
                    .heal();
            }
            Fault::KillFollower => {
                follower.kill().await?;
                self.recorder.note_death(f);
                bit = killed.insert(follower.name().into());
            }
            Fault::PauseFollower => follower.pause(),
            Fault::DelayLink => cluster.link(f, l).delay(delay, delay),
            Fault::CutLink => cluster.link(f, l).cut(),
            Fault::BlackHoleLink => cluster.link(f, l).black_hole(),
            Fault::IsolateFollower => {
                (0..cluster.leaders.len()).for_each(|l| cluster.link(f, l).cut())
            }
            Fault::TwoLeaders => bit = self.split(f, l).await,
            Fault::DelayDatabaseLink => {
                // All jitter, so that a commit's reply can overtake that of an earlier fill.
                cluster.database_link(l, d).delay(Duration::ZERO, 2 * delay);
            }
            Fault::CutDatabaseLink => cluster.database_link(l, d).cut(),
            Fault::BlackHoleDatabaseLink => cluster.database_link(l, d).black_hole(),
            Fault::LoseCommitReply => {
                bit = springs(cluster.database_link(l, d).drop_next_commit_reply()).await
            }
            Fault::RestartDatabase => match &mut self.servers[d] {
                Some(server) => server.crash(),
                None => (0..cluster.leaders.len())
                    .map(|l| cluster.database_link(l, d))
                    .for_each(Proxy::cut),
            },
        }
        Ok(bit)
    }

    /// Keeps follower `f` from leader `l`, and the next follower from the next leader. Returns
    /// whether the two then named different leaders for one shard.
    async fn split(&self, f: usize, l: usize) -> bool {
        let Cluster { followers, leaders, .. } = self.cluster;
        let (g, m) = ((f + 1) % followers.len(), (l + 1) % leaders.len());
        self.cluster.link(f, l).cut();
        self.cluster.link(g, m).cut();
        let disagree = || async {
            let (Ok(one), Ok(other)) = tokio::join!(status(&followers[f]), status(&followers[g]))
            else {
                return Ok(false);
            };
            let mut pairs =
                one.shards.iter().zip(&other.shards).map(|(a, b)| (&a.leader, &b.leader));
            Ok(pairs.any(|(a, b)| a != b && !a.is_empty() && !b.is_empty()))
        };
        timeout(TIME_TO_BITE, wait_until("two leaders serve a shard", disagree)).await.is_ok()
    }

    async fn heal(&mut self, killed: &HashSet<String>) -> Result<()> {
        eprintln!("{:9.3} s  healing", self.recorder.now().as_secs_f64());
        for server in self.servers.iter_mut().flatten().filter(|server| server.process().is_none())
        {
            server.restart().await?;
        }
        self.cluster.heal();
        for node in self.cluster.nodes() {
            node.resume();
            if killed.contains(node.name()) {
                node.respawn().await?;
            }
        }
        self.cluster.ready().await?;
        self.writes_flow().await
    }

    async fn writes_flow(&self) -> Result<()> {
        let enough = self.recorder.applied() + WRITES_BETWEEN_ROUNDS;
        wait_until("writes flow", || async { Ok(self.recorder.applied() >= enough) }).await
    }
}

async fn springs(trap: Trap) -> bool {
    matches!(timeout(TIME_TO_BITE, trap.sprung()).await, Ok(Ok(())))
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(clap::ValueEnum::to_possible_value(self).expect("no fault is hidden").get_name())
    }
}
