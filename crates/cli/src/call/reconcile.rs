//! `taograph reconcile`

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use clap::Args;
use futures::TryStreamExt;
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::json;
use taograph_client::{Sweep, SweepProgress};

use super::Connection;
use crate::output;

/// Differences to describe, for each sweep in each place.
const EXAMPLES_KEPT: usize = 5;

/// Compare caches, counts and inverses with the database's rows, and heal what differs
///
/// Run it after changing tao_objects or tao_assocs in SQL. Exits with code 1 if a sweep stopped
/// short.
#[derive(Args)]
pub struct Reconcile {
    /// Report what differs, and heal nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

/// All that one sweep did in one place.
#[derive(Default, Serialize)]
struct Total {
    sweep: &'static str,
    place: String,
    checked: u64,
    differed: u64,
    healed: u64,
    examples: Vec<String>,
    error: Option<String>,
}

impl Total {
    fn add(&mut self, report: SweepProgress) {
        self.sweep = match report.sweep {
            Sweep::Inverses => "inverses",
            Sweep::Counts => "counts",
            Sweep::Cache => "cache",
            Sweep::Unspecified => "unknown",
        };
        self.place = report.place;
        self.checked += report.checked;
        self.differed += report.differed;
        self.healed += report.healed;
        self.examples.extend(report.examples);
        self.examples.truncate(EXAMPLES_KEPT);
        self.error = report.error.or(self.error.take());
    }
}

impl Reconcile {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.open().await?;
        let mut reports = client.reconcile(self.dry_run).await?;
        let mut totals: BTreeMap<_, Total> = BTreeMap::new();
        let progress = output::progress("Compared:", None);
        while let Some(report) = reports.try_next().await? {
            progress.inc(report.checked);
            totals.entry((report.sweep, report.place.clone())).or_default().add(report);
        }
        drop(progress);

        let totals: Vec<Total> = totals.into_values().collect();
        let differed: u64 = totals.iter().map(|total| total.differed).sum();
        let healed: u64 = totals.iter().map(|total| total.healed).sum();
        let verdict = match (HumanCount(differed), self.dry_run) {
            (HumanCount(0), _) => "No differences found.".to_owned(),
            (differed, true) => format!("{differed} differed. Run without --dry-run to heal them."),
            (differed, false) => format!("{differed} differed, {} healed.", HumanCount(healed)),
        };
        let json = json!({"differed": differed, "healed": healed, "sweeps": totals});
        self.connection.print(&format!("{}\n\n{verdict}", to_words(&totals)), &json)?;

        let failure = |Total { sweep, place, error, .. }: &Total| {
            Some(format!("the {sweep} sweep of {place} stopped short: {}", error.as_ref()?))
        };
        let failures: Vec<String> = totals.iter().filter_map(failure).collect();
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }
}

fn to_words(totals: &[Total]) -> String {
    let row = |total: &Total| {
        let [checked, differed, healed] =
            [total.checked, total.differed, total.healed].map(|n| HumanCount(n).to_string());
        [total.sweep.to_owned(), total.place.clone(), checked, differed, healed]
    };
    let headings = ["sweep", "place", "checked", "differed", "healed"];
    let sums = output::table(headings, totals.iter().map(row));
    if totals.iter().all(|total| total.examples.is_empty()) {
        return sums;
    }
    let examples = totals
        .iter()
        .flat_map(|total| total.examples.iter().map(|text| [total.place.clone(), text.clone()]));
    format!("{sums}\n\n{}", output::table(["place", "for example"], examples))
}
