//! Racing challengers against the best variant so far, on training work. A race is a decision, not a proof:
//! it ends once little is expected to be lost by taking the side that looks better.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::belief::{Belief, doubts};
use super::budget::Budget;
use super::pairs::{FEWEST_PAIRS, Pairs, sides, time_neediest};
use super::samples::Samples;
use super::stats::Estimate;
use crate::builder::Variant;
use crate::error::Result;
use crate::record::{Interval, WorkloadResult};
use crate::store::Store;
use crate::workload::Workload;

/// A challenger stops running once less than this share of speed is in doubt about it.
const SETTLED: f64 = 0.0005;
/// With more than this in doubt, its race runs into overtime, and then counts as undecided.
const UNDECIDED: f64 = 0.003;
const FEWEST_ROUNDS: usize = 3;

pub struct Challenger<'a> {
    pub variant: &'a Variant,
    /// Of the challengers that share one, only the best can be kept.
    pub key: &'a str,
    /// The logarithm of the speedup at which it is worth having.
    pub hurdle: f64,
    /// What was known before this race.
    pub prior: Belief,
}

pub struct Race<'a> {
    pub workloads: &'a [&'a Workload],
    pub incumbent: &'a Variant,
    pub challengers: &'a [Challenger<'a>],
}

/// A race so far.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Timed {
    /// For each workload.
    samples: Vec<Samples>,
    /// As they were when it began. Later ones would hold this race's own pairs.
    priors: Vec<Belief>,
}

/// How one challenger did against the incumbent.
#[derive(Clone, Debug)]
pub struct Standing {
    /// By this race's wall times alone.
    pub speedup: Interval,
    pub workloads: Vec<WorkloadResult>,
    /// By all of the evidence.
    pub expected: Interval,
    /// The logarithm of its expected speedup over its hurdle. It wins if this is above 0.
    pub lead: f64,
    pub is_undecided: bool,
}

impl Race<'_> {
    /// Adds pairs to any `earlier` ones, until little is in doubt or time is up.
    pub fn run(&self, earlier: Option<Timed>, budget: Budget, store: &Store) -> Result<Timed> {
        let variants = || [self.incumbent].into_iter().chain(self.challengers.iter().map(|own| own.variant));
        let round_time = budget.usual / (4 * FEWEST_ROUNDS * self.workloads.len()) as u32;
        let mut lanes: Vec<_> = self
            .workloads
            .iter()
            .map(|workload| Pairs::new(sides(workload, variants()), store, round_time))
            .collect();
        let priors = match earlier {
            Some(Timed { samples, priors }) => {
                lanes.iter_mut().zip(samples).for_each(|(lane, samples)| lane.samples = samples);
                priors
            }
            None => self.challengers.iter().map(|own| own.prior).collect(),
        };
        // One that has missed a round cannot come back, since pairs are known by their places.
        let mut in_play: Vec<_> = (0..variants().count())
            .map(|side| lanes.iter().all(|lane| lane.samples.has_all_of(side)))
            .collect();
        for _ in 0..if lanes[0].samples.pairs() == 0 { FEWEST_ROUNDS } else { 1 } {
            lanes.iter_mut().try_for_each(|lane| lane.round(&in_play).map(drop))?;
        }
        loop {
            let spent: Duration = lanes.iter().map(|lane| lane.spent).sum();
            let samples: Vec<_> = lanes.iter().map(|lane| &lane.samples).collect();
            let doubts = self.doubts(&self.beliefs(&samples, &priors));
            // No outlier is set aside among fewer pairs, so they count only where more would be dear.
            let is_early = spent < budget.usual && samples.iter().any(|own| own.pairs() < FEWEST_PAIRS);
            let least = if spent < budget.usual { SETTLED } else { UNDECIDED };
            (1..in_play.len()).for_each(|side| in_play[side] &= is_early || doubts[side - 1] > SETTLED);
            let open =
                (1..in_play.len()).filter(|side| in_play[*side] && (is_early || doubts[side - 1] > least));
            let most_open = open.max_by(|a, b| doubts[a - 1].total_cmp(&doubts[b - 1]));
            let Some(side) = most_open.filter(|_| spent < budget.usual + budget.overtime) else {
                return Ok(Timed { samples: lanes.into_iter().map(|lane| lane.samples).collect(), priors });
            };
            let errors: Vec<_> =
                self.each(&samples, side).iter().map(|(own, weight)| own.spread * weight).collect();
            time_neediest(&mut lanes, &errors, &in_play, spent.max(budget.usual / 4) / 8)?;
        }
    }

    pub fn standings(&self, timed: &Timed) -> Vec<Standing> {
        let samples: Vec<_> = timed.samples.iter().collect();
        let beliefs = self.beliefs(&samples, &timed.priors);
        let standing = |(index, doubt): (usize, f64)| {
            let (side, lanes) = (index + 1, || samples.iter().zip(self.workloads));
            let each: Vec<_> =
                lanes().map(|(own, workload)| (own.speedup(0, side), workload.spec.weight)).collect();
            Standing {
                speedup: Estimate::mean(&each).interval(),
                workloads: lanes().map(|(own, workload)| own.result(workload, 0, side)).collect(),
                expected: beliefs[index].interval(),
                lead: beliefs[index].log - self.challengers[index].hurdle,
                is_undecided: doubt > UNDECIDED && samples.iter().all(|own| own.has_all_of(side)),
            }
        };
        self.doubts(&beliefs).into_iter().enumerate().map(standing).collect()
    }

    /// A side's gain on each workload, with that workload's share of the whole.
    fn each(&self, samples: &[&Samples], side: usize) -> Vec<(Belief, f64)> {
        let total: f64 = self.workloads.iter().map(|workload| workload.spec.weight).sum();
        let gain = |(samples, workload): (&&Samples, &&Workload)| {
            let belief = match workload.is_timed_directly() {
                true => samples.gain(side),
                false => samples.speedup(0, side).into(),
            };
            (belief, workload.spec.weight / total)
        };
        samples.iter().zip(self.workloads).map(gain).collect()
    }

    fn beliefs(&self, samples: &[&Samples], priors: &[Belief]) -> Vec<Belief> {
        let belief =
            |(index, prior): (usize, &Belief)| prior.and(Belief::sum(&self.each(samples, index + 1)));
        priors.iter().enumerate().map(belief).collect()
    }

    fn doubts(&self, beliefs: &[Belief]) -> Vec<f64> {
        let each = self.challengers.iter().zip(beliefs);
        doubts(&Vec::from_iter(
            each.map(|(own, belief)| (own.key, Belief { log: belief.log - own.hurdle, ..*belief })),
        ))
    }
}
