//! `pgoforge bisect`: the build at which speed changed, or the finding that there is none.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::builds::{Builds, Line};
use crate::builder::Variant;
use crate::error::{Error, Result, failed};
use crate::measure::stats::Estimate;
use crate::measure::{self, Samples};
use crate::pipeline::Workspace;
use crate::record::{Bisection, Change, Record, Verdict};
use crate::workload::Workload;

/// A step takes the blame if it makes up this share of the change between the ends.
const LEAST_SHARE: f64 = 0.4;
/// A step that stays unclear gets this many times `measure.time`.
const OVERTIME: u32 = 3;
/// A search that noise led astray ends at a pair that does not differ, and is made again.
const SEARCHES: usize = 2;

struct Search<'a> {
    workspace: &'a Workspace,
    line: Line<'a>,
    /// Each build that was wanted so far, or why it is of no use.
    made: BTreeMap<usize, Result<Variant, String>>,
    /// The build whose run has just failed.
    halted: Cell<Option<usize>>,
    found: Bisection,
}

pub fn bisect(workspace: &Workspace, builds: &Builds, record: &mut Record) -> Result<()> {
    crate::pipeline::require_timed(&workspace.recipe.bench)?;
    let line = Line::open(workspace, builds)?;
    let mut search = Search {
        workspace,
        line,
        made: BTreeMap::new(),
        halted: Cell::default(),
        found: Bisection::default(),
    };
    search.run()?;
    let Search { line, made, mut found, .. } = search;
    found.skipped =
        made.into_iter().filter_map(|(index, made)| Some((line.names[index].clone(), made.err()?))).collect();
    let blamed = |change| found.between.clone().filter(|_| found.outcome == change).map(|[_, new]| new);
    (record.first_slow, record.first_fast) = (blamed(Change::Slower), blamed(Change::Faster));
    record.bisection = Some(found);
    workspace.publish_reports(record)
}

impl Search<'_> {
    /// A build that fails while it is timed is set aside, and the search starts again without it.
    fn run(&mut self) -> Result<()> {
        loop {
            match (self.search(), self.halted.take()) {
                (Err(error), Some(index)) => self.skip(index, &error),
                (result, _) => return result,
            }
        }
    }

    fn skip(&mut self, index: usize, error: &Error) {
        self.workspace
            .store
            .events
            .say(format!("skipping {}, which does not build or run", self.line.names[index]));
        self.made.insert(index, Err(error.to_string()));
    }

    fn search(&mut self) -> Result<()> {
        self.found = Bisection { builds: self.line.names.clone(), ..Bisection::default() };
        let count = self.line.names.len();
        let first = self.first_usable(0..count)?;
        let last = self.first_usable((first.map_or(count, |index| index + 1)..count).rev())?;
        let (Some(first), Some(last)) = (first, last) else {
            let why = self.made.values().find_map(|made| made.clone().err()).unwrap_or_default();
            return Err(failed!(
                "fewer than two of the builds could be made and run. The first failure: {why}"
            ));
        };
        let workloads = self.workspace.held_out(&self.variant(first))?;
        let Some((workload, whole)) = self.ends(&workloads, first, last)? else { return Ok(()) };
        self.found.outcome = Change::Gradual;
        for _ in 0..SEARCHES {
            let (old, new) = self.narrow(workload, first, last, whole)?;
            let least = LEAST_SHARE * whole.abs();
            let along = |samples: &Samples| {
                (samples.speedup(0, 1).log * whole.signum(), samples.speedup(0, 1).margin())
            };
            let is_clear = |samples: &Samples| (along(samples).0 - least).abs() > 1.5 * along(samples).1;
            let samples = self.time("confirm", workload, &[old, new], OVERTIME, is_clear)?;
            self.found.step = Some(samples.result(workload, 0, 1));
            let (step, margin) = along(&samples);
            if step >= least && step > margin {
                self.found.outcome = if whole < 0.0 { Change::Slower } else { Change::Faster };
                self.found.between = Some([old, new].map(|index| self.line.names[index].clone()));
                self.found.differences = self.line.differences(old, new)?;
                break;
            }
        }
        Ok(())
    }

    /// The workload that slowed most, or else the one that gained most, if a second timing bears that out, with the logarithm of its speedup.
    fn ends<'w>(
        &mut self,
        workloads: &'w [Workload],
        first: usize,
        last: usize,
    ) -> Result<Option<(&'w Workload, f64)>> {
        let least = self.workspace.recipe.gate.max_slowdown.0.ln_1p();
        let differs = |found: Estimate| {
            found.log.abs() > least && matches!(found.interval().verdict(), Verdict::Faster | Verdict::Slower)
        };
        let is_clear = |samples: &Samples| {
            let found = samples.speedup(0, 1);
            found.margin() < found.log.abs() / 4.0 || found.log.abs() + found.margin() < least
        };
        let time = |workload| Ok((workload, self.time("the ends", workload, &[first, last], 1, is_clear)?));
        let mut timed = workloads.iter().map(time).collect::<Result<Vec<_>>>()?;
        let shown = |samples: &Samples| samples.speedup(0, 1).log.abs() - samples.speedup(0, 1).margin();
        let is_slower = |samples: &Samples| differs(samples.speedup(0, 1)) && samples.speedup(0, 1).log < 0.0;
        timed.sort_by(|a, b| is_slower(&b.1).cmp(&is_slower(&a.1)).then(shown(&b.1).total_cmp(&shown(&a.1))));
        self.found.workloads = timed
            .iter()
            .map(|(workload, samples)| (workload.name().into(), samples.speedup(0, 1).interval()))
            .collect();
        self.found.ends = Some(timed[0].1.result(timed[0].0, 0, 1));
        for (workload, samples) in timed.into_iter().filter(|(_, samples)| differs(samples.speedup(0, 1))) {
            let again = self.time("the ends again", workload, &[first, last], OVERTIME, is_clear)?;
            let found = again.speedup(0, 1);
            self.found.ends = Some(again.result(workload, 0, 1));
            if differs(found) && found.log * samples.speedup(0, 1).log > 0.0 {
                return Ok(Some((workload, found.log)));
            }
        }
        Ok(None)
    }

    /// The usable neighbours between which half of the `whole` change is passed.
    fn narrow(
        &mut self,
        workload: &Workload,
        first: usize,
        last: usize,
        whole: f64,
    ) -> Result<(usize, usize)> {
        let (mut old, mut new) = (first, last);
        self.found.probes.clear();
        loop {
            let mut inner: Vec<_> = (old + 1..new).collect();
            inner.sort_by_key(|index| (2 * index).abs_diff(old + new));
            let Some(middle) = self.first_usable(inner.into_iter())? else {
                return Ok((old, new));
            };
            let past_half = |samples: &Samples| (samples.speedup(0, 1).log - whole / 2.0) * whole.signum();
            let is_clear =
                |samples: &Samples| past_half(samples).abs() > 1.5 * samples.speedup(0, 1).margin();
            let samples = self.time("probe", workload, &[first, middle], OVERTIME, is_clear)?;
            self.found.probes.push((self.line.names[middle].clone(), samples.speedup(0, 1).interval()));
            *(if past_half(&samples) > 0.0 { &mut new } else { &mut old }) = middle;
        }
    }

    /// The first of `indices` that builds, and that has not failed to run.
    fn first_usable(&mut self, indices: impl Iterator<Item = usize>) -> Result<Option<usize>> {
        for index in indices {
            if !self.made.contains_key(&index) {
                match self.line.variant(index) {
                    Err(error @ (Error::Failed(_) | Error::Usage(_))) => self.skip(index, &error),
                    other => drop(self.made.insert(index, Ok(other?))),
                }
            }
            if self.made[&index].is_ok() {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn variant(&self, index: usize) -> Variant {
        self.made[&index].clone().expect("only usable builds are timed")
    }

    fn time(
        &self,
        why: &str,
        workload: &Workload,
        pair: &[usize; 2],
        times: u32,
        is_clear: impl Fn(&Samples) -> bool,
    ) -> Result<Samples> {
        let (budget, store) = (self.workspace.recipe.measure.time(), &self.workspace.store);
        let variants = pair.map(|index| self.variant(index));
        let stage =
            format!("{why}: {} against {}, on {}", variants[1].name, variants[0].name, workload.name());
        let sample = || {
            measure::sample_until(
                measure::sides(workload, &variants),
                budget * times,
                budget / 20,
                store,
                is_clear,
            )
        };
        store.events.stage(&stage, sample).inspect_err(|error| {
            let fails = |variant| {
                (0..workload.cases.len())
                    .any(|case| !matches!(workload.time(case, variant, store, false), Ok(Ok(_))))
            };
            let culprit =
                matches!(error, Error::Failed(_)).then(|| variants.iter().rposition(fails)).flatten();
            self.halted.set(culprit.map(|side| pair[side]));
        })
    }
}
