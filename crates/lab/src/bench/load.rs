//! The load generator: a task for each call in flight, all on this thread.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::oracle::Oracle;
use super::systems::System;
use super::workload::{Call, Workload};

/// One read in this many is checked. It is prime, so each cycle of a workload checks others.
const CHECK_EVERY: usize = 251;
const WARMING_IN_FLIGHT: usize = 256;

/// When calls start.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Each as soon as another ends.
    FlatOut,
    /// So many a second, however the earlier ones fare. A core of the load's own can `spin`.
    Fixed { per_second: f64, spin: bool },
}

/// What one run did.
pub struct Run {
    pub calls: usize,
    pub elapsed: Duration,
    /// Nanoseconds from each call's planned start to its end, at a fixed pace.
    pub latencies: Histogram<u64>,
}

impl Run {
    pub fn per_second(&self) -> f64 {
        self.calls as f64 / self.elapsed.as_secs_f64()
    }
}

/// A [`Load`] on any kind of system.
pub trait Driver {
    /// Makes calls for about `length`, at most `in_flight` at once, and waits for them all.
    fn run(
        &self,
        in_flight: usize,
        pace: Pace,
        length: Duration,
    ) -> LocalBoxFuture<'_, Result<Run>>;

    /// Reads back a sample of the writes, and returns how many answers were checked in all.
    fn audit(&self) -> LocalBoxFuture<'_, Result<u64>>;
}

/// A workload under way on one system. Each run goes on where the last one stopped.
pub struct Load<S> {
    pub system: S,
    workload: Rc<Workload>,
    oracle: Oracle,
    started: Cell<usize>,
}

/// What the tasks of a run share.
struct Schedule {
    pace: Pace,
    start: Instant,
    first_call: usize,
    over: Cell<bool>,
    /// A permit for each call whose planned start has come.
    due: Semaphore,
    latencies: RefCell<Histogram<u64>>,
}

impl<S: System> Load<S> {
    pub fn new(system: S, workload: &Rc<Workload>) -> Rc<Load<S>> {
        let (oracle, workload) = (Oracle::new(workload.clone()), workload.clone());
        Rc::new(Load { system, workload, oracle, started: Cell::new(0) })
    }

    /// Makes each distinct read once, which fills caches, and checks every answer.
    pub async fn warm(&self) -> Result<()> {
        let reads = stream::iter(self.workload.reads()).enumerate().map(Ok);
        let check = |(lane, read)| async move {
            self.oracle.check(read, self.system.read(lane, read).await?)
        };
        reads.try_for_each_concurrent(WARMING_IN_FLIGHT, check).await
    }

    async fn work(self: Rc<Self>, lane: usize, schedule: Rc<Schedule>) -> Result<()> {
        while !schedule.over.get() {
            if let Pace::Fixed { .. } = schedule.pace {
                let Ok(permit) = schedule.due.acquire().await else { break };
                permit.forget();
            }
            let number = self.started.replace(self.started.get() + 1);
            match self.workload.calls[number % self.workload.calls.len()] {
                Call::Read(read) => {
                    let reply = self.system.read(lane, read).await?;
                    if S::HOLDS_DATA && number.is_multiple_of(CHECK_EVERY) {
                        self.oracle.check(read, reply)?;
                    }
                }
                Call::Write(write) => {
                    self.oracle.expect(write);
                    // Boxed, so that what reads touch of a task stays small.
                    Box::pin(self.system.write(lane, write)).await?;
                }
            }
            schedule.note_end(number);
        }
        Ok(())
    }

    /// Hands out the calls of a fixed pace, and waits until all have started. Those that a slow
    /// system has held up are its worst, and must be counted.
    async fn release(&self, schedule: &Schedule, per_second: f64, spin: bool, length: Duration) {
        let (total, mut released) = (1 + (length.as_secs_f64() * per_second) as usize, 0);
        while self.started.get() - schedule.first_call < total {
            let due = total.min(1 + (schedule.start.elapsed().as_secs_f64() * per_second) as usize);
            schedule.due.add_permits(due - released);
            released = due;
            // Tokio's timer, with its tick of a millisecond, would be most of what we measured.
            if spin {
                tokio::task::yield_now().await;
            } else {
                let nap = || std::thread::sleep(Duration::from_micros(50));
                _ = tokio::task::spawn_blocking(nap).await;
            }
        }
    }
}

impl Schedule {
    fn note_end(&self, number: usize) {
        if let Pace::Fixed { per_second, .. } = self.pace {
            let planned = Duration::from_secs_f64((number - self.first_call) as f64 / per_second);
            let latency = self.start.elapsed().saturating_sub(planned);
            self.latencies.borrow_mut().saturating_record(latency.as_nanos() as u64);
        }
    }
}

impl<S: System> Driver for Rc<Load<S>> {
    fn run(
        &self,
        in_flight: usize,
        pace: Pace,
        length: Duration,
    ) -> LocalBoxFuture<'_, Result<Run>> {
        let run = async move {
            let schedule = Rc::new(Schedule {
                pace,
                latencies: RefCell::new(Histogram::new_with_max(3_600_000_000_000, 3)?),
                start: Instant::now(),
                first_call: self.started.get(),
                over: Cell::new(false),
                due: Semaphore::new(0),
            });
            let mut tasks = JoinSet::new();
            for lane in 0..in_flight {
                tasks.spawn_local(self.clone().work(lane, schedule.clone()));
            }
            let conduct = async {
                match pace {
                    Pace::FlatOut => tokio::time::sleep(length).await,
                    Pace::Fixed { per_second, spin } => {
                        self.release(&schedule, per_second, spin, length).await
                    }
                }
                schedule.over.set(true);
                schedule.due.close();
                anyhow::Ok(())
            };
            let finish = async {
                while let Some(outcome) = tasks.join_next().await {
                    outcome??;
                }
                Ok(())
            };
            tokio::try_join!(conduct, finish)?;
            let (calls, elapsed) =
                (self.started.get() - schedule.first_call, schedule.start.elapsed());
            Ok(Run { calls, elapsed, latencies: schedule.latencies.borrow().clone() })
        };
        run.boxed_local()
    }

    fn audit(&self) -> LocalBoxFuture<'_, Result<u64>> {
        let audit = async {
            self.oracle.read_back(&self.system).await?;
            anyhow::ensure!(
                !S::HOLDS_DATA || self.oracle.checked.get() > 0,
                "no answer was checked"
            );
            Ok(self.oracle.checked.get())
        };
        audit.boxed_local()
    }
}
