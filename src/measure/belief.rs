//! What is believed of a factor's gain, and how much a decision on that belief may lose. Pure functions.
//!
//! This is Bayesian ranking and selection with normal beliefs. Its measure of doubt is the expected opportunity
//! cost of Chick and Inoue, "New two-stage and sequential procedures for selecting the best simulated system",
//! Operations Research 49 (5), 2001.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::stats::Estimate;
use crate::record::Interval;

/// Half the width of a 95% interval, in standard deviations.
const WIDTH: f64 = 1.96;
/// A clock that a workload prints may never vary.
const LEAST_SPREAD: f64 = 1e-7;

/// A normal distribution over the logarithm of a speedup.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Belief {
    pub log: f64,
    pub spread: f64,
}

impl From<Estimate> for Belief {
    /// Few pairs give a wider interval than their error alone would, and the spread keeps that.
    fn from(found: Estimate) -> Self {
        Self { log: found.log, spread: (found.margin() / WIDTH).max(LEAST_SPREAD) }
    }
}

impl Belief {
    /// Of a factor that has never been raced.
    pub const UNKNOWN: Self = Self { log: 0.0, spread: 0.1 };

    /// What an `earlier` race says of today's source, machine and other factors.
    pub fn after(earlier: Interval) -> Self {
        let (log, spread) = (earlier.estimate.ln(), (earlier.high / earlier.low).ln() / (2.0 * WIDTH));
        let spread = spread.hypot(0.01 + log.abs() / 4.0);
        if spread.is_finite() { Self { log, spread } } else { Self::UNKNOWN }
    }

    /// The gain in wall time, from the one in processor time and the `gap` between the two.
    ///
    /// Other work on the machine blurs the gap far more than the processor time. So the gap is taken to be small, or as
    /// it was in the `calmest` runs, except as far as it is clearly not: where threads or sleep make it large.
    pub fn through_processor_time(cpu: Self, gap: Self, calmest: Self) -> Self {
        let small = Self { log: 0.0, spread: 0.02 + cpu.log.abs() / 2.0 };
        Self::sum(&[(cpu, 1.0), (gap.against(calmest.against(small)), 1.0)])
    }

    /// The logarithm of the ratio between the least values of two series. Load only ever adds to a time, so the least
    /// is the steadiest figure (Chen and Revels, "Robust benchmarking in noisy environments", 2016). It is as sure as
    /// the next few values are near to it.
    pub fn of_least(old: &[f64], new: &[f64]) -> Self {
        let [old, new] = [old, new].map(|values| {
            let mut logs = Vec::from_iter(values.iter().map(|value| value.ln()));
            logs.sort_by(f64::total_cmp);
            logs.get(3).map_or(Self { log: 0.0, spread: 1.0 }, |near| Self {
                log: logs[0],
                spread: (near - logs[0]).hypot(0.005),
            })
        });
        Self::sum(&[(old, 1.0), (new, -1.0)])
    }

    /// With a `prior` that gives way as far as this evidence clearly contradicts it.
    fn against(self, prior: Self) -> Self {
        const CLEARLY: f64 = 2.5;
        let seen = ((self.log - prior.log).powi(2) - (CLEARLY * self.spread).powi(2)).max(0.0).sqrt();
        self.and(Self { spread: prior.spread.max(seen), ..prior })
    }

    /// With further, independent evidence.
    pub fn and(self, other: Self) -> Self {
        let [own, others] = [self, other].map(|belief| belief.spread.powi(-2));
        Self {
            log: (self.log * own + other.log * others) / (own + others),
            spread: (own + others).sqrt().recip(),
        }
    }

    /// A weighted sum of independent logarithms.
    pub fn sum(parts: &[(Self, f64)]) -> Self {
        Self {
            log: parts.iter().map(|(part, weight)| part.log * weight).sum(),
            spread: parts.iter().map(|(part, weight)| (part.spread * weight).powi(2)).sum::<f64>().sqrt(),
        }
    }

    pub fn interval(self) -> Interval {
        let [estimate, low, high] = [0.0, -WIDTH, WIDTH].map(|by| (self.log + by * self.spread).exp());
        Interval { estimate, low, high }
    }

    /// The share of speed that is expected to be lost by acting on its sign.
    fn doubt(self) -> f64 {
        let (normal, z) = (Normal::standard(), (self.log.abs() / self.spread).min(8.0));
        self.spread * (normal.pdf(z) - z * normal.sf(z))
    }
}

/// For each net gain, the doubt between it and the best that could be had in its place: none, or another of its key.
pub(super) fn doubts(gains: &[(&str, Belief)]) -> Vec<f64> {
    let doubt = |(index, (key, gain)): (usize, &(&str, Belief))| {
        let others = gains.iter().enumerate().filter(|(other, own)| *other != index && own.0 == *key);
        let best = others
            .map(|(_, (_, own))| *own)
            .filter(|own| own.log > 0.0)
            .max_by(|a, b| a.log.total_cmp(&b.log));
        best.map_or(*gain, |best| Belief::sum(&[(*gain, 1.0), (best, -1.0)])).doubt()
    };
    gains.iter().enumerate().map(doubt).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn belief(log: f64, spread: f64) -> Belief {
        Belief { log, spread }
    }

    #[test]
    fn doubt_is_what_a_wrong_choice_is_expected_to_lose() {
        let found = doubts(&[("a", belief(0.0, 0.05)), ("b", belief(0.3, 0.05)), ("c", belief(0.0, 0.001))]);
        // Half of the time it is wrong, by the mean of a half-normal distribution.
        assert!((found[0] - 0.05 * (2.0 / std::f64::consts::PI).sqrt() / 2.0).abs() < 1e-9);
        assert!(found[1] < 1e-6 && found[2] < 5e-4, "{found:?}");
    }

    #[test]
    fn two_clear_winners_are_in_doubt_only_if_they_exclude_each_other() {
        let pair = |key| doubts(&[("a", belief(0.30, 0.03)), (key, belief(0.31, 0.03))]);
        assert!(pair("b").iter().all(|doubt| *doubt < 1e-6) && pair("a").iter().all(|doubt| *doubt > 0.01));
    }

    #[test]
    fn an_earlier_race_decides_a_noisy_one_and_yields_to_a_clear_one() {
        let earlier = Belief::after(Interval { estimate: 1.15, low: 1.14, high: 1.16 });
        assert!(earlier.and(belief(-0.02, 0.08)).log > 0.08);
        assert!(earlier.and(belief(-0.02, 0.003)).log < 0.0);
    }

    #[test]
    fn processor_time_sees_through_load_and_hides_no_cost_in_threads_or_sleep() {
        let gain = |gap| Belief::through_processor_time(belief(0.05, 0.005), gap, belief(0.0, 1.0)).log;
        assert!(gain(belief(-0.08, 0.1)) > 0.03);
        assert!((gain(belief(-0.08, 0.004)) + 0.03).abs() < 0.002);
        assert!(gain(belief(-0.4, 0.1)) < -0.25);
    }

    #[test]
    fn the_calmest_runs_outweigh_unlucky_ones_but_not_a_cost_that_is_clear() {
        let (calm, asleep) = ([1.0, 3.1, 1.001, 1.002, 2.2, 1.003], [1.2, 1.201, 2.9, 1.202, 1.203, 3.3]);
        let gain = |gap, new| {
            Belief::through_processor_time(belief(0.05, 0.005), gap, Belief::of_least(&calm, new)).log
        };
        assert!(gain(belief(-0.12, 0.05), &calm) > 0.045);
        assert!(gain(belief(0.02, 0.1), &asleep) < -0.1);
        assert!(gain(belief(-0.1, 0.02), &calm) < -0.04);
    }
}
