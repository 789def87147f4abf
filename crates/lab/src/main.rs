//! The `taograph-lab` command.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Parser, Subcommand};
use futures::future::try_join_all;
use taograph_lab::{Engine, LocalServer, bench, check, lag};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Fault checks, benchmarks and experiments on real taograph clusters.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measures taograph beside Redis, Valkey and the database itself.
    Bench(bench::Options),
    /// Tests every promise on real processes, under faults drawn from a seed.
    Check(check::Options),
    /// Measures how stale the caches get, and draws a report.
    Lag(lag::Options),
    /// Runs a command with throwaway database servers, named in TAOGRAPH_TEST_* variables.
    WithDatabases {
        /// The servers to start. By default, all that are installed.
        #[arg(long = "local", value_name = "ENGINE")]
        engines: Vec<Engine>,
        /// The command and its arguments.
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let command = Arguments::parse().command;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping a command's future stops its processes and removes its databases. `lag` may also
    // have rows to remove from somebody's cluster, so it is asked first.
    let mut ask_first = matches!(command, Command::Lag(_));
    let interrupted = CancellationToken::new();
    let mut running = std::pin::pin!(run(command, interrupted.clone()));
    loop {
        let cause = tokio::select! {
            outcome = &mut running => return outcome,
            _ = interrupt.recv() => "interrupted",
            _ = terminate.recv() => "terminated",
        };
        if !std::mem::take(&mut ask_first) {
            bail!(cause);
        }
        interrupted.cancel();
    }
}

async fn run(command: Command, interrupted: CancellationToken) -> Result<ExitCode> {
    match command {
        Command::Bench(options) => bench::run(options).await.map(|()| ExitCode::SUCCESS),
        Command::Check(options) => check::run(options).await.map(|()| ExitCode::SUCCESS),
        Command::Lag(options) => lag::run(options, interrupted).await.map(|()| ExitCode::SUCCESS),
        Command::WithDatabases { engines, command } => with_databases(engines, &command).await,
    }
}

async fn with_databases(mut engines: Vec<Engine>, command_line: &[OsString]) -> Result<ExitCode> {
    if engines.is_empty() {
        engines.extend(Engine::ALL.into_iter().filter(|engine| engine.find().is_some()));
    }
    let servers = try_join_all(engines.iter().copied().map(LocalServer::start)).await?;
    let mut command = tokio::process::Command::new(&command_line[0]);
    command.args(&command_line[1..]).kill_on_drop(true);
    for (engine, server) in engines.iter().zip(&servers) {
        eprintln!("{}={}", engine.test_variable(), server.url());
        command.env(engine.test_variable(), server.url());
    }
    let status = command.status().await;
    let status = status.with_context(|| format!("cannot run {}", command_line[0].display()))?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
