//! `taograph schema`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};
use taograph_model::{AssocDeclaration, Declarations, ObjectDeclaration};

use super::Connection;
use crate::schema_file;

const EXAMPLES: &str = r#"Examples:
  taograph schema show > schema.toml
  taograph schema apply schema.toml

A schema file:
  [objects.user]
  [objects.post]
  ttl = "5m"

  [assocs.friend]
  symmetric = true
  [assocs.follows]
  inverse = "followed_by""#;

/// Show or change the types of a running cluster
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Schema {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Print the schema, as a file that `apply` takes
    Show,
    /// Add types and change TTLs. What would strand stored data is refused
    #[command(after_help = EXAMPLES)]
    Apply {
        /// A TOML file with every type that exists, and those to add
        file: PathBuf,
    },
}

impl Schema {
    pub async fn run(self) -> Result<()> {
        let (words, (schema, version)) = match self.action {
            Action::Show => {
                let current = self.connection.open().await?.schema().await?;
                (current.0.to_toml().trim().to_owned(), current)
            }
            Action::Apply { file } => {
                let wanted = schema_file::read(&file)?;
                let applied = self.connection.open().await?.apply_schema(&wanted).await?;
                (format!("The schema matches the file, at version {}.", applied.1), applied)
            }
        };
        self.connection.print(&words, &to_json(schema, version))
    }
}

fn to_json(Declarations { objects, assocs }: Declarations, version: i64) -> Json {
    let millis = |ttl: Option<Duration>| ttl.map(|ttl| ttl.as_millis() as u64);
    let object = |ObjectDeclaration { name, ttl }| json!({"name": name, "ttl_ms": millis(ttl)});
    let assoc = |AssocDeclaration { name, inverse, ttl }| json!({"name": name, "inverse": inverse, "ttl_ms": millis(ttl)});
    json!({
        "version": version,
        "objects": objects.into_iter().map(object).collect::<Json>(),
        "assocs": assocs.into_iter().map(assoc).collect::<Json>(),
    })
}
