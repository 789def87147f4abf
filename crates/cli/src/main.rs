//! The `taograph` program: the servers in [`serve`], and their clients in [`call`] and [`import`].

mod allocator;
mod call;
mod exit;
mod fields;
mod ids;
mod import;
mod output;
mod schema_file;
mod serve;
mod settings;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  taograph dev                             a whole cluster on this machine
  taograph object add user name=Ada        in another terminal
  taograph assoc add 1 follows 2
  taograph assoc list 2 followed_by
  taograph import assocs follows.csv --type follows

Exit codes: 0 done, 1 failed, 2 bad usage, 3 not found, 4 conflict, 5 unavailable";

/// A graph cache in the style of TAO, on Postgres, MySQL or SQLite
#[derive(Parser)]
#[command(name = "taograph", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Dev(serve::Dev),
    Init(serve::Init),
    Leader(serve::RunLeader),
    Follower(serve::RunFollower),
    Schema(call::Schema),
    Object(call::Object),
    Assoc(call::Assoc),
    Import(import::Import),
    Status(call::Status),
    Reconcile(call::Reconcile),
}

fn main() -> ExitCode {
    // Before there is a second thread, because mimalloc's options have no lock.
    allocator::return_memory_promptly();
    run()
}

#[tokio::main]
async fn run() -> ExitCode {
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(error) => return exit::usage(&error),
    };
    let outcome = match command {
        Command::Dev(command) => command.run().await,
        Command::Init(command) => command.run().await,
        Command::Leader(command) => command.run().await,
        Command::Follower(command) => command.run().await,
        Command::Schema(command) => command.run().await,
        Command::Object(command) => command.run().await,
        Command::Assoc(command) => command.run().await,
        Command::Import(command) => command.run().await,
        Command::Status(command) => command.run().await,
        Command::Reconcile(command) => command.run().await,
    };
    outcome.map_or_else(|error| exit::failure(&error), |()| ExitCode::SUCCESS)
}
