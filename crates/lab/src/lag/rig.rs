//! The database and the cluster of one run.

use anyhow::Result;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::Options;
use super::experiment::Experiment;
use super::fault::{Action, Fault};
use crate::{Cluster, LocalServer, Node, Scratch, Server};

/// Where the runs of an experiment get their databases and their processes.
pub struct Site<'a> {
    pub options: &'a Options,
    /// Proxies run here, so that busy probes do not add to a link's delay.
    pub background: Handle,
}

/// A scratch database, with its server if that is ours too.
pub struct Store {
    pub scratch: Scratch,
    _server: Option<LocalServer>,
}

pub struct Rig<'a> {
    pub cluster: Cluster,
    pub database: &'a Scratch,
    experiment: &'a Experiment,
}

impl Site<'_> {
    pub async fn store(&self, experiment: &Experiment) -> Result<Store> {
        let (server, local) = match (&self.options.db, experiment.database.engine()) {
            (Some(url), _) => (Server::at(url)?, None),
            (None, None) => (Server::sqlite(), None),
            (None, Some(engine)) => {
                let local = LocalServer::start(engine).await?;
                (local.server(), Some(local))
            }
        };
        Ok(Store { scratch: server.scratch().await?, _server: local })
    }

    pub async fn rig<'a>(&self, experiment: &'a Experiment, store: &'a Store) -> Result<Rig<'a>> {
        let sweeps = format!("--reconcile-every={}", String::from(experiment.reconcile_every));
        let mut builder = Cluster::builder()
            .database(store.scratch.url())
            .shards(experiment.shards)
            .leaders(experiment.leaders)
            .followers(experiment.followers)
            // Absent ids are cached before the run, and must still be there when their turn comes.
            .leader_flags([format!("--ttl={}", experiment.ttl), "--absent-ttl=24h".into()])
            .leader_flags([&sweeps])
            .follower_flags([&sweeps]);
        if let Some(binary) = &self.options.taograph {
            builder = builder.binary(binary);
        }
        if experiment.slows_links()
            || !experiment.database_jitter.0.is_zero()
            || experiment.faults.iter().any(Fault::is_on_a_link)
        {
            builder = builder.proxied();
        }
        let cluster = AbortOnDropHandle::new(self.background.spawn(builder.start())).await??;
        Ok(Rig { cluster, database: &store.scratch, experiment })
    }
}

impl Rig<'_> {
    pub fn followers(&self) -> Vec<String> {
        self.cluster.followers.iter().map(Node::address).collect()
    }

    /// Injects the experiment's delays.
    pub fn slow_down(&self) {
        (0..self.experiment.followers).for_each(|follower| self.slow_links_of(follower));
        let jitter = self.experiment.database_jitter.0;
        for leader in (0..self.experiment.leaders).filter(|_| !jitter.is_zero()) {
            self.cluster.database_link(leader, 0).delay(Default::default(), jitter);
        }
    }

    fn slow_links_of(&self, follower: usize) {
        let Experiment { link_delay, link_jitter, slow_followers, .. } = self.experiment;
        if self.experiment.slows_links()
            && slow_followers.as_ref().is_none_or(|slow| slow.contains(&follower))
        {
            self.links_of(follower).for_each(|link| link.delay(link_delay.0, link_jitter.0));
        }
    }

    fn links_of(&self, follower: usize) -> impl Iterator<Item = &crate::Proxy> {
        (0..self.experiment.leaders).map(move |leader| self.cluster.link(follower, leader))
    }

    /// Strikes a link or a process. A change in SQL is a write, which the trial makes.
    pub async fn strike(&self, fault: &Fault) -> Result<()> {
        let node = fault.node();
        match fault.action {
            Action::Cut => self.links_of(node).for_each(|link| link.cut()),
            Action::BlackHole => self.links_of(node).for_each(|link| link.black_hole()),
            Action::Heal => {
                self.links_of(node).for_each(|link| link.heal());
                self.slow_links_of(node);
            }
            Action::KillLeader => self.cluster.leaders[node].kill().await?,
            Action::StartLeader => self.cluster.leaders[node].respawn().await?,
            Action::Sql => {}
        }
        Ok(())
    }
}
