//! Timing one workload until its intervals are tight.

use std::time::{Duration, Instant};

use super::pairs::{FEWEST_PAIRS, Pairs, Side};
use super::samples::Samples;
use crate::error::Result;
use crate::store::Store;

/// An interval from fewer pairs is too often tight by luck to stop on.
const PAIRS_TO_TRUST: usize = 8;

/// Times the sides, until every interval against the first is tight or time is up.
pub fn sample(sides: Vec<Side<'_>>, budget: Duration, precision: f64, store: &Store) -> Result<Samples> {
    sample_until(sides, budget, budget / 10, store, |samples| is_tight(samples, precision))
}

/// The further a ratio is from 1, the less its last digits matter.
fn is_tight(samples: &Samples, precision: f64) -> bool {
    let mut each = (1..samples.sides.len()).map(|index| samples.speedup(0, index));
    each.all(|found| found.margin() <= precision * (1.0 + 5.0 * found.log.abs()))
}

/// Times the sides for at most `budget`, and for at least `least` of it before `is_clear` is asked.
pub fn sample_until(
    sides: Vec<Side<'_>>,
    budget: Duration,
    least: Duration,
    store: &Store,
    is_clear: impl Fn(&Samples) -> bool,
) -> Result<Samples> {
    let all = vec![true; sides.len()];
    let mut pairs = Pairs::new(sides, store, least / 2);
    pairs.warm_up()?.map_err(|halt| halt.error)?;
    loop {
        let round = pairs.round(&all)?;
        let count = pairs.samples.pairs();
        let is_enough = count >= PAIRS_TO_TRUST
            && pairs.spent >= least
            && pairs.has_seen_all()
            && is_clear(&pairs.samples);
        if is_enough || (count >= FEWEST_PAIRS && pairs.spent + round > budget) {
            return Ok(pairs.samples);
        }
    }
}

/// As [`sample`], for one of many workloads that each must not be more than `most` slower.
///
/// Among thirty 95% intervals, one is often wrong. So a workload that looks slower is timed afresh in
/// the time that is left, and the fresh figures are the ones that count. Only the `gated` sides are looked at.
pub fn sample_for_gate(
    sides: Vec<Side<'_>>,
    (gated, most): (usize, f64),
    budget: Duration,
    precision: f64,
    store: &Store,
) -> Result<Samples> {
    let began = Instant::now();
    // Three margins out, a second look would change nothing.
    let is_doubtful = |samples: &Samples| {
        let mut each = (1..=gated).map(|index| samples.speedup(0, index));
        each.any(|found| {
            found.interval().slower_than(most) && found.log + 3.0 * found.margin() > -most.ln_1p()
        })
    };
    let may_stop = |samples: &Samples| {
        is_tight(samples, precision) || (began.elapsed() > budget / 3 && is_doubtful(samples))
    };
    let first = sample_until(sides.clone(), budget, budget / 10, store, may_stop)?;
    if !is_doubtful(&first) {
        return Ok(first);
    }
    sample_until(sides, budget.saturating_sub(began.elapsed()), budget / 10, store, |samples| {
        is_tight(samples, precision)
    })
}
