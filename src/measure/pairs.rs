//! Running variants side by side, in an order that is shuffled each time.

use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::samples::{Samples, Series};
use crate::builder::Variant;
use crate::error::Result;
use crate::process::read_anew;
use crate::store::Store;
use crate::workload::{Halt, Workload, remove_stalls};

/// Among fewer, no outlier is set aside.
pub(super) const FEWEST_PAIRS: usize = 5;

/// Cold caches are lost in a run this long, so its warm-up counts as a sample.
const LONG_RUN: f64 = 5.0;

/// One side of a pair. The sides differ in their variant, or in their workload's mode.
pub type Side<'a> = (&'a Workload, &'a Variant);

/// Each of `variants` on one workload.
pub fn sides<'a>(workload: &'a Workload, variants: impl IntoIterator<Item = &'a Variant>) -> Vec<Side<'a>> {
    variants.into_iter().map(|variant| (workload, variant)).collect()
}

pub struct Pairs<'a> {
    sides: Vec<Side<'a>>,
    store: &'a Store,
    rng: ChaCha8Rng,
    /// The cases in a shuffled order, which rounds work through and then start again.
    cases: std::iter::Cycle<std::vec::IntoIter<usize>>,
    /// A round takes every case, or as many as the first round got through in this time.
    round_time: Duration,
    batch: Option<usize>,
    latest_round: Duration,
    pub samples: Samples,
    pub spent: Duration,
}

impl<'a> Pairs<'a> {
    pub fn new(sides: Vec<Side<'a>>, store: &'a Store, round_time: Duration) -> Self {
        sides.iter().flat_map(|(_, variant)| variant.paths()).for_each(|program| read_anew(&program));
        let mut rng = ChaCha8Rng::seed_from_u64(std::process::id().into());
        let mut cases: Vec<_> = (0..sides[0].0.cases.len()).collect();
        cases.shuffle(&mut rng);
        // The warm-up may get through only some, and the largest is the likeliest to set the peak memory.
        let size = |case: &usize| {
            sides[0].0.cases[*case]
                .input
                .as_ref()
                .and_then(|input| input.metadata().ok())
                .map(|facts| facts.len())
        };
        let largest = (0..cases.len()).max_by_key(|place| size(&cases[*place])).unwrap_or(0);
        cases.swap(0, largest);
        let (samples, cases) = (Samples::new(sides.len()), cases.into_iter().cycle());
        Self {
            sides,
            store,
            rng,
            cases,
            round_time,
            batch: None,
            latest_round: Duration::ZERO,
            samples,
            spent: Duration::ZERO,
        }
    }

    /// Whether each input has been timed. Generated ones hold the same work, so there any will do.
    pub fn has_seen_all(&self) -> bool {
        let workload = self.sides[0].0;
        workload.spec.inputs.is_empty() || self.samples.sides[0].runs >= workload.cases.len()
    }

    /// Fills the caches, and measures peak memory.
    pub fn warm_up(&mut self) -> Result<Result<(), Halt>> {
        let played = self.play(&vec![true; self.sides.len()], true)?;
        if played.is_ok() && self.samples.sides.iter().any(|series| series.wall[0] < LONG_RUN) {
            self.samples.sides.iter_mut().for_each(Series::forget_times);
        }
        Ok(played.map(drop))
    }

    /// Adds one sample for each side that is still `in_play`, and says how long that took.
    pub fn round(&mut self, in_play: &[bool]) -> Result<Duration> {
        self.play(in_play, false)?.map_err(|halt| halt.error)
    }

    /// As [`Pairs::round`], where a run that halts is a result.
    pub fn play(&mut self, in_play: &[bool], exact_memory: bool) -> Result<Result<Duration, Halt>> {
        let mut order: Vec<_> = (0..self.sides.len()).filter(|index| in_play[*index]).collect();
        let mut timings: Vec<_> = self.sides.iter().map(|_| Vec::new()).collect();
        let (mut count, mut spent) = (0, Duration::ZERO);
        while count < self.batch.unwrap_or(self.sides[0].0.cases.len()) {
            let case = self.cases.next().expect("a workload has a case");
            order.shuffle(&mut self.rng);
            // A program is compiled once, and not on the clock.
            for &index in &order {
                self.sides[index].0.emitted(case, self.sides[index].1, self.store)?;
            }
            let began = Instant::now();
            for &index in &order {
                let (workload, variant) = self.sides[index];
                match workload.time(case, variant, self.store, exact_memory)? {
                    Ok(timing) => timings[index].push(timing),
                    Err(halt) => return Ok(Err(halt)),
                }
            }
            remove_stalls(timings.iter_mut().filter_map(|own| own.last_mut()).collect());
            (count, spent) = (count + 1, spent + began.elapsed());
            if self.batch.is_none() && spent > self.round_time {
                break;
            }
        }
        self.batch = Some(count);
        order.into_iter().for_each(|index| self.samples.sides[index].add(&timings[index], exact_memory));
        (self.latest_round, self.spent) = (spent, self.spent + spent);
        Ok(Ok(spent))
    }
}

/// Gives at least one round, and about this much `time`, to the lane where that takes most off the variance
/// of the lanes' mean. `errors` has each one's part in that mean's standard error.
pub(super) fn time_neediest(
    lanes: &mut [Pairs<'_>],
    errors: &[f64],
    in_play: &[bool],
    time: Duration,
) -> Result<()> {
    let need = |(lane, error): &(&mut Pairs<'_>, &f64)| match lane.samples.pairs() {
        pairs if pairs < FEWEST_PAIRS && lane.latest_round < time => f64::INFINITY,
        pairs => error.powi(2) / ((pairs + 1) as f64 * lane.latest_round.as_secs_f64()).max(1e-9),
    };
    let (lane, _) =
        lanes.iter_mut().zip(errors).max_by(|a, b| need(a).total_cmp(&need(b))).expect("there is a workload");
    let (until, most) = (lane.spent + time, (lane.samples.pairs() * 2).max(FEWEST_PAIRS));
    lane.round(in_play)?;
    while lane.spent < until && lane.samples.pairs() < most {
        lane.round(in_play)?;
    }
    Ok(())
}
