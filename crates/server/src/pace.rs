//! Runs a sweep in the background, slowly enough that nobody notices.

use std::time::Duration;

use taograph_model::Result;
use taograph_proto::peer::{SweepStep, Swept};
use tokio::time::{Instant, sleep};

/// A background sweep rests this many times as long as it works, so it takes under 3% of whatever
/// it is waiting for, and slows down by itself when that is busy.
pub const BACKGROUND_REST: u32 = 40;
const LONGEST_REST: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(5);

/// Runs `step` and all that follow it, resting `rest` times as long as each took. A step that
/// fails is tried again, so the sweep goes on from where it stopped.
pub async fn sweep_paced<F: Future<Output = Result<Swept>>>(
    mut step: SweepStep,
    rest: u32,
    mut run: impl FnMut(SweepStep) -> F,
) {
    loop {
        let started = Instant::now();
        match run(step.clone()).await {
            Ok(Swept { differed, healed, examples, next, .. }) => {
                if differed > 0 {
                    tracing::warn!(differed, healed, ?examples, "a sweep found drift");
                }
                let Some(next) = next else { return };
                step = next;
                sleep((started.elapsed() * rest).min(LONGEST_REST)).await;
            }
            Err(error) => {
                tracing::debug!(%error, ?step, "a step of a sweep failed");
                sleep(RETRY).await;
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
