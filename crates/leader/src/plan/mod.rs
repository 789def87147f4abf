//! What every write means, for every database: a pure function from rows and tasks to a commit.
//!
//! The tasks of a batch run in order against a [`Draft`], which overlays the rows that were read.
//! A write that fails is undone there, alone. What is left of the draft at the end is the net
//! change of each row, and from that come the SQL, the counts, the log records and the outbox.

mod draft;
mod mutations;
mod repairs;
mod wanted;

use std::collections::BTreeMap;
use std::sync::Arc;

use taograph_model::{
    Error, ErrorKind, Id, Key, Layout, Outcome, Position, Schema, ShardId, Write,
};
use taograph_store::{Commit, OutboxEntry, RequestRow, ShardRow, Snapshot};

use self::draft::Draft;
pub(crate) use self::repairs::{Repair, Repairs};
pub(crate) use self::wanted::wanted_by;

/// A batch takes no more tasks once its rows and answers weigh this much.
const BATCH_BYTES: usize = 1 << 20;

/// Something to do under the locks of some shards.
pub(crate) enum Task {
    Write {
        write: Arc<Write>,
        fingerprint: i64,
    },
    Deliver(Delivery),
    Repair(Repairs),
    /// Appends a record that drops these keys from every cache. It may drop none.
    Invalidate(ShardId, Vec<Key>),
}

/// Outbox entries, in order, for the shard that they are addressed to.
pub(crate) struct Delivery {
    pub source: ShardId,
    pub target: ShardId,
    /// After a restore: if the target's mark is still the first of these, it becomes the second.
    pub reset: Option<(Position, Position)>,
    pub entries: Vec<Arc<OutboxEntry>>,
}

/// A task, with the shards that order it and the fresh ids that it may use.
pub(crate) struct Step {
    pub task: Task,
    pub homes: Vec<ShardId>,
    pub fresh_ids: Vec<Id>,
}

pub(crate) struct Plan {
    /// Empty if the batch holds only repeats.
    pub commit: Commit,
    /// For the leading steps. Those that did not fit wait for the next batch.
    pub outcomes: Vec<Outcome>,
    /// The row of each shard that was read, as the commit leaves it.
    pub shards: BTreeMap<ShardId, ShardRow>,
}

/// Decides `steps`. New positions start at `now`, or just after a shard's last if that is later.
pub(crate) fn plan<'a>(
    schema: &Schema,
    layout: &Layout,
    mut snapshot: Snapshot,
    steps: impl Iterator<Item = &'a Step>,
    now: Position,
) -> Plan {
    let mut seen = std::mem::take(&mut snapshot.requests);
    let mut draft = Draft::new(schema, layout, snapshot, now);
    let (mut outcomes, mut requests) = (Vec::new(), Vec::new());
    for step in steps {
        if draft.weight > BATCH_BYTES {
            break;
        }
        outcomes.push(match &step.task {
            Task::Write { write, fingerprint } => match seen.get(&write.request) {
                Some((first, outcome)) if first == fingerprint => outcome.clone(),
                Some(_) => Err(Error::new(
                    ErrorKind::RequestIdReused,
                    "this request_id was used for a different write: give each write its own",
                )),
                None => {
                    draft.begin(&step.homes);
                    let outcome = mutations::apply(&mut draft, write, &step.fresh_ids);
                    requests.push(RequestRow::new(write.request, *fingerprint, &outcome));
                    seen.insert(write.request, (*fingerprint, outcome.clone()));
                    outcome
                }
            },
            Task::Deliver(delivery) => {
                deliver(&mut draft, delivery);
                Ok(Vec::new())
            }
            Task::Repair(repairs) => repairs::apply(&mut draft, repairs),
            Task::Invalidate(shard, keys) => {
                draft.begin(&[*shard]);
                keys.iter().for_each(|&key| draft.invalidate(key));
                Ok(Vec::new())
            }
        });
    }
    let (commit, shards) = draft.finish();
    Plan { commit: Commit { requests, ..commit }, outcomes, shards }
}

/// Applies the entries that follow the target's mark. A repeat or a gap changes nothing.
fn deliver(draft: &mut Draft<'_>, Delivery { source, target, reset, entries }: &Delivery) {
    let before = draft.mark(*source, *target);
    let mut mark = reset.filter(|(from, _)| *from == before).map_or(before, |(_, to)| to);
    let next = entries.iter().position(|entry| entry.previous == mark).unwrap_or(entries.len());
    if mark == before && next == entries.len() {
        return;
    }
    draft.begin(&[*target]);
    for entry in &entries[next..] {
        entry.edges.iter().for_each(|(key, edge)| draft.set_row(*key, edge.clone()));
        mark = entry.position;
    }
    draft.set_mark(*source, *target, mark);
}
