//! Fresh ids, from a counter in each shard's row.
//!
//! Ids are proposed before the batch's one read, from where this process last saw the counter, so
//! that the same read can show whether an object has taken them. A wrong guess costs one more read.

use std::collections::BTreeMap;

use foldhash::HashSet;
use taograph_model::{Id, Layout, Schema, ShardId};
use taograph_store::Snapshot;

use crate::plan::{Step, Task};

#[derive(Default)]
pub(crate) struct Allocator {
    /// The serials proposed for the batch under way.
    proposed: std::ops::Range<u64>,
    /// Doubles while proposals keep meeting objects, to cross a long run of imported ids quickly.
    leap: u64,
}

pub(crate) type Allocators<'a> = BTreeMap<ShardId, &'a mut Allocator>;

/// Gives each of `steps` the ids that it asks for.
pub(crate) fn propose<'a>(
    schema: &Schema,
    layout: &Layout,
    allocators: &mut Allocators<'_>,
    steps: impl Iterator<Item = &'a mut Step>,
) {
    allocators.values_mut().for_each(|ids| ids.proposed.start = ids.proposed.end);
    for Step { task, fresh_ids, .. } in steps {
        let Task::Write { write, .. } = task else { continue };
        fresh_ids.clear();
        for (count, near) in write.mutations.iter().filter_map(|mutation| mutation.allocation()) {
            let slot = near.map_or_else(|| write.default_slot(schema), Id::slot);
            let ids = allocators.get_mut(&layout.shard_of_slot(slot)).expect("a home of the write");
            let serials = ids.proposed.end..ids.proposed.end + u64::from(count);
            ids.proposed.end = serials.end;
            fresh_ids.extend(serials.map(|serial| Id::allocated(serial, slot)));
        }
    }
}

/// Says whether the proposed ids are free, and if so moves the counters in `snapshot` past them.
pub(crate) fn settle<'a>(
    allocators: &mut Allocators<'_>,
    steps: impl Iterator<Item = &'a Step> + Clone,
    snapshot: &mut Snapshot,
) -> bool {
    let fresh: HashSet<Id> = steps.clone().flat_map(|step| &step.fresh_ids).copied().collect();
    let mut named = steps.flat_map(|step| match &step.task {
        Task::Write { write, .. } => &write.mutations[..],
        _ => &[],
    });
    let taken = !fresh.is_empty()
        && (fresh.iter().any(|id| snapshot.objects.contains_key(id))
            || named.any(|mutation| mutation.object().is_some_and(|id| fresh.contains(&id))));

    let mut free = !taken;
    for (shard, row) in &mut snapshot.shards {
        let ids = allocators.get_mut(shard).expect("every home has its turn");
        let behind = ids.proposed.start < row.next_serial;
        free &= ids.proposed.is_empty() || !behind;
        ids.leap = if taken && !behind { (ids.leap * 2).clamp(1, 1 << 30) } else { 0 };
        ids.proposed.end = ids.proposed.end.max(row.next_serial) + ids.leap;
        row.next_serial = ids.proposed.end;
    }
    free
}
