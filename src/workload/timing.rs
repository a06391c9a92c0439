//! What one case costs: as a whole, in each phase, and as the program itself reports it.

use indexmap::IndexMap;

use super::run::Run;
use super::{Conditions, Workload};
use crate::builder::Variant;
use crate::error::{Error, Result, failed, survivable};
use crate::process::Ending;
use crate::record::Cost;
use crate::store::{Store, files};

/// One run's cost, with that of each of its phases.
pub struct Timing {
    pub cost: Cost,
    pub phases: IndexMap<String, Cost>,
}

/// A run that did not end as the recipe expects.
pub struct Halt {
    pub error: Error,
    pub ending: Ending,
    pub seconds: f64,
    /// The phase whose own command it was.
    pub phase: Option<String>,
    /// The phases that it had reported as done.
    pub finished: Vec<String>,
}

impl Workload {
    /// Runs each phase's command, and then the whole.
    pub fn time(
        &self,
        index: usize,
        variant: &Variant,
        store: &Store,
        exact_memory: bool,
    ) -> Result<Result<Timing, Halt>> {
        let conditions = Conditions { exact_memory, ..Conditions::default() };
        let mut phases = IndexMap::new();
        for (name, command) in &self.spec.phases {
            match self.run_as(Some(command), index, variant, store, conditions)?.timing(Some(name))? {
                Ok(timing) => phases.insert(name.clone(), timing.cost),
                halt => return Ok(halt),
            };
        }
        let mut whole = self.run(index, variant, store, conditions)?.timing(None)?;
        whole.iter_mut().for_each(|timing| timing.phases.extend(phases.drain(..)));
        Ok(whole)
    }
}

impl Run<'_> {
    fn timing(self, phase: Option<&String>) -> Result<Result<Timing, Halt>> {
        let (spec, outcome) = (&self.workload.spec, self.outcome);
        let reads = phase.is_none() && (spec.phase_pattern.is_some() || spec.time.is_some());
        let printed = if reads { self.printed()? } else { Vec::new() };
        let mut phases = IndexMap::<String, Cost>::new();
        for found in spec.phase_pattern.iter().flat_map(|pattern| pattern.read(&printed)) {
            let cost = phases.entry(found.phase).or_default();
            (cost.wall, cost.memory) = (cost.wall + found.seconds, cost.memory.max(found.memory));
        }
        let (wall, described) = (outcome.wall.as_secs_f64(), self.workload.describe(self.index));
        let size = self.emitted.as_deref().map(files::size).transpose()?;
        if let Err(reason) = survivable(self.expected())? {
            let (error, finished) = (Error::Failed(reason), phases.into_keys().collect());
            return Ok(Err(Halt {
                error,
                ending: outcome.ending,
                seconds: wall,
                phase: phase.cloned(),
                finished,
            }));
        }
        let unmatched = |key: &str| failed!("{described} printed nothing that its `{key}` matches");
        if reads && spec.phase_pattern.is_some() && phases.is_empty() {
            return Err(
                unmatched("phase-pattern").advise("The command must ask the compiler for its time report.")
            );
        }
        let wall = match spec.time.as_ref().filter(|_| reads) {
            Some(pattern) => pattern
                .read(&printed)
                .map(|found| found.seconds)
                .reduce(|a, b| a + b)
                .ok_or_else(|| unmatched("time"))?,
            None => wall,
        };
        if wall == 0.0 {
            return Err(failed!("{described} printed a time of 0; it is too short for its own clock"));
        }
        Ok(Ok(Timing {
            cost: Cost { wall, cpu: outcome.cpu.as_secs_f64(), memory: outcome.memory, size },
            phases,
        }))
    }
}
