//! What a run records. The rows of the CSV files are these, field for field.

use serde::Serialize;

use super::fault::Fault;
use super::subjects::Kind;
use super::time::Millis;

/// One acknowledged write, as one follower came to show it.
#[derive(Clone, Debug, Serialize)]
pub struct WriteSample {
    pub kind: Kind,
    pub key: usize,
    pub stamp: usize,
    pub follower: usize,
    pub sent_ms: Millis,
    pub acked_ms: Millis,
    /// The last moment at which the write is known not to have shown.
    pub not_yet_ms: Millis,
    /// When a probe came back with the write, or else when the probes gave up.
    pub shown_ms: Millis,
    pub shown: bool,
    /// Whether the probe that was sent on the acknowledgement found it.
    pub visible_at_ack: bool,
}

impl WriteSample {
    pub fn after_send(&self) -> Millis {
        self.shown_ms - self.sent_ms
    }

    pub fn after_ack(&self) -> Millis {
        (self.shown_ms - self.acked_ms).max(0.0)
    }
}

/// What a read asks of its follower.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Plain,
    Token,
    MaxStaleness,
    Zero,
}

impl Choice {
    pub const ALL: [Choice; 4] = [Choice::Plain, Choice::Token, Choice::MaxStaleness, Choice::Zero];

    pub fn name(self) -> &'static str {
        ["plain", "token", "max_staleness", "zero"][self as usize]
    }
}

/// One read of the background load, or of a hopping client.
#[derive(Clone, Debug, Serialize)]
pub struct ReadSample {
    pub kind: Kind,
    pub key: usize,
    pub choice: Choice,
    pub follower: usize,
    pub asked_ms: Millis,
    pub answered_ms: Millis,
    /// The stamp of the last write that was acknowledged before the read was sent.
    pub expected: usize,
    /// None if the read failed.
    pub stamp: Option<usize>,
    /// Whether a hopping client had seen a later stamp before.
    pub went_back: bool,
}

impl ReadSample {
    pub fn is_stale(&self) -> bool {
        self.stamp.is_some_and(|stamp| stamp < self.expected)
    }
}

/// A follower's cache, by its own count.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CacheUse {
    pub entries_before: u64,
    pub entries_after: u64,
    pub misses: u64,
}

#[derive(Default)]
pub struct Samples {
    pub writes: Vec<WriteSample>,
    pub reads: Vec<ReadSample>,
    /// With the moment at which each struck.
    pub faults: Vec<(Millis, Fault)>,
    /// By follower. None for one that did not say.
    pub caches: Vec<Option<CacheUse>>,
    /// Writes that were not sent, because every key had one in flight.
    pub skipped_writes: usize,
    pub failed_writes: usize,
    pub first_error: Option<String>,
}
