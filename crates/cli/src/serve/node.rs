//! `taograph leader` and `taograph follower`

use std::pin::pin;

use anyhow::Result;
use clap::Args;
use taograph_follower::Follower;
use taograph_leader::Leader;
use taograph_server::{Listener, termination};

use super::flags::{DatabaseFlags, LeaderFlags, NodeFlags};
use crate::{output, settings};

const LEADER_EXAMPLES: &str = "\
Examples:
  taograph leader --db postgres://app@localhost/app --listen 127.0.0.1:7600
  TAOGRAPH_DB=mysql://app@db/graph taograph leader --listen 0.0.0.0:7600 --advertise leader1:7600";

const FOLLOWER_EXAMPLES: &str = "\
Examples:
  taograph follower --leader 127.0.0.1:7600 --listen 127.0.0.1:7700
  taograph follower --leader leader1:7600,leader2:7600 --listen 0.0.0.0:7700 --cache-size 16GiB";

/// Run a leader, which commits writes and serves the followers' misses
#[derive(Args)]
#[command(after_help = LEADER_EXAMPLES)]
pub struct RunLeader {
    #[command(flatten)]
    databases: DatabaseFlags,
    /// The host:port to serve followers on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", env = "TAOGRAPH_LISTEN", value_parser = settings::address)]
    listen: String,
    /// The host:port that followers should dial [default: where it listens]
    #[arg(long, value_name = "ADDR", env = "TAOGRAPH_ADVERTISE", value_parser = settings::address)]
    advertise: Option<String>,
    #[command(flatten)]
    leader: LeaderFlags,
    #[command(flatten)]
    node: NodeFlags,
}

impl RunLeader {
    pub async fn run(self) -> Result<()> {
        self.node.start_logging();
        let start = async {
            let listener = listen(&self.listen).await?;
            let config = self.leader.config(&self.node, self.advertise);
            Ok(Leader::start(self.databases.open().await?, config, listener).await?)
        };
        serve(start, Leader::stop).await
    }
}

/// Run a follower, which answers clients from its cache
#[derive(Args)]
#[command(after_help = FOLLOWER_EXAMPLES)]
pub struct RunFollower {
    /// The host:port of any leader, which tells of the others. Name several, in case one is down
    #[arg(long, value_name = "ADDR", required = true, env = "TAOGRAPH_LEADER")]
    #[arg(value_delimiter = ',', value_parser = settings::address)]
    leader: Vec<String>,
    /// The host:port to serve clients on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", env = "TAOGRAPH_LISTEN", value_parser = settings::address)]
    listen: String,
    /// Dial ADDR, such as a tunnel or a proxy, for the leader that advertises ADVERTISED
    #[arg(long, value_name = "ADVERTISED=ADDR", env = "TAOGRAPH_VIA")]
    #[arg(value_delimiter = ',', value_parser = settings::detour)]
    via: Vec<(String, String)>,
    #[command(flatten)]
    node: NodeFlags,
}

impl RunFollower {
    pub async fn run(self) -> Result<()> {
        self.node.start_logging();
        let config = taograph_follower::Config { via: self.via, ..self.node.follower(self.leader) };
        let start = async { Ok(Follower::start(config, listen(&self.listen).await?)) };
        serve(start, Follower::stop).await
    }
}

async fn listen(address: &str) -> Result<Listener> {
    let listener = Listener::bind(address).await?;
    output::announce(&format!("listening on {}", listener.address()));
    Ok(listener)
}

/// Runs what `start` makes until SIGTERM or Ctrl-C, which also end a start that hangs.
pub async fn serve<T>(
    start: impl Future<Output = Result<T>>,
    stop: impl AsyncFnOnce(T),
) -> Result<()> {
    let mut terminated = pin!(termination());
    // Biased, so that the signals are caught before anything is announced.
    let running = tokio::select! {
        biased;
        () = &mut terminated => return Ok(()),
        started = start => started?,
    };
    terminated.await;
    stop(running).await;
    Ok(())
}
