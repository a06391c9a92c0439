//! Racing challengers against the best variant so far, on training work.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::FEWEST_PAIRS;
use super::pairs::{Pairs, sides};
use super::stats::Estimate;
use crate::builder::Variant;
use crate::error::Result;
use crate::record::{Interval, WorkloadResult};
use crate::store::Store;
use crate::workload::Workload;

/// A gain below this is not worth a factor.
pub const LEAST_GAIN: f64 = 1.003;
/// A race runs on, for up to `OVERTIME` times its budget, while it cannot prove a gain that looks this
/// large, or rule out one twice as large.
const PROMISING: f64 = 1.02;
const OVERTIME: u32 = 4;
const FEWEST_ROUNDS: usize = 3;

/// How one challenger did against the incumbent.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Standing {
    pub speedup: Interval,
    pub workloads: Vec<WorkloadResult>,
}

impl Standing {
    pub fn wins(&self) -> bool {
        self.speedup.low > LEAST_GAIN
    }
}

/// The first variant is the incumbent. Clear losers stop running early. With `rivals`, only one
/// challenger can be kept, so one that is clearly behind another is a loser too.
pub fn race(
    workloads: &[&Workload],
    variants: &[&Variant],
    rivals: bool,
    budget: Duration,
    store: &Store,
) -> Result<Vec<Standing>> {
    let round_time = budget / (4 * FEWEST_ROUNDS * workloads.len()) as u32;
    let mut lanes: Vec<_> = workloads
        .iter()
        .map(|workload| Pairs::new(sides(workload, variants.iter().copied()), store, round_time))
        .collect();
    let mut in_play = vec![true; variants.len()];
    let speedup = |lanes: &[Pairs<'_>], over: usize, of: usize| {
        let each = lanes
            .iter()
            .zip(workloads)
            .map(|(lane, workload)| (lane.samples.speedup(over, of), workload.spec.weight));
        Estimate::mean(&each.collect::<Vec<_>>()).interval()
    };
    for _ in 0..FEWEST_ROUNDS {
        lanes.iter_mut().try_for_each(|lane| lane.round(&in_play).map(drop))?;
    }
    loop {
        for index in 1..variants.len() {
            let is_beaten =
                |other: usize| other != index && in_play[other] && speedup(&lanes, other, index).high < 1.0;
            let has_lost =
                speedup(&lanes, 0, index).high < LEAST_GAIN || (rivals && (1..variants.len()).any(is_beaten));
            in_play[index] &= !has_lost;
        }
        let left: Vec<_> = (1..variants.len()).filter(|index| in_play[*index]).collect();
        // Looking after every round would sooner or later see a win in noise, so an early one must be wide.
        let is_clear = |index: &usize| {
            let found = speedup(&lanes, 0, *index);
            found.low - LEAST_GAIN > (found.high - found.low) / 2.0
        };
        let spent: Duration = lanes.iter().map(|lane| lane.spent).sum();
        let is_open = |index: &usize| {
            let found = speedup(&lanes, 0, *index);
            (found.estimate > PROMISING || found.high > PROMISING.powi(2)) && found.low <= LEAST_GAIN
        };
        let allowed = if left.iter().any(is_open) { budget * OVERTIME } else { budget };
        if spent >= allowed || (left.iter().all(is_clear) && (!rivals || left.len() <= 1)) {
            break;
        }
        // Short workloads get more rounds: their pairs cost least, and are the noisiest. In overtime the
        // others catch up first, since no outlier is set aside in fewer than five.
        for lane in lanes.iter_mut().filter(|lane| lane.samples.pairs() < FEWEST_PAIRS && spent >= budget) {
            lane.round(&in_play)?;
        }
        let until = (spent + budget / 8).min(allowed);
        while lanes.iter().map(|lane| lane.spent).sum::<Duration>() < until {
            lanes.iter_mut().min_by_key(|lane| lane.spent).expect("a race has a workload").round(&in_play)?;
        }
    }
    let standing = |index| {
        let each =
            lanes.iter().zip(workloads).map(|(lane, workload)| lane.samples.result(workload, 0, index));
        Standing { speedup: speedup(&lanes, 0, index), workloads: each.collect() }
    };
    Ok((1..variants.len()).map(standing).collect())
}
