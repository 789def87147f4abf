//! `taograph assoc`

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::{Value as Json, json};
use taograph_client::{Assoc as Edge, Client, limits};

use super::{Freshness, GraphFlags, not_found};
use crate::fields::{self, Field};
use crate::ids::parse_id;
use crate::import::date_millis;
use crate::output;

/// Smaller times are probably not Unix milliseconds, and are shown with no date.
const YEAR_1973: i64 = 100_000_000_000;

const EXAMPLES: &str = "\
Examples:
  taograph assoc add 1 follows 2 via=search
  taograph assoc get 1 follows 2 3 4             which of these does 1 follow?
  taograph assoc list 2 followed_by --limit 10
  taograph assoc list 1 likes --low 2024-01-01 --all --json
  taograph assoc count 2 followed_by
  taograph assoc change-type 1 follows 2 blocks
  taograph assoc delete 1 blocks 2

An id may be SPACE:ID. A time is any integer, or a date, which stands for its Unix milliseconds.";

/// Add, read, count and delete edges
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Assoc {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    flags: GraphFlags,
}

#[derive(Subcommand)]
enum Action {
    /// Add or overwrite an edge, with its inverse
    Add {
        #[command(flatten)]
        edge: EdgeName,
        /// Its fields, as for `object add`
        #[arg(value_name = "NAME=VALUE", value_parser = fields::parse)]
        fields: Vec<Field>,
        /// Its place in the list [default: now, in Unix milliseconds]
        #[arg(long, value_parser = parse_time, allow_negative_numbers = true)]
        time: Option<i64>,
        /// Keep an existing edge as it is
        #[arg(long)]
        if_absent: bool,
    },
    /// Print those of the named edges that exist
    Get {
        #[command(flatten)]
        list: ListName,
        /// The ids that they end at
        #[arg(value_name = "ID2", required = true, value_parser = parse_id)]
        id2s: Vec<i64>,
        #[command(flatten)]
        window: Window,
    },
    /// Print a page of a list, newest first
    List(Listing),
    /// Print the length of a list
    Count {
        #[command(flatten)]
        list: ListName,
        #[command(flatten)]
        freshness: Freshness,
    },
    /// Delete an edge, with its inverse
    Delete(EdgeName),
    /// Move an edge to another type, with its fields
    ChangeType {
        #[command(flatten)]
        edge: EdgeName,
        /// The type that it gets
        new_type: String,
        /// Its place in the new list [default: the time that it has]
        #[arg(long, value_parser = parse_time, allow_negative_numbers = true)]
        time: Option<i64>,
    },
}

#[derive(Args)]
struct ListName {
    /// The id that the list starts from
    #[arg(value_parser = parse_id)]
    id1: i64,
    /// An assoc type of the schema
    #[arg(value_name = "TYPE")]
    atype: String,
}

#[derive(Args)]
struct EdgeName {
    #[command(flatten)]
    list: ListName,
    /// The id that the edge ends at
    #[arg(value_parser = parse_id)]
    id2: i64,
}

#[derive(Args)]
struct Window {
    /// Only edges of this time or earlier
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    high: Option<i64>,
    /// Only edges of this time or later
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    low: Option<i64>,
    #[command(flatten)]
    freshness: Freshness,
}

#[derive(Args)]
struct Listing {
    #[command(flatten)]
    list: ListName,
    /// The most edges to print, up to 6,000
    #[arg(long, value_name = "N", default_value_t = limits::DEFAULT_PAGE)]
    limit: u32,
    /// Print every page, one after another
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Skip this many edges
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: u64,
    /// Read the list backwards
    #[arg(long)]
    oldest_first: bool,
    /// Go on after the page that printed this
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    page_token: Option<String>,
    #[command(flatten)]
    window: Window,
}

impl Assoc {
    pub async fn run(self) -> Result<()> {
        let client = self.flags.open().await?;
        let (words, json) = match self.action {
            Action::Add { edge: EdgeName { list, id2 }, fields, time, if_absent } => {
                let add = client.add_assoc(list.id1, &list.atype, id2).time(time);
                let added = add.fields(fields::gather(fields)?).if_absent(if_absent).await?;
                let json = json!({"created": added.created, "assoc": to_json(&added.assoc)});
                let verb = match (added.created, if_absent) {
                    (true, _) => "Added",
                    (false, true) => "Kept the edge that was there",
                    (false, false) => "Overwrote the edge that was there",
                };
                (format!("{verb}.\n{}", to_table(&[added.assoc])), json)
            }
            Action::Get { list: ListName { id1, atype }, id2s, window } => {
                let get = client.get_assocs(id1, &atype, &id2s).high(window.high).low(window.low);
                let edges = get.max_staleness(window.freshness.max_staleness).await?;
                if edges.is_empty() {
                    return Err(not_found(format!("{id1} has no such {atype} edge")));
                }
                (to_table(&edges), json!({"assocs": edges.iter().map(to_json).collect::<Json>()}))
            }
            Action::List(listing) => return listing.print(&client, &self.flags).await,
            Action::Count { list, freshness } => {
                let count = client.count_assocs(list.id1, &list.atype);
                let count = count.max_staleness(freshness.max_staleness).await?;
                (count.to_string(), json!({"count": count}))
            }
            Action::Delete(EdgeName { list, id2 }) => {
                let deleted = client.delete_assoc(list.id1, &list.atype, id2).await?;
                let words = if deleted { "Deleted." } else { "There was no such edge." };
                (words.to_owned(), json!({"deleted": deleted}))
            }
            Action::ChangeType { edge: EdgeName { list, id2 }, new_type, time } => {
                let ListName { id1, atype } = list;
                if !client.change_assoc_type(id1, &atype, id2, &new_type).time(time).await? {
                    return Err(not_found(format!("{id1} has no {atype} edge to {id2}")));
                }
                ("Changed.".to_owned(), json!({"changed": true}))
            }
        };
        self.flags.print(&client, &words, json)
    }
}

impl Listing {
    async fn print(mut self, client: &Client, flags: &GraphFlags) -> Result<()> {
        loop {
            let page = (client.list_assocs(self.list.id1, &self.list.atype))
                .limit(if self.all { limits::PAGE } else { self.limit })
                .offset(self.offset)
                .high(self.window.high)
                .low(self.window.low)
                .oldest_first(self.oldest_first)
                .page_token(self.page_token.as_deref())
                .max_staleness(self.window.freshness.max_staleness)
                .await?;
            let edges: Json = page.assocs.iter().map(to_json).collect();
            let json = json!({"assocs": edges, "next_page_token": page.next_page_token});
            flags.print(client, &to_table(&page.assocs), json)?;
            let Some(next) = page.next_page_token else { return Ok(()) };
            if !self.all {
                if !flags.connection.json {
                    output::note(&format!("There are more: add --all, or --page-token {next}"));
                }
                return Ok(());
            }
            self.page_token = Some(next);
        }
    }
}

fn parse_time(text: &str) -> Result<i64> {
    let time = text.parse().ok().or_else(|| date_millis(text));
    time.context("write an integer, or a date such as 2024-01-31 or 2024-01-31T09:30:00Z")
}

fn to_json(edge: &Edge) -> Json {
    json!({"id2": edge.id2, "time": edge.time, "fields": fields::to_json(&edge.fields)})
}

fn to_table(edges: &[Edge]) -> String {
    let row = |Edge { id2, time, fields }: &Edge| {
        let date = Timestamp::from_millisecond(*time).ok().filter(|_| *time >= YEAR_1973);
        let date = date.map_or("-".to_owned(), |date| format!("{date:.0}"));
        [id2.to_string(), time.to_string(), date, fields::to_words(fields)]
    };
    output::table(["id2", "time", "date", "fields"], edges.iter().map(row))
}
