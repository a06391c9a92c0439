//! Statistics on paired timings, as pure functions.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::record::Interval;

/// The share of the pairs that is set aside at each end. A burst of load spoils a few pairs by
/// any amount, and would drag a plain mean with it.
const TRIM: f64 = 0.2;

/// The logarithm of a ratio, with its standard error.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub log: f64,
    pub error: f64,
    pub freedom: f64,
}

impl Estimate {
    /// Baseline time over candidate time, from runs made side by side.
    pub fn paired(baseline: &[f64], candidate: &[f64]) -> Self {
        const TICK: f64 = 1e-9;
        Self::trimmed(
            baseline.iter().zip(candidate).map(|(old, new)| (old.max(TICK) / new.max(TICK)).ln()).collect(),
        )
    }

    /// The trimmed mean, with the error from the winsorized variance (Tukey and McLaughlin, 1963).
    pub fn trimmed(mut logs: Vec<f64>) -> Self {
        logs.sort_by(f64::total_cmp);
        let count = logs.len();
        let cut = (count as f64 * TRIM) as usize;
        let kept = &logs[cut..count - cut];
        if kept.len() < 2 {
            return Self { log: kept.first().copied().unwrap_or(0.0), error: 1.0, freedom: 1.0 };
        }
        let winsorized: Vec<f64> = logs.iter().map(|log| log.clamp(kept[0], kept[kept.len() - 1])).collect();
        let centre = mean(&winsorized);
        let squares: f64 = winsorized.iter().map(|log| (log - centre).powi(2)).sum();
        let size = kept.len() as f64;
        Self { log: mean(kept), error: (squares / (size * (size - 1.0))).sqrt(), freedom: size - 1.0 }
    }

    /// For pairs that were added to until they gave a verdict. Each try is a further chance to be wrong, so
    /// later intervals are wider, as in Pocock's (1977) group sequential tests.
    pub fn after(self, earlier_verdicts: u32) -> Self {
        self.widened(f64::from(earlier_verdicts).ln_1p().mul_add(0.75, 1.0).sqrt())
    }

    pub fn widened(self, by: f64) -> Self {
        Self { error: self.error * by, ..self }
    }

    /// The weighted geometric mean.
    pub fn mean(parts: &[(Self, f64)]) -> Self {
        let total: f64 = parts.iter().map(|(_, weight)| weight).sum();
        Self::sum(&parts.iter().map(|(part, weight)| (*part, weight / total)).collect::<Vec<_>>())
    }

    /// A weighted sum of independent logarithms, with Satterthwaite's (1946) degrees of freedom.
    pub fn sum(parts: &[(Self, f64)]) -> Self {
        let variances = || parts.iter().map(|(part, weight)| ((part.error * weight).powi(2), part.freedom));
        let variance: f64 = variances().map(|(variance, _)| variance).sum();
        let spread: f64 = variances().map(|(variance, freedom)| variance.powi(2) / freedom).sum();
        let freedom = if spread > 0.0 { variance.powi(2) / spread } else { 1.0 };
        Self {
            log: parts.iter().map(|(part, weight)| part.log * weight).sum(),
            error: variance.sqrt(),
            freedom,
        }
    }

    /// Half the width of the 95% interval, as a logarithm; near enough, as a share.
    pub fn margin(self) -> f64 {
        let t =
            StudentsT::new(0.0, 1.0, self.freedom.clamp(1.0, 1000.0)).expect("the parameters are in range");
        t.inverse_cdf(0.975) * self.error
    }

    pub fn interval(self) -> Interval {
        let margin = self.margin();
        Interval { estimate: self.log.exp(), low: (self.log - margin).exp(), high: (self.log + margin).exp() }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    if sorted.is_empty() { 0.0 } else { mean(&sorted[(sorted.len() - 1) / 2..=sorted.len() / 2]) }
}

#[cfg(test)]
pub(crate) mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::record::Verdict;

    /// A run of `seconds` with 3% of jitter, which one time in eight meets a burst of load.
    pub fn noisy(rng: &mut ChaCha8Rng, seconds: f64) -> f64 {
        let burst = if rng.random_ratio(1, 8) { rng.random_range(1.0..2.5) } else { 1.0 };
        seconds * rng.random_range(0.97..1.03) * burst
    }

    fn trial(rng: &mut ChaCha8Rng, pairs: usize, speedup: f64) -> Estimate {
        let [old, new] =
            [speedup, 1.0].map(|seconds| (0..pairs).map(|_| noisy(rng, seconds)).collect::<Vec<_>>());
        Estimate::paired(&old, &new)
    }

    #[test]
    fn intervals_hold_the_true_ratio_about_95_times_in_100() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for pairs in [5, 12, 60] {
            let one = (0..1000).map(|_| trial(&mut rng, pairs, 1.3).interval());
            assert!(one.filter(|found| found.low <= 1.3 && 1.3 <= found.high).count() >= 925, "{pairs}");
            let mean = (0..1000)
                .map(|_| Estimate::mean(&[1.0, 4.0].map(|by| (trial(&mut rng, pairs, by), 1.0))).interval());
            assert!(mean.filter(|found| found.low <= 2.0 && 2.0 <= found.high).count() >= 925, "{pairs}");
        }
    }

    #[test]
    fn adding_pairs_until_there_is_a_verdict_seldom_tells_twins_apart() {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        let mut are_told_apart = || {
            let [old, new] =
                [(); 2].map(|()| (0..60).map(|_| noisy(&mut rng, 1.0).powi(4)).collect::<Vec<_>>());
            let verdict = |look: usize| {
                Estimate::paired(&old[..10 * (look + 1)], &new).after(look as u32).interval().verdict()
            };
            (0..6).any(|look| matches!(verdict(look), Verdict::Faster | Verdict::Slower))
        };
        let wrong = (0..1000).filter(|_| are_told_apart()).count();
        assert!(wrong <= 50, "{wrong}");
    }

    #[test]
    fn bursts_of_load_neither_hide_a_slowdown_nor_invent_one() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        let mut slower = |speedup| {
            (0..200).filter(|_| trial(&mut rng, 60, speedup).interval().verdict() == Verdict::Slower).count()
        };
        assert!(slower(1.0 / 1.1) >= 195);
        assert!(slower(1.0) <= 2);
    }
}
