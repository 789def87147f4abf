//! Finds when a write shows on a follower.
//!
//! A probe is a plain read with no token, which therefore never waits for a change. One is sent
//! the moment that the write is acknowledged, and more until one finds it. The write showed between
//! the sending of the last probe that missed it and the return of the first that did not. We report
//! the end of that window, so a lag is never understated, and its width as the resolution.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;

use super::samples::WriteSample;
use super::time::Millis;
use super::trial::Trial;

/// Probes go back to back for this long after the acknowledgement. The timer is too coarse there.
const EAGER: Millis = 2.0;
/// After that they pause for this share of the lag so far, to leave the machine to the cluster.
const PAUSE_SHARE: f64 = 0.03;
const LONGEST_PAUSE: Millis = 50.0;

/// What the probes of one key have found on one follower.
#[derive(Default)]
pub struct Watch {
    /// For each stamp that has shown, from 1: when it had not yet, and when it had.
    windows: RefCell<Vec<(Millis, Millis)>>,
    last_asked: Cell<Millis>,
    /// Of a key's writes that have yet to show, only the oldest polls.
    turn: Mutex<()>,
}

impl Watch {
    fn note(&self, asked: Millis, answered: Millis, stamp: usize) {
        let mut windows = self.windows.borrow_mut();
        if stamp > windows.len() {
            windows.resize(stamp, (self.last_asked.get(), answered));
        }
        self.last_asked.update(|last| last.max(asked));
    }

    fn window(&self, stamp: usize) -> Option<(Millis, Millis)> {
        self.windows.borrow().get(stamp - 1).copied()
    }
}

/// An acknowledged write.
#[derive(Clone, Copy)]
pub struct Acked {
    pub key: usize,
    pub stamp: usize,
    pub sent: Millis,
    pub acked: Millis,
}

impl Trial {
    /// Returns the stamp that the follower showed, if it answered.
    async fn probe(&self, follower: usize, key: usize) -> Option<usize> {
        let asked = self.clock.now();
        let read = self.subjects.read(&self.readers[follower], &self.subjects.all[key], None);
        let stamp = read.await.ok()?;
        self.watches[follower][key].note(asked, self.clock.now(), stamp);
        Some(stamp)
    }

    async fn pause(&self, since: Millis) {
        let pause = ((self.clock.now() - since) * PAUSE_SHARE).min(LONGEST_PAUSE);
        sleep(Duration::from_secs_f64(pause / 1e3)).await;
    }

    /// Looks for a write that is still in flight, which may show before its acknowledgement does.
    pub async fn look_out(&self, key: usize, stamp: usize, sent: Millis) -> Infallible {
        let look = async |follower: usize| {
            sleep(Duration::from_millis(1)).await;
            while self.watches[follower][key].window(stamp).is_none() {
                self.probe(follower, key).await;
                self.pause(sent).await;
            }
        };
        futures::future::join_all((0..self.readers.len()).map(look)).await;
        std::future::pending().await
    }

    /// Probes every follower until it shows the write, and records that.
    pub async fn chase(&self, write: Acked) {
        let followers = 0..self.readers.len();
        futures::future::join_all(followers.map(|follower| self.chase_on(follower, write))).await;
    }

    async fn chase_on(&self, follower: usize, Acked { key, stamp, sent, acked }: Acked) {
        let watch = &self.watches[follower][key];
        let visible_at_ack =
            watch.window(stamp).is_some() || self.probe(follower, key).await >= Some(stamp);
        let poll = async {
            let _turn = watch.turn.lock().await;
            while watch.window(stamp).is_none() {
                if self.clock.now() - acked > EAGER {
                    self.pause(acked).await;
                }
                self.probe(follower, key).await;
            }
        };
        if !visible_at_ack {
            self.given_up.run_until_cancelled(poll).await;
        }
        let window = watch.window(stamp);
        let (not_yet, shown_ms) = window.unwrap_or((watch.last_asked.get(), self.clock.now()));
        self.samples.borrow_mut().writes.push(WriteSample {
            kind: self.subjects.all[key].kind,
            key,
            stamp,
            follower,
            sent_ms: sent,
            acked_ms: acked,
            not_yet_ms: not_yet.max(sent),
            shown_ms,
            shown: window.is_some(),
            visible_at_ack,
        });
    }
}
