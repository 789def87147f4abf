//! `taograph import`
//!
//! A file is read twice, and never held. The first pass ([`table`]) learns the type of each
//! column and finds every bad row, so that a bad file changes nothing. The second ([`load`])
//! writes through the ordinary API, so that caches, counts and inverses stay right throughout.

mod columns;
mod field;
mod file;
mod lanes;
mod load;
mod number;
mod report;
mod shape;
mod table;
mod time;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use indicatif::HumanCount;

use self::columns::Subject;
pub use self::field::typed;
use self::load::Target;
use self::shape::Reading;
use self::table::Table;
pub use self::time::date_millis;
use crate::call::Connection;
use crate::ids::IdSpace;
use crate::output;

/// How long one batch may be retried: an import outlasts a restart of a leader or a database.
const PATIENCE: Duration = Duration::from_secs(120);

const EXAMPLES: &str = "\
Examples:
  taograph import assocs follows.csv --type follows
  taograph import assocs ratings.tsv --type likes --columns id1,id2,stars,time --dry-run
  taograph import objects users.csv --type user
  taograph import objects posts.jsonl --type post --id-space 1
  zcat likes.csv.gz | taograph import assocs - --type likes --id2-space 1";

/// Load an edge list or a table dump. It is safe to run again
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    #[command(subcommand)]
    subject: What,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum What {
    /// Load edges, with their inverses. Of repeated edges, the last row wins
    #[command(after_help = EXAMPLES)]
    Assocs {
        #[command(flatten)]
        source: Source,
        /// The unit of Unix times [default: told by their magnitude]
        #[arg(long, value_name = "UNIT", ignore_case = true)]
        time_unit: Option<time::Unit>,
        /// Store each id1 in this id space, from 1 to 255
        #[arg(long, value_name = "N")]
        id1_space: Option<IdSpace>,
        /// Store each id2 in this id space, from 1 to 255
        #[arg(long, value_name = "N")]
        id2_space: Option<IdSpace>,
    },
    /// Load objects, or update those that exist
    #[command(after_help = EXAMPLES)]
    Objects {
        #[command(flatten)]
        source: Source,
        /// Store each id as N × 2^44 + id, with N from 1 to 255, apart from other tables' ids
        #[arg(long, value_name = "N")]
        id_space: Option<IdSpace>,
    },
}

#[derive(Args)]
struct Source {
    /// Separated by commas, tabs, spaces, semicolons or pipes, or JSON Lines; - is standard input
    file: PathBuf,
    /// The type of every row
    #[arg(long = "type", value_name = "TYPE")]
    type_name: String,
    /// Names the columns in order: id1, id2 and time (objects: id), a field's name, or - to skip
    #[arg(long, value_name = "NAMES", value_delimiter = ',', allow_hyphen_values = true)]
    columns: Vec<String>,
    /// Read numbers that are written with this decimal mark, and separators between thousands
    #[arg(long, value_name = "MARK", ignore_case = true)]
    decimal: Option<number::DecimalMark>,
    /// Check the file and show how it is read, with no server
    #[arg(long)]
    dry_run: bool,
}

impl Import {
    pub async fn run(self) -> Result<()> {
        let (subject, source, time_unit, spaces) = match self.subject {
            What::Assocs { source, time_unit, id1_space, id2_space } => {
                (Subject::Assocs, source, time_unit, [id1_space, id2_space])
            }
            What::Objects { source, id_space } => (Subject::Objects, source, None, [id_space; 2]),
        };
        let (started, json) = (Instant::now(), self.connection.json);
        let mut target = None;
        if !source.dry_run {
            let client = self.connection.open().await?.with_timeout(PATIENCE);
            target = Some(Target::new(client, subject, source.type_name).await?);
        }

        let reading = Reading {
            subject,
            columns: source.columns,
            time_unit,
            decimal: source.decimal,
            spaces,
        };
        let checking = output::progress("Checking rows:", None);
        let check = || Table::check(&source.file, reading, checking);
        let in_file = || source.file.display().to_string();
        let mut table = tokio::task::block_in_place(check).with_context(in_file)?;
        let mut summary = report::in_json(&table);
        if !json {
            output::announce(&report::in_words(&table));
        }
        for warning in report::warnings(&table.shape) {
            output::note(&format!("warning: {warning}"));
        }

        let rows = table.rows;
        let outcome = match target {
            None => {
                let (words, json) = report::first_rows(&mut table)?;
                summary["first_rows"] = json;
                format!("{words}\n\nEvery row is good. Nothing was written.")
            }
            Some(target) => {
                let created = target.load(table).await.with_context(in_file)?;
                summary["created"] = created.into();
                format!(
                    "Imported {} in {:.1} s: {} new, {} repeated or already there.",
                    report::rows(rows),
                    started.elapsed().as_secs_f64(),
                    HumanCount(created),
                    HumanCount(rows.saturating_sub(created))
                )
            }
        };
        output::print(&if json { summary.to_string() } else { outcome })
    }
}
