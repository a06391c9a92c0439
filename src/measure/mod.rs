//! Paired runs, and the statistics on them.

pub mod design;
pub mod growth;
mod pairs;
mod race;
mod samples;
pub mod stats;

use std::time::Duration;

pub use pairs::{Pairs, Side, sides};
pub use race::{Standing, race};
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
    // The further a ratio is from 1, the less its last digits matter.
    let is_tight = |found: Estimate| found.margin() <= settings.precision.0 * (1.0 + 5.0 * found.log.abs());
    let all_tight = |samples: &Samples| (1..samples.0.len()).all(|index| is_tight(samples.speedup(0, index)));
    sample_until(sides, settings.time.0, settings.time.0 / 10, store, all_tight)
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
        let is_enough = count >= PAIRS_TO_TRUST && pairs.spent >= least && is_clear(&pairs.samples);
        if is_enough || (count >= FEWEST_PAIRS && pairs.spent + round > budget) {
            return Ok(pairs.samples);
        }
    }
}

/// As [`sample`], for one of many workloads that each must not be more than `most` slower.
///
/// Among thirty 95% intervals, one is often wrong. So a workload that looks slower is timed afresh,
/// and the fresh figures are the ones that count. Only the `gated` sides are looked at.
pub fn sample_for_gate(
    sides: Vec<Side<'_>>,
    (gated, most): (usize, f64),
    settings: &Measure,
    store: &Store,
) -> Result<Samples> {
    let first = sample(sides.clone(), settings, store)?;
    // Three margins out, a second look would change nothing.
    let is_doubtful = |found: Estimate| {
        found.interval().slower_than(most) && found.log + 3.0 * found.margin() > -most.ln_1p()
    };
    if (1..=gated).any(|index| is_doubtful(first.speedup(0, index))) {
        sample(sides, settings, store)
    } else {
        Ok(first)
    }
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
