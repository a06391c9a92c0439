//! Paired runs, and the statistics on them.

mod pairs;
mod race;
pub mod stats;

pub use pairs::Samples;
pub use race::{Standing, race};

use crate::builder::Variant;
use crate::error::Result;
use crate::recipe::Measure;
use crate::record::Comparison;
use crate::store::Store;
use crate::workload::Workload;
use pairs::Pairs;
use stats::Estimate;

const FEWEST_PAIRS: usize = 5;
/// An interval from fewer pairs is too often tight by luck to stop on.
const PAIRS_TO_TRUST: usize = 8;

/// Times `variants` on one workload, until every interval against the first is tight or time is up.
pub fn sample(
    workload: &Workload,
    variants: &[&Variant],
    settings: &Measure,
    store: &Store,
) -> Result<Samples> {
    let budget = settings.time.0;
    let mut pairs = Pairs::new(workload, variants, store, budget / 20);
    pairs.warm_up()?;
    loop {
        let round = pairs.round(&vec![true; variants.len()])?;
        let count = pairs.samples.pairs();
        // The further a ratio is from 1, the less its last digits matter.
        let is_tight =
            |found: Estimate| found.margin() <= settings.precision.0 * (1.0 + 5.0 * found.log.abs());
        let is_tight = || (1..variants.len()).all(|index| is_tight(pairs.samples.speedup(0, index)));
        let is_enough = count >= PAIRS_TO_TRUST && pairs.spent >= budget / 10 && is_tight();
        if is_enough || (count >= FEWEST_PAIRS && pairs.spent + round > budget) {
            return Ok(pairs.samples);
        }
    }
}

/// Variant number `candidate` against number `baseline`, over the named workloads' samples.
pub fn compare(workloads: &[(&str, &Samples)], baseline: usize, candidate: usize, name: &str) -> Comparison {
    let estimates: Vec<_> =
        workloads.iter().map(|(_, samples)| (samples.speedup(baseline, candidate), 1.0)).collect();
    let speedup = Estimate::mean(&estimates).interval();
    let workloads =
        workloads.iter().map(|(name, samples)| samples.result(name, baseline, candidate)).collect();
    Comparison { candidate: name.into(), verdict: speedup.verdict(), speedup, workloads }
}
