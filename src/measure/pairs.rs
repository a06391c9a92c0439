//! Running variants side by side, in an order that is shuffled each time.

use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::stats::{Estimate, median};
use crate::builder::Variant;
use crate::error::Result;
use crate::record::{Cost, WorkloadResult};
use crate::store::Store;
use crate::workload::{Conditions, Workload};

/// Cold caches are lost in a run this long, so its warm-up counts as a sample.
const LONG_RUN: f64 = 5.0;

/// One workload's timings: a series for each variant, in which equal places were run side by side.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Samples(Vec<Series>);

/// Seconds for one run, each averaged over the inputs of a round.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Series {
    wall: Vec<f64>,
    cpu: Vec<f64>,
    memory: u64,
}

impl Samples {
    pub fn pairs(&self) -> usize {
        self.0[0].wall.len()
    }

    pub fn speedup(&self, baseline: usize, candidate: usize) -> Estimate {
        Estimate::paired(&self.0[baseline].wall, &self.0[candidate].wall)
    }

    pub fn result(&self, name: &str, baseline: usize, candidate: usize) -> WorkloadResult {
        WorkloadResult {
            name: name.into(),
            pairs: self.0[candidate].wall.len(),
            speedup: self.speedup(baseline, candidate).interval(),
            baseline: self.cost(baseline),
            candidate: self.cost(candidate),
        }
    }

    fn cost(&self, variant: usize) -> Cost {
        let series = &self.0[variant];
        Cost { wall: median(&series.wall), cpu: median(&series.cpu), memory: series.memory }
    }
}

pub(super) struct Pairs<'a> {
    workload: &'a Workload,
    variants: &'a [&'a Variant],
    store: &'a Store,
    rng: ChaCha8Rng,
    /// The cases in a shuffled order, which rounds work through and then start again.
    cases: std::iter::Cycle<std::vec::IntoIter<usize>>,
    /// A round takes every case, or as many as the first round got through in this time.
    round_time: Duration,
    batch: Option<usize>,
    pub samples: Samples,
    pub spent: Duration,
}

impl<'a> Pairs<'a> {
    pub fn new(
        workload: &'a Workload,
        variants: &'a [&'a Variant],
        store: &'a Store,
        round_time: Duration,
    ) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(std::process::id().into());
        let mut cases: Vec<_> = (0..workload.cases.len()).collect();
        cases.shuffle(&mut rng);
        let samples = Samples(vec![Series::default(); variants.len()]);
        let cases = cases.into_iter().cycle();
        Self {
            workload,
            variants,
            store,
            rng,
            cases,
            round_time,
            batch: None,
            samples,
            spent: Duration::ZERO,
        }
    }

    /// Fills the caches, and measures peak memory.
    pub fn warm_up(&mut self) -> Result<()> {
        self.play(&vec![true; self.variants.len()], true)?;
        if self.samples.0.iter().any(|series| series.wall[0] < LONG_RUN) {
            self.samples
                .0
                .iter_mut()
                .for_each(|series| *series = Series { memory: series.memory, ..Series::default() });
        }
        Ok(())
    }

    /// Adds one sample for each variant that is still `in_play`, and says how long that took.
    pub fn round(&mut self, in_play: &[bool]) -> Result<Duration> {
        self.play(in_play, false)
    }

    fn play(&mut self, in_play: &[bool], exact_memory: bool) -> Result<Duration> {
        let began = Instant::now();
        let mut order: Vec<_> = (0..self.variants.len()).filter(|index| in_play[*index]).collect();
        let mut sums = vec![(0.0, 0.0); self.variants.len()];
        let mut count = 0;
        while count < self.batch.unwrap_or(self.workload.cases.len()) {
            let case = self.cases.next().expect("a workload has a case");
            order.shuffle(&mut self.rng);
            for &index in &order {
                let conditions = Conditions { exact_memory, ..Conditions::default() };
                let outcome = self
                    .workload
                    .run(case, self.variants[index], self.store, conditions)?
                    .expected()?
                    .outcome;
                sums[index].0 += outcome.wall.as_secs_f64();
                sums[index].1 += outcome.cpu.as_secs_f64();
                if exact_memory {
                    self.samples.0[index].memory = self.samples.0[index].memory.max(outcome.memory);
                }
            }
            count += 1;
            if self.batch.is_none() && began.elapsed() > self.round_time {
                break;
            }
        }
        self.batch = Some(count);
        for index in order {
            self.samples.0[index].wall.push(sums[index].0 / count as f64);
            self.samples.0[index].cpu.push(sums[index].1 / count as f64);
        }
        self.spent += began.elapsed();
        Ok(began.elapsed())
    }
}
