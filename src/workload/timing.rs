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
    /// The seconds that it waited for a core, as a whole and in each phase that has a command. None if that
    /// is not known for all of them.
    stalls: Option<Vec<(Option<String>, f64)>>,
}

/// Takes the waits for a core out of runs that are to be compared. It would be unfair to do so for only some.
pub fn remove_stalls(mut timings: Vec<&mut Timing>) {
    if timings.iter().all(|timing| timing.stalls.is_some()) {
        for timing in &mut timings {
            for (phase, seconds) in timing.stalls.take().into_iter().flatten() {
                phase.map_or(&mut timing.cost, |name| &mut timing.phases[&name]).wall -= seconds;
            }
        }
    }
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
        let (mut phases, mut stalls) = (IndexMap::new(), Vec::new());
        for (name, command) in &self.spec.phases {
            match self.run_as(Some(command), index, variant, store, conditions)?.timing(Some(name))? {
                Ok(timing) => (phases.insert(name.clone(), timing.cost), stalls.push(timing.stalls)),
                halt => return Ok(halt),
            };
        }
        Ok(self.run(index, variant, store, conditions)?.timing(None)?.map(|mut whole| {
            whole.phases.extend(phases);
            let stalls: Option<Vec<_>> = stalls.into_iter().chain([whole.stalls]).collect();
            Timing { stalls: stalls.map(|each| each.concat()), ..whole }
        }))
    }

    /// Whether its time is that of the process which pgoforge starts and can watch.
    pub fn is_timed_directly(&self) -> bool {
        self.spec.time.is_none() && self.spec.server.is_none() && self.runner.is_none()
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
        let (size, workload) = (self.emitted.as_deref().map(files::size).transpose()?, self.workload);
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
        let stall = outcome.stall.filter(|_| workload.is_timed_directly());
        Ok(Ok(Timing {
            cost: Cost { wall, cpu: outcome.cpu.as_secs_f64(), memory: outcome.memory, size },
            phases,
            stalls: stall.map(|stall| vec![(phase.cloned(), stall.as_secs_f64())]),
        }))
    }
}
