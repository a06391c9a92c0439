//! A benchmark's verdict over its workloads, and adding pairs until there is one.

use std::time::Duration;

use super::pairs::{Pairs, Side, time_neediest};
use super::samples::Samples;
use super::stats::Estimate;
use crate::error::Result;
use crate::record::{Comparison, Interval, Verdict};
use crate::store::Store;
use crate::workload::Workload;

/// Looking again and again would sooner or later find a verdict in noise. So timing stops early only for
/// one that an interval this many times as wide would give too.
const CAUTION: f64 = 1.5;

/// What a benchmark is to find out.
pub struct Question<'a> {
    /// The sides of each workload.
    pub lanes: &'a [Vec<Side<'a>>],
    /// How many of the sides after the baseline need a verdict.
    pub judged: usize,
    /// A speedup that they are to be shown to reach.
    pub target: Option<f64>,
}

impl Question<'_> {
    /// Whether these samples, one for each lane, leave it unanswered.
    pub fn is_open(&self, samples: &[&Samples]) -> bool {
        (1..=self.judged).any(|side| !self.answers(self.overall(samples, side).interval()))
    }

    /// A side for which it is too early to stop.
    pub fn unclear(&self, samples: &[&Samples]) -> Option<usize> {
        (1..=self.judged).find(|side| {
            let found = self.overall(samples, *side);
            let is_same = found.interval().verdict() == Verdict::Same;
            !self.answers(found.widened(if is_same { 1.0 } else { CAUTION }).interval())
        })
    }

    /// Adds pairs for about this much `time`, or until the answer is clear.
    pub fn extend(
        &self,
        samples: Vec<Samples>,
        time: Duration,
        round_time: Duration,
        store: &Store,
    ) -> Result<Vec<Samples>> {
        let mut lanes: Vec<_> =
            self.lanes.iter().map(|sides| Pairs::new(sides.clone(), store, round_time)).collect();
        lanes.iter_mut().zip(samples).for_each(|(lane, samples)| lane.samples = samples);
        let (all, weights) = (vec![true; self.lanes[0].len()], weights(&self.workloads()));
        loop {
            let spent: Duration = lanes.iter().map(|lane| lane.spent).sum();
            let samples: Vec<_> = lanes.iter().map(|lane| &lane.samples).collect();
            let Some(side) = self.unclear(&samples).filter(|_| spent < time) else {
                return Ok(lanes.into_iter().map(|lane| lane.samples).collect());
            };
            let error = |(own, weight): (&&Samples, &f64)| own.speedup(0, side).margin() * weight;
            let errors: Vec<_> = samples.iter().zip(&weights).map(error).collect();
            time_neediest(&mut lanes, &errors, &all, time / 12)?;
        }
    }

    pub fn workloads(&self) -> Vec<&Workload> {
        self.lanes.iter().map(|sides| sides[1].0).collect()
    }

    fn overall(&self, samples: &[&Samples], side: usize) -> Estimate {
        overall(&self.workloads(), samples, side)
    }

    fn answers(&self, found: Interval) -> bool {
        found.verdict() != Verdict::Inconclusive
            && self.target.is_none_or(|least| !(found.low..found.high).contains(&least))
    }
}

/// 1 for each workload that counts towards the verdict. Compiled programs do only if there is nothing else.
fn weights(workloads: &[&Workload]) -> Vec<f64> {
    let only_programs = workloads.iter().all(|workload| workload.is_program());
    workloads.iter().map(|workload| (only_programs || !workload.is_program()).into()).collect()
}

fn overall(workloads: &[&Workload], samples: &[&Samples], side: usize) -> Estimate {
    Estimate::mean(&Vec::from_iter(samples.iter().map(|own| own.speedup(0, side)).zip(weights(workloads))))
}

/// Side number `candidate` against the first, over these workloads' samples.
pub fn compare(workloads: &[&Workload], samples: &[&Samples], candidate: usize, name: &str) -> Comparison {
    let speedup = overall(workloads, samples, candidate).interval();
    let results = |counts: bool| {
        let each = workloads
            .iter()
            .zip(samples)
            .zip(weights(workloads))
            .filter(|(_, weight)| (*weight > 0.0) == counts);
        each.map(|((workload, samples), _)| samples.result(workload, 0, candidate)).collect()
    };
    Comparison {
        candidate: name.into(),
        verdict: speedup.verdict(),
        speedup,
        workloads: results(true),
        programs: results(false),
    }
}
