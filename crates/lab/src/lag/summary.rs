//! The figures of one run, as summary.json has them.

use serde::Serialize;

use super::experiment::Experiment;
use super::fault::{Action, Fault};
use super::samples::{CacheUse, Choice, ReadSample, Samples, WriteSample};
use super::statistics::{Share, Spread};
use super::subjects::Kind;
use super::time::{Millis, millis};

const KINDS: [Kind; 6] =
    [Kind::Object, Kind::List, Kind::Count, Kind::Inverse, Kind::Absent, Kind::Sql];

#[derive(Serialize)]
pub struct Summary {
    pub writes_per_second: f64,
    pub skipped_writes: usize,
    pub failed_writes: usize,
    pub first_error: Option<String>,
    pub write_latency_ms: Spread,
    pub followers: Vec<Follower>,
    pub faults: Vec<Struck>,
}

#[derive(Serialize)]
pub struct Follower {
    /// Of every write that went through taograph.
    pub all: Lag,
    pub kinds: Vec<OfKind>,
    pub choices: Vec<Cost>,
    pub cache: Option<CacheUse>,
}

#[derive(Serialize)]
pub struct OfKind {
    pub kind: Kind,
    #[serde(flatten)]
    pub lag: Lag,
}

#[derive(Serialize)]
pub struct Lag {
    pub after_send_ms: Spread,
    pub after_ack_ms: Spread,
    /// By how much each of those may be overstated.
    pub send_resolution_ms: Spread,
    pub ack_resolution_ms: Spread,
    pub visible_at_ack: Share,
    /// These count with the time for which they were watched.
    pub never_shown: usize,
    pub stale_reads: Share,
    pub failed_reads: usize,
}

/// What one hopping client met on one follower.
#[derive(Serialize)]
pub struct Cost {
    pub choice: Choice,
    pub latency_ms: Spread,
    pub missed_own_write: Share,
    pub went_back: Share,
    pub failed_reads: usize,
}

#[derive(Serialize)]
pub struct Struck {
    pub at_ms: Millis,
    pub fault: String,
    /// What `recovery_ms` measures.
    pub recovery: &'static str,
    pub recovery_ms: Option<Millis>,
}

impl Samples {
    /// The writes of the load, as one follower showed them.
    pub fn load_on(&self, follower: usize) -> impl Iterator<Item = &WriteSample> + Clone {
        self.writes
            .iter()
            .filter(move |write| write.follower == follower && write.kind != Kind::Sql)
    }

    pub fn background_reads(&self, follower: usize) -> impl Iterator<Item = &ReadSample> + Clone {
        self.reads.iter().filter(move |read| read.follower == follower && read.kind != Kind::Own)
    }

    pub fn summary(&self, experiment: &Experiment) -> Summary {
        let last_ack = self.load_on(0).map(|write| write.acked_ms);
        let took = last_ack.fold(millis(experiment.duration.0), f64::max);
        Summary {
            writes_per_second: (self.load_on(0).count() as f64 / took * 1e3).round(),
            skipped_writes: self.skipped_writes,
            failed_writes: self.failed_writes,
            first_error: self.first_error.clone(),
            write_latency_ms: self.load_on(0).map(|write| write.acked_ms - write.sent_ms).collect(),
            followers: (0..self.caches.len()).map(|follower| self.follower(follower)).collect(),
            faults: self.faults.iter().map(|(at, fault)| self.struck(*at, fault)).collect(),
        }
    }

    fn follower(&self, follower: usize) -> Follower {
        let of_kind = |kind| {
            let writes = self.writes.iter().filter(|it| it.follower == follower && it.kind == kind);
            let lag = lag(writes, self.background_reads(follower).filter(|it| it.kind == kind));
            (lag.visible_at_ack.of > 0).then_some(OfKind { kind, lag })
        };
        let cost = |choice| {
            let ours = (Kind::Own, choice, follower);
            let reads = self.reads.iter().filter(|it| (it.kind, it.choice, it.follower) == ours);
            let answered = || reads.clone().filter(|read| read.stamp.is_some());
            Cost {
                choice,
                latency_ms: answered().map(|read| read.answered_ms - read.asked_ms).collect(),
                missed_own_write: answered().map(ReadSample::is_stale).collect(),
                went_back: answered().map(|read| read.went_back).collect(),
                failed_reads: reads.clone().count() - answered().count(),
            }
        };
        Follower {
            all: lag(self.load_on(follower), self.background_reads(follower)),
            kinds: KINDS.into_iter().filter_map(of_kind).collect(),
            choices: Choice::ALL.map(cost).into(),
            cache: self.caches[follower],
        }
    }

    fn struck(&self, at_ms: Millis, fault: &Fault) -> Struck {
        let all_shown = |writes: Vec<&WriteSample>| {
            let last = writes.iter().map(|write| write.shown_ms).fold(at_ms, f64::max);
            writes.iter().all(|write| write.shown).then_some(last - at_ms)
        };
        let (recovery, recovery_ms) = match fault.action {
            Action::Cut | Action::BlackHole => ("", None),
            Action::Heal => (
                "until it showed every earlier write",
                all_shown(self.load_on(fault.node()).filter(|it| it.acked_ms < at_ms).collect()),
            ),
            Action::Sql => {
                let earlier =
                    |(at, fault): &&(Millis, Fault)| fault.action == Action::Sql && *at <= at_ms;
                let ours = (Kind::Sql, self.faults.iter().filter(earlier).count());
                let changes = self.writes.iter().filter(|write| (write.kind, write.stamp) == ours);
                ("until every follower showed every row", all_shown(changes.collect()))
            }
            Action::KillLeader | Action::StartLeader => {
                let met =
                    self.load_on(0).filter(|it| it.acked_ms > at_ms && it.sent_ms < at_ms + 2e3);
                let waits = met.map(|write| write.acked_ms - write.sent_ms);
                ("the slowest write of the next 2 s", waits.reduce(f64::max))
            }
        };
        Struck { at_ms, fault: fault.to_string(), recovery, recovery_ms }
    }
}

fn lag<'a>(
    writes: impl Iterator<Item = &'a WriteSample> + Clone,
    reads: impl Iterator<Item = &'a ReadSample> + Clone,
) -> Lag {
    let spread = |figure: fn(&WriteSample) -> Millis| writes.clone().map(figure).collect();
    Lag {
        after_send_ms: spread(WriteSample::after_send),
        after_ack_ms: spread(WriteSample::after_ack),
        send_resolution_ms: spread(|write| write.shown_ms - write.not_yet_ms),
        ack_resolution_ms: spread(|it| it.after_ack().min(it.shown_ms - it.not_yet_ms)),
        visible_at_ack: writes.clone().map(|write| write.visible_at_ack).collect(),
        never_shown: writes.clone().filter(|write| !write.shown).count(),
        stale_reads: reads
            .clone()
            .filter(|it| it.stamp.is_some())
            .map(ReadSample::is_stale)
            .collect(),
        failed_reads: reads.filter(|read| read.stamp.is_none()).count(),
    }
}
