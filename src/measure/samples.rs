//! One workload's timings, and the results that are read from them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::belief::Belief;
use super::stats::{Estimate, median};
use crate::record::{Cost, PhaseResult, WorkloadResult};
use crate::workload::{Timing, Workload};

/// A series for each side, in which equal places were run side by side.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Samples {
    pub sides: Vec<Series>,
    /// How often a verdict has been drawn from fewer of these pairs, and found wanting.
    pub earlier_verdicts: u32,
}

/// Seconds for one run, each averaged over the inputs of a round.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Series {
    pub wall: Vec<f64>,
    cpu: Vec<f64>,
    memory: u64,
    size: Option<u64>,
    /// How many runs the samples are made of.
    #[serde(default)]
    pub runs: usize,
    #[serde(default)]
    pub phases: IndexMap<String, Series>,
}

impl Series {
    /// Adds one round. A phase that a run did not report took no time in it.
    pub(super) fn add(&mut self, round: &[Timing], exact_memory: bool) {
        let rounds = self.wall.len();
        self.runs += round.len();
        for name in round.iter().flat_map(|timing| timing.phases.keys()) {
            let unseen = || Self { wall: vec![0.0; rounds], cpu: vec![0.0; rounds], ..Self::default() };
            self.phases.entry(name.clone()).or_insert_with(unseen);
        }
        for (name, phase) in &mut self.phases {
            let costs = round.iter().map(|timing| timing.phases.get(name).copied().unwrap_or_default());
            phase.add_costs(&costs.collect::<Vec<_>>(), exact_memory);
        }
        self.add_costs(&round.iter().map(|timing| timing.cost).collect::<Vec<_>>(), exact_memory);
    }

    fn add_costs(&mut self, costs: &[Cost], exact_memory: bool) {
        let mean = |part: fn(&Cost) -> f64| costs.iter().map(part).sum::<f64>() / costs.len() as f64;
        self.wall.push(mean(|cost| cost.wall));
        self.cpu.push(mean(|cost| cost.cpu));
        if exact_memory {
            self.memory = costs.iter().map(|cost| cost.memory).fold(self.memory, u64::max);
            self.size = costs.iter().map(|cost| cost.size).max().flatten();
        }
    }

    pub(super) fn forget_times(&mut self) {
        (self.wall, self.cpu, self.runs) = Default::default();
        self.phases.values_mut().for_each(Self::forget_times);
    }

    pub fn cost(&self) -> Cost {
        Cost { wall: median(&self.wall), cpu: median(&self.cpu), memory: self.memory, size: self.size }
    }
}

impl Samples {
    pub(super) fn new(sides: usize) -> Self {
        Self { sides: vec![Series::default(); sides], earlier_verdicts: 0 }
    }

    /// Just these sides, in this order.
    pub fn of(&self, sides: [usize; 2]) -> Self {
        Self {
            sides: sides.map(|side| self.sides[side].clone()).into(),
            earlier_verdicts: self.earlier_verdicts,
        }
    }

    /// Whether this side has run in every round.
    pub(super) fn has_all_of(&self, side: usize) -> bool {
        self.sides[side].wall.len() == self.pairs()
    }

    /// A side's gain over the first in wall time, with the help of their processor times.
    pub(super) fn gain(&self, side: usize) -> Belief {
        let (old, new) = (&self.sides[0], &self.sides[side]);
        let [old_gap, new_gap] = [old, new]
            .map(|own| Vec::from_iter(own.wall.iter().zip(&own.cpu).map(|(wall, cpu)| wall / cpu.max(1e-9))));
        let [cpu, gap] = [Estimate::paired(&old.cpu, &new.cpu), Estimate::paired(&old_gap, &new_gap)];
        Belief::through_processor_time(cpu.into(), gap.into(), Belief::of_least(&old_gap, &new_gap))
    }

    pub fn pairs(&self) -> usize {
        self.sides[0].wall.len()
    }

    pub fn speedup(&self, baseline: usize, candidate: usize) -> Estimate {
        Estimate::paired(&self.sides[baseline].wall, &self.sides[candidate].wall).after(self.earlier_verdicts)
    }

    pub fn result(&self, workload: &Workload, baseline: usize, candidate: usize) -> WorkloadResult {
        let (old, new) = (&self.sides[baseline], &self.sides[candidate]);
        let phase = |(name, old): (&String, &Series)| {
            let new = new.phases.get(name)?;
            let is_timed = old.wall.iter().chain(&new.wall).all(|time| *time > 0.0);
            let speedup = is_timed.then(|| Estimate::paired(&old.wall, &new.wall).interval());
            Some(PhaseResult { name: name.clone(), speedup, baseline: old.cost(), candidate: new.cost() })
        };
        WorkloadResult {
            name: workload.name().into(),
            pairs: new.wall.len(),
            speedup: self.speedup(baseline, candidate).interval(),
            baseline: old.cost(),
            candidate: new.cost(),
            phases: old.phases.iter().filter_map(phase).collect(),
            volume: workload.volume,
            untimed_inputs: if workload.spec.inputs.is_empty() {
                0
            } else {
                workload.cases.len().saturating_sub(new.runs)
            },
        }
    }
}
