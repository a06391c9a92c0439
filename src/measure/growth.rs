//! How a cost grows with size, net of start-up, as pure functions.

use crate::record::Growth;

/// Caches and logarithms alone can give a linear algorithm an exponent up to this.
pub const SUPERLINEAR: f64 = 1.25;

/// A cost at one size, give or take `error`.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub size: f64,
    pub value: f64,
    pub error: f64,
}

/// `readings` are in order of size. `stopped` is a larger size, and a cost that it is known to pass.
pub fn fit(readings: &[Reading], stopped: Option<Reading>) -> Option<Growth> {
    if readings.len() + usize::from(stopped.is_some()) < 2 {
        return None;
    }
    let (start_up, doubt) = start_up(readings);
    let slope = |from: &Reading, to: &Reading, cautious: bool| {
        let (slack, floor) = (f64::from(u8::from(cautious)), from.error + doubt);
        let low = (from.value - start_up + slack * floor).max(floor).max(f64::MIN_POSITIVE);
        let high = to.value - start_up - slack * to.error;
        if high <= low { 0.0 } else { (high / low).ln() / (to.size / from.size).ln() }
    };
    let steps = || readings.windows(2).map(|pair| (pair[0], pair[1]));
    let mut shown: Vec<_> = steps().map(|(from, to)| (from.size, slope(&from, &to, true))).collect();
    let mut exponent = steps().next_back().map_or(0.0, |(from, to)| slope(&from, &to, false));
    // A run that was ended gives only a lower bound, which counts where it is the stronger claim.
    if let Some((last, stopped)) = readings.last().zip(stopped) {
        let bound = slope(last, &stopped, true);
        if bound > exponent.min(SUPERLINEAR) {
            shown.push((last.size, bound.max(shown.last().map_or(0.0, |step| step.1))));
            exponent = exponent.max(slope(last, &stopped, false));
        }
    }
    let from = shown.iter().rev().take_while(|(_, least)| *least > SUPERLINEAR).last();
    Some(Growth {
        start_up,
        exponent,
        at_least: shown.last().map_or(0.0, |step| step.1),
        superlinear_from: from.map(|(size, _)| *size as u64),
    })
}

/// The cost at size 0 by the line through the two smallest sizes, and its error. Taking too little
/// can only flatten an exponent, so with just two sizes none is taken.
fn start_up(readings: &[Reading]) -> (f64, f64) {
    let [first, second, _, ..] = readings else { return (0.0, 0.0) };
    let per_unit = (second.value - first.value) / (second.size - first.size);
    let least = readings.iter().map(|reading| reading.value).fold(f64::INFINITY, f64::min);
    let reach = first.size / (second.size - first.size);
    (
        (first.value - per_unit * first.size).clamp(0.0, least),
        first.error + reach * (first.error + second.error),
    )
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn sweep(rng: &mut ChaCha8Rng, cost: impl Fn(f64) -> f64) -> Vec<Reading> {
        let reading = |step: i32| {
            let size = 256.0 * 4f64.powi(step);
            let value = cost(size) * rng.random_range(0.98..1.02);
            Reading { size, value, error: value * 0.03 }
        };
        (0..6).map(reading).collect()
    }

    #[test]
    fn a_slow_start_is_not_taken_for_growth() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for start in [0.0, 0.01, 0.3, 5.0, 500.0] {
            for _ in 0..200 {
                let found = fit(&sweep(&mut rng, |size| start + size * 1e-5), None).unwrap();
                assert_eq!(found.superlinear_from, None, "{start}: {found:?}");
                assert!(start > 1.0 || (found.exponent - 1.0).abs() < 0.1, "{start}: {found:?}");
            }
        }
    }

    #[test]
    fn a_square_is_found_behind_a_slow_start_from_the_size_where_it_takes_over() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for _ in 0..200 {
            let found = fit(&sweep(&mut rng, |size| 0.5 + size * 1e-4 + (size / 1e4).powi(2)), None).unwrap();
            assert!((1.85..2.05).contains(&found.exponent), "{found:?}");
            assert!(matches!(found.superlinear_from, Some(4096 | 16384)), "{found:?}");
        }
    }

    #[test]
    fn a_run_that_was_ended_bounds_the_exponent_from_below() {
        let readings = sweep(&mut ChaCha8Rng::seed_from_u64(3), |size| size * 1e-5);
        let ended = |value| fit(&readings, Some(Reading { size: 1048576.0, value, error: 0.0 })).unwrap();
        assert_eq!(ended(60.0).superlinear_from, Some(262144));
        assert_eq!(ended(5.0).superlinear_from, None);
    }
}
