//! The flags of `taograph-lab check`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::faults::Fault;
use crate::Engine;

#[derive(clap::Args)]
pub struct Options {
    /// A server on which to make a scratch database. Repeat it to spread the shards.
    ///
    /// The user must be allowed to CREATE DATABASE and to connect without TLS. Nothing else on the
    /// server is touched: its restart is imitated by cutting our own connections.
    #[arg(long = "db", value_name = "URL", required_unless_present = "engines")]
    pub urls: Vec<String>,
    /// Start a throwaway server, which is really crashed and restarted. May be repeated.
    #[arg(long = "local", value_name = "ENGINE")]
    pub engines: Vec<Engine>,
    /// Decides the faults and the calls. By default it is drawn at random, and printed.
    #[arg(long)]
    pub seed: Option<u64>,
    /// How many faults must take effect.
    #[arg(long, default_value_t = 40)]
    pub faults: usize,
    /// Inject only these kinds of fault.
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    pub only: Vec<Fault>,
    /// How often to time a failover with each of SIGKILL, SIGTERM and SIGSTOP. Needs two leaders.
    #[arg(long, default_value_t = 3)]
    pub failovers: usize,
    #[arg(long, default_value = "4")]
    pub shards: NonZeroUsize,
    /// By default 2, and 1 on SQLite, which serves one process.
    #[arg(long)]
    pub leaders: Option<NonZeroUsize>,
    #[arg(long, default_value = "3")]
    pub followers: NonZeroUsize,
    /// The taograph program to check. By default, the one beside this program or on PATH.
    #[arg(long, value_name = "FILE")]
    pub taograph: Option<PathBuf>,
}
