//! The load of a run, drawn from its seed before it starts, so that a slow system gets no less.

use std::time::Duration;

use rand::prelude::*;
use rand_distr::Zipf;

use super::experiment::Experiment;

pub struct Plan {
    pub writes: Vec<Arrival>,
    pub reads: Vec<Arrival>,
}

#[derive(Clone, Copy)]
pub struct Arrival {
    pub at: Duration,
    /// Which key, from 0 for the most popular.
    pub rank: usize,
    pub follower: usize,
}

impl Plan {
    pub fn draw(experiment: &Experiment) -> Plan {
        let mut rng = StdRng::seed_from_u64(experiment.seed.into());
        let ranks = Zipf::new(experiment.keys as f64, experiment.skew).expect("both are checked");
        let duration = experiment.duration.0;
        // Sorted uniform moments are a Poisson process that has exactly its expected count.
        let mut arrivals = |rate: u32| {
            let count = (f64::from(rate) * duration.as_secs_f64()) as usize;
            let arrival = |_| Arrival {
                at: duration.mul_f64(rng.random()),
                rank: rng.sample(ranks) as usize - 1,
                follower: rng.random_range(..experiment.followers),
            };
            let mut arrivals: Vec<_> = (0..count).map(arrival).collect();
            arrivals.sort_unstable_by_key(|arrival| arrival.at);
            arrivals
        };
        Plan { writes: arrivals(experiment.write_rate), reads: arrivals(experiment.read_rate) }
    }
}
