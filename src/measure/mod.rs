//! Paired runs, and the statistics on them.

pub mod design;
pub mod growth;
mod pairs;
mod race;
mod samples;
pub mod stats;

use std::time::{Duration, Instant};

pub use pairs::{Pairs, Side, sides};
pub use race::{LEAST_GAIN, Standing, race};
pub use samples::{Samples, Series};

use crate::error::Result;
use crate::recipe::Measure;
use crate::record::Comparison;
use crate::store::Store;
use crate::workload::Workload;
use stats::Estimate;

const FEWEST_PAIRS: usize = 5;
/// An interval from fewer pairs is too often tight by luck to stop on.
const PAIRS_TO_TRUST: usize = 8;

/// Times the sides, until every interval against the first is tight or time is up.
pub fn sample(sides: Vec<Side<'_>>, settings: &Measure, store: &Store) -> Result<Samples> {
    sample_until(sides, settings.time.0, settings.time.0 / 10, store, |samples| is_tight(samples, settings))
}

/// The further a ratio is from 1, the less its last digits matter.
fn is_tight(samples: &Samples, settings: &Measure) -> bool {
    let mut each = (1..samples.0.len()).map(|index| samples.speedup(0, index));
    each.all(|found| found.margin() <= settings.precision.0 * (1.0 + 5.0 * found.log.abs()))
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
    settings: &Measure,
    store: &Store,
) -> Result<Samples> {
    let (budget, began) = (settings.time.0, Instant::now());
    // Three margins out, a second look would change nothing.
    let is_doubtful = |samples: &Samples| {
        let mut each = (1..=gated).map(|index| samples.speedup(0, index));
        each.any(|found| {
            found.interval().slower_than(most) && found.log + 3.0 * found.margin() > -most.ln_1p()
        })
    };
    let may_stop = |samples: &Samples| {
        is_tight(samples, settings) || (began.elapsed() > budget / 3 && is_doubtful(samples))
    };
    let first = sample_until(sides.clone(), budget, budget / 10, store, may_stop)?;
    if !is_doubtful(&first) {
        return Ok(first);
    }
    sample_until(sides, budget.saturating_sub(began.elapsed()), budget / 10, store, |samples| {
        is_tight(samples, settings)
    })
}

/// Side number `candidate` against the first, over these workloads' samples.
pub fn compare(timed: &[(&Workload, &Samples)], candidate: usize, name: &str) -> Comparison {
    let only_programs = timed.iter().all(|(workload, _)| workload.is_program());
    let (own, programs): (Vec<_>, Vec<_>) =
        timed.iter().partition(|(workload, _)| only_programs || !workload.is_program());
    let estimates: Vec<_> = own.iter().map(|(_, samples)| (samples.speedup(0, candidate), 1.0)).collect();
    let speedup = Estimate::mean(&estimates).interval();
    let results = |timed: Vec<(&Workload, &Samples)>| {
        timed.into_iter().map(|(workload, samples)| samples.result(workload, 0, candidate)).collect()
    };
    Comparison {
        candidate: name.into(),
        verdict: speedup.verdict(),
        speedup,
        workloads: results(own),
        programs: results(programs),
    }
}
