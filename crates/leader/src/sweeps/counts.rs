//! Counts against rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use taograph_model::{Result, ShardId};
use taograph_proto::peer::{SweepStep, Swept};
use taograph_store::CountWindow;

use crate::node::Node;
use crate::plan::{Repair, Repairs};

const WINDOW_ROWS: usize = 10_000;

pub(super) async fn sweep(
    node: &Arc<Node>,
    database: u16,
    after: [i64; 2],
    dry_run: bool,
) -> Result<Swept> {
    let (layout, first) = (node.layout(), node.known(ShardId(database))?);
    let shards = layout.shards_beside(first);
    let window = node
        .cluster
        .database(first)
        .reader()
        .await?
        .count_window(&shards, after, WINDOW_ROWS)
        .await;
    let CountWindow { snapshot, mut lengths, last } = window?;
    for list in snapshot.lists.keys() {
        lengths.entry(*list).or_default();
    }
    let next = last.map(|after| SweepStep::Counts { database, after });
    let mut swept = Swept { checked: lengths.len() as u64, next, ..Swept::default() };

    let mut wrong = BTreeMap::<ShardId, Vec<Repair>>::new();
    for (list, length) in lengths {
        let counted = snapshot.lists.get(&list).map_or(0, |stored| stored.count);
        if counted != length {
            wrong.entry(layout.shard_of(list.id1)).or_default().push(Repair::Count {
                list,
                counted,
                length,
            });
        }
    }
    for (home, items) in wrong {
        // A row that was put into the wrong database is in no list that anybody reads.
        if let Some(row) = snapshot.shards.get(&home) {
            node.heal(Repairs { home, as_of: row.position, items }, dry_run, &mut swept).await?;
        }
    }
    Ok(swept)
}
