//! Runs sweeps in the background, slowly enough that nobody notices.

use std::time::Duration;

use taograph_model::Result;
use taograph_proto::peer::{SweepStep, Swept};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

const BACKGROUND_REST: u32 = 60;
const LONGEST_REST: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(5);

/// A share of time that several sweeps divide. It counts waiting as work, so they slow down by
/// themselves when the database is busy.
pub struct Pace {
    /// How many times as long as a step took its sweep then rests.
    rest: u32,
    /// Rests take turns, so they add up. Steps do not, so one that hangs holds up no other sweep.
    resting: Mutex<()>,
}

impl Pace {
    /// Works for under 2% of the time.
    pub fn background() -> Pace {
        Pace { rest: BACKGROUND_REST, resting: Mutex::default() }
    }

    /// Works for half of the time.
    pub fn urgent() -> Pace {
        Pace { rest: 1, resting: Mutex::default() }
    }

    /// Makes up for the work done since `started`.
    pub async fn rest(&self, started: Instant) {
        let rest = (started.elapsed() * self.rest).min(LONGEST_REST);
        let _turn = self.resting.lock().await;
        sleep(rest).await;
    }

    /// Runs `step` and all that follow it. A step that fails is tried again, so the sweep goes on
    /// from where it stopped.
    pub async fn sweep<F: Future<Output = Result<Swept>>>(
        &self,
        first: SweepStep,
        mut run: impl FnMut(SweepStep) -> F,
    ) {
        let (mut upcoming, mut failing) = (Some(first), false);
        while let Some(step) = &upcoming {
            let started = Instant::now();
            match run(step.clone()).await {
                Ok(Swept { differed, healed, examples, next, .. }) => {
                    if differed > 0 {
                        tracing::warn!(differed, healed, ?examples, "a sweep found drift");
                    }
                    (upcoming, failing) = (next, false);
                    self.rest(started).await;
                }
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!(%error, ?step, "a sweep is held up, and keeps trying");
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }
}

/// Starts `round` once a `period`, or as soon as the last has ended, from one period after now.
pub async fn every<F: Future<Output = ()>>(period: Duration, mut round: impl FnMut() -> F) {
    let mut took = Duration::ZERO;
    loop {
        sleep(period.saturating_sub(took)).await;
        let started = Instant::now();
        round().await;
        took = started.elapsed();
    }
}
