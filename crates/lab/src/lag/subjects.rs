//! The keys that a run writes and watches.
//!
//! The writes to a key are numbered 1, 2, 3 and made one at a time, and each leaves its number, the
//! *stamp*, where a read finds it: in a field, as the time of a list's newest edge, or as a count.
//! So one read tells exactly which writes a follower shows. Every id is reserved from the cluster,
//! so nobody else has it.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use rand::prelude::*;
use serde::Serialize;
use taograph_client::{Client, Value, limits};

use super::Options;

pub const STAMP: &str = "stamp";
/// The length at which a watched list stops growing, and its edges move to the top in turn.
const LIST_LENGTH: usize = 8;
const CALLS_AT_ONCE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Object,
    List,
    Count,
    /// A list that is written from the other end of its edges.
    Inverse,
    /// An id that is cached as absent, and then created.
    Absent,
    /// An object that is changed in SQL only.
    Sql,
    /// The object of a client that hops between followers.
    Own,
}

impl Kind {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn starts_as_an_object(self) -> bool {
        matches!(self, Kind::Object | Kind::Sql | Kind::Own)
    }
}

pub struct Subject {
    pub kind: Kind,
    pub id: i64,
    /// The stamps of its last write that was sent, and of the last that was acknowledged.
    pub sent: Cell<usize>,
    pub acked: Cell<usize>,
}

impl Subject {
    pub fn next_stamp(&self) -> usize {
        self.sent.update(|stamp| stamp + 1);
        self.sent.get()
    }
}

/// The types that the keys are of.
pub struct Types {
    object: String,
    assoc: String,
    inverse: Option<String>,
}

impl Types {
    /// Those that the options name, or else the first that will do.
    pub async fn choose(client: &Client, options: &Options) -> Result<Types> {
        let (schema, _) = client.schema().await?;
        let fits =
            |name: &str, wanted: &Option<String>| wanted.as_ref().is_none_or(|it| it == name);
        let missing = |what: &str, wanted: &Option<String>| {
            format!("the schema has no {what} type {}", wanted.as_deref().unwrap_or("at all"))
        };
        let object = (schema.objects.into_iter())
            .find(|object| fits(&object.name, &options.object_type))
            .with_context(|| missing("object", &options.object_type))?;
        let assoc = (schema.assocs.into_iter())
            .filter(|assoc| fits(&assoc.name, &options.assoc_type))
            .min_by_key(|assoc| {
                (assoc.inverse.is_none(), assoc.inverse.as_ref() == Some(&assoc.name))
            })
            .with_context(|| missing("assoc", &options.assoc_type))?;
        Ok(Types { object: object.name, assoc: assoc.name, inverse: assoc.inverse })
    }

    /// The kinds that the load writes.
    pub fn kinds(&self) -> Vec<Kind> {
        let mut kinds = vec![Kind::Object, Kind::List, Kind::Count, Kind::Inverse, Kind::Absent];
        kinds.retain(|kind| *kind != Kind::Inverse || self.inverse.is_some());
        kinds
    }
}

pub struct Subjects {
    types: Types,
    /// Grouped by kind. A key is an index into this.
    pub all: Vec<Subject>,
    groups: Vec<(Kind, Range<usize>)>,
    /// The other ends of edges, by stamp.
    ends: Vec<i64>,
}

impl Subjects {
    /// Reserves ids for so many keys of each kind, of which none is written more than `most_writes`
    /// times. Nothing is stored yet.
    pub async fn reserve(
        client: &Client,
        types: Types,
        counts: &[(Kind, usize)],
        most_writes: usize,
    ) -> Result<Subjects> {
        let wanted =
            counts.iter().map(|(_, count)| count).sum::<usize>() + most_writes + LIST_LENGTH;
        // The ids of one call share a shard.
        let each = wanted.div_ceil(64).min(limits::ITEMS);
        let calls =
            (0..wanted.div_ceil(each)).map(|_| client.reserve_ids(each as u32).into_future());
        let mut ends: Vec<i64> = stream::iter(calls).buffered(16).try_concat().await?;
        ends.shuffle(&mut rand::rng());
        let (mut all, mut groups) = (Vec::new(), Vec::new());
        for &(kind, count) in counts {
            groups.push((kind, all.len()..all.len() + count));
            let subject = |id| Subject { kind, id, sent: Cell::new(0), acked: Cell::new(0) };
            all.extend(ends.drain(ends.len() - count..).map(subject));
        }
        Ok(Subjects { types, all, groups, ends })
    }

    pub fn keys(&self, kind: Kind) -> Range<usize> {
        self.groups.iter().find(|(of, _)| *of == kind).map_or(0..0, |(_, keys)| keys.clone())
    }

    /// Creates the objects through the first follower, and has every follower cache every key.
    pub async fn prepare(&self, followers: &[Client]) -> Result<()> {
        let objects = self.all.iter().filter(|subject| subject.kind.starts_as_an_object());
        all_of(objects.map(|subject| self.create(&followers[0], subject, 0))).await?;
        for follower in followers {
            let read = async |subject| self.read(follower, subject, Some(Duration::ZERO)).await;
            all_of(self.all.iter().map(read)).await?;
        }
        Ok(())
    }

    async fn create(&self, client: &Client, subject: &Subject, stamp: usize) -> Result<()> {
        client.add_object(&self.types.object, [(STAMP, stamp as i64)]).id(subject.id).await?;
        Ok(())
    }

    /// The `id1` and `id2` of the edge that carries `stamp`, if an edge does.
    fn edge(&self, subject: &Subject, stamp: usize) -> Option<(i64, i64)> {
        match subject.kind {
            Kind::List => Some((subject.id, self.ends[stamp % LIST_LENGTH])),
            Kind::Count => Some((subject.id, self.ends[stamp])),
            Kind::Inverse => Some((self.ends[stamp % LIST_LENGTH], subject.id)),
            _ => None,
        }
    }

    pub async fn write(&self, client: &Client, subject: &Subject, stamp: usize) -> Result<()> {
        if let Some((id1, id2)) = self.edge(subject, stamp) {
            client.add_assoc(id1, &self.types.assoc, id2).time(stamp as i64).await?;
        } else if subject.kind == Kind::Absent {
            self.create(client, subject, stamp).await?;
        } else {
            client.update_object(subject.id).set([(STAMP, stamp as i64)]).await?;
        }
        subject.acked.set(stamp);
        Ok(())
    }

    /// The stamp that a follower shows.
    pub async fn read(
        &self,
        client: &Client,
        subject: &Subject,
        max_staleness: Option<Duration>,
    ) -> Result<usize> {
        let newest = async |atype| {
            let list = client.list_assocs(subject.id, atype).limit(1).max_staleness(max_staleness);
            anyhow::Ok(list.await?.assocs.first().map_or(0, |assoc| assoc.time))
        };
        let stamp = match (subject.kind, &self.types.inverse) {
            (Kind::List, _) => newest(&self.types.assoc).await?,
            (Kind::Inverse, Some(inverse)) => newest(inverse).await?,
            (Kind::Count, _) => {
                let count = client.count_assocs(subject.id, &self.types.assoc);
                count.max_staleness(max_staleness).await? as i64
            }
            _ => {
                let object = client.get_object(subject.id).max_staleness(max_staleness).await?;
                match object.as_ref().and_then(|object| object.fields.get(STAMP)) {
                    Some(&Value::Int(stamp)) => stamp,
                    _ => 0,
                }
            }
        };
        let ours = usize::try_from(stamp).ok().filter(|stamp| *stamp <= subject.sent.get());
        ours.with_context(|| format!("somebody else has written to id {}", subject.id))
    }

    /// Deletes whatever was or may have been written.
    pub async fn remove(&self, client: &Client) -> Result<()> {
        let edges = self.all.iter().flat_map(|subject| {
            let sent = subject.sent.get();
            let distinct = if subject.kind == Kind::Count { sent } else { sent.min(LIST_LENGTH) };
            (1..=distinct).filter_map(|stamp| self.edge(subject, stamp))
        });
        let atype = &self.types.assoc;
        all_of(edges.map(|(id1, id2)| client.delete_assoc(id1, atype, id2).into_future())).await?;
        let objects = self.all.iter().filter(|subject| {
            subject.kind.starts_as_an_object()
                || subject.kind == Kind::Absent && subject.sent.get() > 0
        });
        all_of(objects.map(|subject| client.delete_object(subject.id).into_future())).await
    }
}

/// Makes the calls, many at a time, and stops at a failure.
async fn all_of<T, E: Into<anyhow::Error>>(
    calls: impl Iterator<Item: Future<Output = Result<T, E>>>,
) -> Result<()> {
    let outcomes = stream::iter(calls).buffer_unordered(CALLS_AT_ONCE);
    outcomes.try_for_each(async |_| Ok(())).await.map_err(Into::into)
}
