//! The commands that make a call to a follower and print its answer.

mod assoc;
mod object;
mod reconcile;
mod schema;
mod status;

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::Value as Json;
use taograph_client::{Client, Error, ErrorKind};

pub use self::assoc::Assoc;
pub use self::object::Object;
pub use self::reconcile::Reconcile;
pub use self::schema::Schema;
pub use self::status::Status;
use crate::{output, settings};

/// The flags of every command that talks to a follower.
#[derive(Args)]
#[command(next_help_heading = "Client options")]
pub struct Connection {
    /// The host:port of a follower. Repeat it to name others to fall back on
    #[arg(long, global = true, value_name = "ADDR", env = "TAOGRAPH_SERVER")]
    #[arg(default_value = "127.0.0.1:7700", value_delimiter = ',', value_parser = settings::address)]
    server: Vec<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

impl Connection {
    pub async fn open(&self) -> Result<Client> {
        let advise = |error: Error| {
            let advice = "Start one with `taograph dev`, or name a follower with --server.";
            Error { message: format!("{error}\n{advice}"), ..error }
        };
        Ok(Client::connect(&self.server).await.map_err(advise)?)
    }

    /// Prints an answer in the form that was asked for.
    fn print(&self, words: &str, json: &Json) -> Result<()> {
        output::print(&if self.json { json.to_string() } else { words.to_owned() })
    }
}

/// The flags of the commands that read or write the graph.
#[derive(Args)]
struct GraphFlags {
    #[command(flatten)]
    connection: Connection,
    /// Reflect all that the answer with this token did, through any follower. --json prints tokens
    #[arg(long, global = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// How long to keep trying
    #[arg(long, global = true, value_name = "DURATION", default_value = "10s")]
    #[arg(value_parser = settings::lifetime)]
    timeout: Duration,
}

impl GraphFlags {
    async fn open(&self) -> Result<Client> {
        let client = self.connection.open().await?.with_timeout(self.timeout);
        self.token.iter().try_for_each(|token| client.merge_token(token))?;
        Ok(client)
    }

    /// Prints an answer. Its JSON gains the token that covers it.
    fn print(&self, client: &Client, words: &str, mut json: Json) -> Result<()> {
        json["token"] = client.token().into();
        self.connection.print(words, &json)
    }
}

#[derive(Args)]
struct Freshness {
    /// Reflect every write acknowledged longer ago than this, or fail; 0 is always current
    #[arg(long, value_name = "DURATION", value_parser = settings::duration)]
    max_staleness: Option<Duration>,
}

fn not_found(message: String) -> anyhow::Error {
    Error::new(ErrorKind::NotFound, message).into()
}
