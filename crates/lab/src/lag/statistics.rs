//! Percentiles and shares, computed exactly from the samples.

use serde::Serialize;

use super::time::Millis;

/// Values in rising order.
pub struct Sorted(Vec<Millis>);

impl FromIterator<Millis> for Sorted {
    fn from_iter<I: IntoIterator<Item = Millis>>(values: I) -> Sorted {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_unstable_by(f64::total_cmp);
        Sorted(values)
    }
}

impl Sorted {
    /// The least value that so many thousandths of all do not exceed, to the microsecond.
    pub fn at(&self, thousandths: usize) -> Option<Millis> {
        let rank = (self.0.len() * thousandths).div_ceil(1000);
        self.0.get(rank.saturating_sub(1)).map(|value| (value * 1e3).round() / 1e3)
    }
}

/// Each is None if there were no samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub min: Option<Millis>,
    pub p50: Option<Millis>,
    pub p90: Option<Millis>,
    pub p99: Option<Millis>,
    pub p999: Option<Millis>,
    pub max: Option<Millis>,
}

impl FromIterator<Millis> for Spread {
    fn from_iter<I: IntoIterator<Item = Millis>>(values: I) -> Spread {
        let sorted: Sorted = values.into_iter().collect();
        let [min, p50, p90, p99, p999, max] = [0, 500, 900, 990, 999, 1000].map(|at| sorted.at(at));
        Spread { min, p50, p90, p99, p999, max }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Share {
    pub count: usize,
    pub of: usize,
}

impl FromIterator<bool> for Share {
    fn from_iter<I: IntoIterator<Item = bool>>(cases: I) -> Share {
        let add =
            |Share { count, of }, case| Share { count: count + usize::from(case), of: of + 1 };
        cases.into_iter().fold(Share::default(), add)
    }
}

impl Share {
    pub fn percent(self) -> Option<f64> {
        (self.of > 0).then(|| 100.0 * self.count as f64 / self.of as f64)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_percentile_is_the_least_value_that_covers_its_share() {
        let mut rng = StdRng::seed_from_u64(1);
        for length in (1..40).chain([999, 1000, 1001]) {
            let values: Vec<f64> = (0..length).map(|_| rng.random_range(0..500).into()).collect();
            let sorted: Sorted = values.iter().copied().collect();
            for thousandths in [1, 500, 900, 990, 999, 1000] {
                let found = sorted.at(thousandths).unwrap();
                let up_to = |most| values.iter().filter(|value| **value <= most).count() * 1000;
                assert!(up_to(found) >= length * thousandths);
                assert!(up_to(found - 1.0) < length * thousandths);
            }
        }
        assert_eq!(Sorted::from_iter([]).at(500), None);
    }
}
