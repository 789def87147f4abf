//! What each chart shows.

use super::chart::{Chart, FULL, HALF, X, Y};
use super::{Findings, Report, Run};
use crate::lag::experiment::Experiment;
use crate::lag::samples::{Choice, Samples, WriteSample};
use crate::lag::statistics::{Share, Sorted};
use crate::lag::strategies::{Outcome, Strategy};
use crate::lag::summary::{Cost, Follower, Summary};
use crate::lag::time::{Millis, millis};

const MOST_SLICES: usize = 100;
/// With fewer, a slice of a timeline would show chance.
const SAMPLES_A_SLICE: usize = 20;
const THOUSANDTHS: [usize; 9] = [100, 250, 500, 750, 900, 950, 990, 999, 1000];

type Lines = Vec<(String, Vec<Option<f64>>)>;

fn by_follower(count: usize, line: impl Fn(usize) -> Vec<Option<f64>>) -> Lines {
    (0..count).map(|follower| (format!("follower {follower}"), line(follower))).collect()
}

pub fn distributions(samples: &Samples) -> [Chart; 2] {
    let chart = |title: &str, caption, lag: fn(&WriteSample) -> Millis| {
        let label = |at| if at == 1000 { "max".into() } else { format!("p{}", at as f64 / 10.0) };
        Chart {
            title: title.into(),
            caption,
            width: HALF,
            x: X::Labels("percentile of writes".into(), THOUSANDTHS.map(label).into()),
            y: Y::LogMillis,
            series: by_follower(samples.caches.len(), |follower| {
                let sorted: Sorted = samples.load_on(follower).map(lag).collect();
                THOUSANDTHS.map(|at| sorted.at(at)).into()
            }),
        }
    };
    [
        chart(
            "Lag after the acknowledgement",
            "99% of writes showed within the height at p99; follower 0 has each write before it \
             acknowledges, so its line is the probe's own round trip.",
            WriteSample::after_ack,
        ),
        chart(
            "Lag after the sending",
            "The same writes timed from when they were sent, so the commit in the database is \
             included.",
            WriteSample::after_send,
        ),
    ]
}

/// A run, cut into equal lengths of time.
struct Slices {
    count: usize,
    end: Millis,
}

impl Slices {
    fn of(experiment: &Experiment, samples: usize) -> Slices {
        let count = (samples / SAMPLES_A_SLICE).clamp(2, MOST_SLICES);
        Slices { count, end: millis(experiment.duration.0) }
    }

    fn line<T, All: FromIterator<T>>(
        &self,
        points: impl Iterator<Item = (Millis, T)>,
        figure: impl Fn(All) -> Option<f64>,
    ) -> Vec<Option<f64>> {
        let mut slices: Vec<Vec<T>> = (0..self.count).map(|_| Vec::new()).collect();
        for (at, value) in points {
            slices[((at / self.end * self.count as f64) as usize).min(self.count - 1)].push(value);
        }
        slices.into_iter().map(|slice| figure(slice.into_iter().collect())).collect()
    }

    fn axis(&self, summary: Option<&Summary>) -> X {
        let (end, faults) = (self.end / 1e3, summary.into_iter().flat_map(|it| &it.faults));
        X::Seconds {
            at: (0..self.count)
                .map(|slice| (slice as f64 + 0.5) * end / self.count as f64)
                .collect(),
            end,
            faults: faults.map(|struck| (struck.at_ms / 1e3, struck.fault.clone())).collect(),
        }
    }
}

pub fn timelines(experiment: &Experiment, samples: &Samples, summary: &Summary) -> [Chart; 2] {
    let followers = samples.caches.len();
    let slices = Slices::of(experiment, samples.load_on(0).count());
    let worst = |sorted: Sorted| sorted.at(1000);
    let mut lags = by_follower(followers, |follower| {
        let mut points = Vec::new();
        for write in samples.writes.iter().filter(|write| write.follower == follower) {
            // A write that lasts over several slices is behind in each, by its age so far.
            let step = slices.end / slices.count as f64;
            let ends =
                ((write.acked_ms / step) as usize + 1..=slices.count).map(|it| it as f64 * step);
            let overdue = ends.take_while(|end| *end < write.shown_ms);
            points.extend(overdue.map(|end| (end - step / 2.0, end - write.acked_ms)));
            if write.shown_ms < slices.end {
                points.push((write.shown_ms, write.after_ack()));
            }
        }
        slices.line(points.into_iter(), worst)
    });
    let waits = samples.load_on(0).map(|write| (write.acked_ms, write.acked_ms - write.sent_ms));
    lags.push(("slowest write".into(), slices.line(waits, worst)));

    let read_slices = Slices::of(experiment, samples.background_reads(0).count() / 4);
    [
        Chart {
            title: "How far behind each follower was".into(),
            caption: "The age of the oldest acknowledged write that a follower did not show yet, at \
                its worst in each slice of time, beside the time that the slowest write took; dashed \
                lines are faults.",
            width: FULL,
            x: slices.axis(Some(summary)),
            y: Y::LogMillis,
            series: lags,
        },
        Chart {
            title: "Stale plain reads".into(),
            caption: "The share of reads of the written keys that missed a write acknowledged before \
                they were sent.",
            width: FULL,
            x: read_slices.axis(Some(summary)),
            y: Y::Linear("% of reads"),
            series: by_follower(followers, |follower| {
                let answered = samples.background_reads(follower).filter(|it| it.stamp.is_some());
                read_slices.line(answered.map(|it| (it.asked_ms, it.is_stale())), Share::percent)
            }),
        },
    ]
}

pub fn choices(summary: &Summary) -> [Chart; 2] {
    let chart = |title: &str, caption, y, figure: fn(&Cost) -> Option<f64>| Chart {
        title: title.into(),
        caption,
        width: HALF,
        x: X::Bars(
            "consistency choice".into(),
            Choice::ALL.map(|choice| choice.name().into()).into(),
        ),
        y,
        series: by_follower(summary.followers.len(), |follower| {
            summary.followers[follower].choices.iter().map(figure).collect()
        }),
    };
    [
        chart(
            "What each choice costs",
            "The p99 latency of a read just after the client's own write, leaving out those that \
             failed: a guarantee costs most where the follower is behind.",
            Y::LogMillis,
            |cost| cost.latency_ms.p99,
        ),
        chart(
            "What each choice lets through",
            "The share of those reads that missed the client's own write, which a token and zero \
             staleness must never do.",
            Y::Linear("% of reads"),
            |cost| cost.missed_own_write.percent(),
        ),
    ]
}

pub fn strategies_timeline(experiment: &Experiment, outcomes: &[Outcome]) -> Chart {
    let slices = Slices::of(experiment, outcomes[0].reads.len());
    let line = |outcome: &Outcome| {
        let ages =
            outcome.reads.iter().map(|read| (read.sent_ms, read.staleness_ms.unwrap_or(0.0)));
        (outcome.strategy.name().into(), slices.line(ages, |sorted: Sorted| sorted.at(1000)))
    };
    Chart {
        title: "The stalest read".into(),
        caption: "How long before the stalest read of each slice of time its value had been \
            overwritten: a line that climbs is a wrong entry that stays, and one on the floor means \
            nothing was over 0.1 ms stale.",
        width: FULL,
        x: slices.axis(None),
        y: Y::LogMillis,
        series: outcomes.iter().map(line).collect(),
    }
}

impl Run {
    fn follower(&self, index: usize) -> Option<&Follower> {
        let Findings::Lag { summary, .. } = &self.findings else { return None };
        summary.followers.get(index)
    }

    fn outcome(&self, strategy: Strategy) -> Option<&Outcome> {
        let Findings::Strategies { strategies } = &self.findings else { return None };
        strategies.get(strategy as usize)
    }
}

/// The charts that have a point for each run.
pub fn sweep(report: &Report) -> Vec<Chart> {
    let Some(sweep) = &report.experiment.sweep else { return Vec::new() };
    let runs = || report.runs.iter();
    let labels: Vec<String> = runs().filter_map(|run| run.value.clone()).collect();
    let chart = |title: &str, caption, y, series| {
        let axis = if report.experiment.compare_strategies { X::Bars } else { X::Labels };
        let x = axis(sweep.parameter.clone(), labels.clone());
        Chart { title: title.into(), caption, width: HALF, x, y, series }
    };
    if report.experiment.compare_strategies {
        let lines = |figure: fn(&Outcome) -> Option<f64>| {
            let line = |strategy| runs().map(|run| figure(run.outcome(strategy)?)).collect();
            Strategy::ALL.map(|strategy| (strategy.name().into(), line(strategy))).into()
        };
        return vec![
            chart(
                "The longest staleness",
                "The age of the stalest value that was read in each run; no bar means none over 0.1 ms.",
                Y::LogMillis,
                lines(|outcome| outcome.staleness_ms.max),
            ),
            chart(
                "Load on the database",
                "Every transaction that Postgres committed, reads and housekeeping included; lower \
                 is better.",
                Y::Linear("transactions a second"),
                lines(|outcome| Some(outcome.transactions_per_second)),
            ),
        ];
    }
    let lines = |figure: fn(&Follower) -> Option<f64>| {
        let followers = runs().map(|run| run.settings.followers).fold(0, usize::max);
        by_follower(followers, |index| runs().map(|run| figure(run.follower(index)?)).collect())
    };
    vec![
        chart(
            "Lag after the acknowledgement, p99",
            "Each point is a run on a fresh cluster, in which 99% of writes showed within this time.",
            Y::LogMillis,
            lines(|follower| follower.all.after_ack_ms.p99),
        ),
        chart(
            "Stale plain reads",
            "The share of each run's plain reads that missed an acknowledged write, which grows with \
             both the lag and the write rate.",
            Y::Linear("% of reads"),
            lines(|follower| follower.all.stale_reads.percent()),
        ),
    ]
}
