//! Whether a variant does what the generic build does.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::parallel::in_turn;
use super::parts::{Kind, Kinds, Parts, SECOND_STAGE, STREAMS, differing, leaves_enough, steady_digest};
use super::rules::{Difference, Rules, Varying};
use super::run::Run;
use super::written::{TICK, Written};
use super::{Conditions, GenericTimes, Workload};
use crate::builder::Variant;
use crate::error::{Error, Result, failed, survivable};
use crate::recipe::{Check, Role};
use crate::record::Outputs;
use crate::store::{Digest, Key, Step, Store, files};

/// A generic run that takes longer is repeated only to explain a difference.
const QUICK: Duration = Duration::from_secs(5);
/// How often, and for how long, the generic build is given to differ from itself.
const RETRIES: (usize, Duration) = (40, Duration::from_secs(10));
/// The most words whose figures are left out. Output with more is unsteady as a whole.
const MOST_VARYING: usize = 8;

/// What the generic build does on one workload.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Baseline {
    cases: Vec<Expected>,
    pub(super) written: Written,
    /// The files outside the runs' own folders that were compared.
    pub(super) outputs: BTreeSet<PathBuf>,
    /// When its last run was over.
    ended: SystemTime,
    /// The generic build against itself.
    pub own: Checked,
    /// One pass over the cases.
    pub seconds: f64,
}

impl Baseline {
    /// Over what the generic build gave, as far as that is steady.
    pub fn outputs_digest(&self) -> Digest {
        let steady = |case: &Expected| {
            Vec::from_iter(
                case.parts.clone().into_iter().filter(|(part, _)| !case.unsteady.contains_key(part)),
            )
        };
        Key::new("outputs").with(&self.cases.iter().map(steady).collect::<Vec<_>>()).digest()
    }
}

/// What the generic build does on one case.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct Expected {
    parts: Parts,
    /// The parts in which it differs from itself.
    unsteady: Kinds,
    /// With `before` and `check-command`.
    time: Duration,
}

/// How a variant did on one workload.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Checked {
    pub fault: Option<String>,
    /// The parts that could not be compared, because the generic build differs from itself there.
    pub unsteady: BTreeSet<String>,
    /// The words whose figures, such as times, were left out for the same reason.
    #[serde(default)]
    pub varying: Varying,
    /// How many cases there were, and in how many that left enough to compare.
    cases: usize,
    compared: usize,
    /// The highest peak memory of any case.
    pub memory: u64,
    /// What each case gave.
    #[serde(default)]
    parts: Vec<Parts>,
}

impl Checked {
    fn of_case(parts: &Parts, unsteady: &Kinds, memory: u64) -> Self {
        let compared = leaves_enough(parts, unsteady).into();
        Self { unsteady: unsteady.keys().cloned().collect(), cases: 1, compared, memory, ..Self::default() }
    }

    /// Whether at least half of the cases left enough to compare.
    pub(super) fn is_compared(&self) -> bool {
        2 * self.compared >= self.cases
    }

    /// Whether the generic compiler builds a different second stage each time.
    pub fn has_unsteady_stage(&self) -> bool {
        self.unsteady.contains(SECOND_STAGE)
    }

    /// Whether `workload` gave nothing to compare but its exit status.
    pub(super) fn is_by_status(&self, workload: &Workload) -> bool {
        workload.spec.check_command.is_none() && self.parts.iter().all(|parts| parts.len() == 1)
    }

    /// What a record keeps, so that a copy of the variant can be checked with no generic build at hand.
    pub fn outputs(&self, workload: &Workload) -> Outputs {
        Outputs {
            workload: workload.name().into(),
            held_out: workload.spec.role == Role::Bench,
            unsteady: self.unsteady.clone(),
            varying: self.varying.clone(),
            digests: self.parts.iter().map(|parts| steady_digest(parts, &self.unsteady)).collect(),
        }
    }

    fn and(mut self, other: Self) -> Self {
        self.unsteady.extend(other.unsteady);
        self.parts.extend(other.parts);
        Self {
            fault: self.fault.or(other.fault),
            cases: self.cases + other.cases,
            compared: self.compared + other.compared,
            memory: self.memory.max(other.memory),
            ..self
        }
    }
}

impl Workload {
    /// Tries every case with the generic build, twice where that is quick. From then on, a run of
    /// another variant is ended once it has taken many times as long.
    pub fn baseline(&self, generic: &Variant, store: &Store) -> Result<Step<Baseline>> {
        let step =
            self.step(Key::new("baseline").with(&self.key).with(self.name()), generic, store, |_| {
                self.try_out(generic, store).map(|baseline| Baseline { ended: SystemTime::now(), ..baseline })
            })?;
        self.generic_times.get_or_init(|| GenericTimes {
            generic: generic.digest.clone(),
            cases: step.facts.cases.iter().map(|case| case.time).collect(),
        });
        Ok(step)
    }

    fn try_out(&self, generic: &Variant, store: &Store) -> Result<Baseline> {
        let began = SystemTime::now();
        std::thread::sleep(TICK);
        let mut whole = self.observe(generic, Varying::new(), Written::default(), store)?;
        let written = self.written(began, generic, store)?;
        if written.needs_turns() {
            whole = self.observe(generic, Varying::new(), written, store)?;
        }
        let Some(index) = whole.cases.iter().position(|case| !case.unsteady.is_empty()) else {
            return Ok(whole);
        };
        let varying = in_turn(whole.written.needs_turns(), || self.varying_words(index, generic, store))?;
        if varying.is_empty() {
            return Ok(whole);
        }
        // A stream that holds nothing but such figures is no steadier for losing them.
        let rest = self.observe(generic, varying, whole.written.clone(), store)?;
        let keeps_its_parts =
            rest.cases.iter().zip(&whole.cases).all(|(rest, whole)| rest.parts.len() == whole.parts.len());
        Ok(if keeps_its_parts && rest.own.unsteady.len() < whole.own.unsteady.len() { rest } else { whole })
    }

    fn observe(
        &self,
        generic: &Variant,
        varying: Varying,
        mut written: Written,
        store: &Store,
    ) -> Result<Baseline> {
        let rules = self.rules(generic, &varying, store);
        let cases = self.for_each_case_where(written.needs_turns(), |index| {
            let observe = || {
                let run = self.checked_run(index, generic, store, measured(written.of(index)))?;
                Ok((run.parts(&rules)?, run.outcome, run.files_written_elsewhere()))
            };
            let began = Instant::now();
            let (parts, outcome, elsewhere) = observe()?;
            let (time, repeat) = (began.elapsed(), outcome.wall < QUICK && self.compares_output());
            let unsteady = if repeat { differing(&parts, &observe()?.0) } else { Kinds::new() };
            Ok((Expected { parts, unsteady, time }, outcome, elsewhere))
        })?;
        let (cases, outcomes, elsewhere): (Vec<_>, Vec<_>, Vec<_>) = cases.into_iter().collect();
        // A file that another program happened to write is not written again.
        for (files, seen) in written.outputs.iter_mut().zip(&elsewhere) {
            files.retain(|file| seen.contains(file));
        }
        let each = cases.iter().zip(&outcomes);
        let each = each.map(|(case, outcome)| Checked::of_case(&case.parts, &case.unsteady, outcome.memory));
        Ok(Baseline {
            own: each.fold(Checked { varying, ..Checked::default() }, Checked::and),
            seconds: outcomes.iter().map(|outcome| outcome.wall.as_secs_f64()).sum(),
            cases,
            outputs: elsewhere.into_iter().flatten().collect(),
            written,
            ended: SystemTime::now(),
        })
    }

    /// The words after which runs of the generic build print different figures for case number `index`.
    fn varying_words(&self, index: usize, generic: &Variant, store: &Store) -> Result<Varying> {
        let run = || self.checked_run(index, generic, store, Conditions::default());
        let (first, mut varying) = (run()?.set_aside()?.0, Varying::new());
        // A coarse clock may give the same figure twice.
        for _ in 0..3 {
            let again = run()?;
            for (part, file, _) in STREAMS {
                for _ in varying.get(part).map_or(0, BTreeSet::len)..MOST_VARYING {
                    let rules = self.rules(generic, &varying, store);
                    let found = Difference::first(
                        part,
                        [(&first.join(file), &rules), (&again.folder.join(file), &rules)],
                    )?;
                    let Some(word) = found.and_then(|found| found.word()) else { break };
                    varying.entry(part.into()).or_default().insert(word);
                }
            }
        }
        files::remove(&first).map(|()| varying)
    }

    /// A run whose output is to be compared. It must end as the recipe expects.
    pub(super) fn checked_run<'a>(
        &'a self,
        index: usize,
        variant: &'a Variant,
        store: &'a Store,
        conditions: Conditions<'_>,
    ) -> Result<Run<'a>> {
        if self.spec.shared_output().is_some() || !conditions.watch.is_empty() {
            // The file's times must show whether this run wrote it, and their clock is coarse.
            std::thread::sleep(TICK);
        }
        self.run(index, variant, store, conditions)?.expected()
    }

    /// Runs every case with `variant`. The step's folder keeps any second-stage compiler, as `stage`.
    pub fn check(&self, variant: &Variant, generic: &Variant, store: &Store) -> Result<Step<Checked>> {
        let baseline = self.baseline(generic, store)?;
        let step = self.step(Key::new("check").with(&baseline.key), variant, store, |folder| {
            let varying = baseline.facts.own.varying.clone();
            let rules = [variant, generic].map(|variant| self.rules(variant, &varying, store));
            // The first fault is an error here, so that the remaining cases are not run.
            let Baseline { cases, written, ended, .. } = &baseline.facts;
            let each = self.for_each_case_where(written.needs_turns(), |index| {
                let Expected { parts: expected, unsteady, .. } = &cases[index];
                let run = self.checked_run(index, variant, store, measured(written.of(index)))?;
                let (parts, memory) = (run.parts(&rules[0])?, run.outcome.memory);
                run.second_stage().iter().try_for_each(|stage| files::copy(stage, &folder.join("stage")))?;
                let mut unsteady = unsteady.clone();
                if differing(expected, &parts).keys().any(|part| !unsteady.contains_key(part)) {
                    self.explain(run, (&parts, written.of(index)), generic, &rules, &mut unsteady)?;
                }
                Ok(Checked { parts: vec![parts], ..Checked::of_case(expected, &unsteady, memory) })
            });
            let each = each.and_then(|each| {
                self.check_other_files((written, *ended), [variant, generic], &rules, store).map(|()| each)
            });
            Ok(match survivable(each)? {
                Ok(each) => each.into_iter().fold(Checked { varying, ..Checked::default() }, Checked::and),
                Err(fault) => Checked { fault: Some(fault), ..Checked::default() },
            })
        })?;
        // The cause of a fault may be outside all that the key covers, so the next run looks again.
        if step.facts.fault.is_some() {
            step.forget()?;
        }
        Ok(step)
    }

    /// Fails unless `variant` gives what was `recorded`.
    pub fn repeat(&self, recorded: &Outputs, variant: &Variant, store: &Store) -> Result<()> {
        let rules = self.rules(variant, &recorded.varying, store);
        if recorded.digests.len() != self.cases.len() {
            return Err(failed!("workload `{}` has other inputs than in the run", self.name()));
        }
        let each = self.for_each_case(|index| {
            let parts = self.checked_run(index, variant, store, Conditions::default())?.parts(&rules)?;
            match steady_digest(&parts, &recorded.unsteady) == recorded.digests[index] {
                true => Ok(()),
                false => Err(failed!("{} gives other output than in the run", self.describe(index))),
            }
        });
        each.map(drop)
    }

    /// Puts a difference down to the generic build's own unsteadiness, or else fails and shows it.
    fn explain(
        &self,
        run: Run<'_>,
        (parts, watch): (&Parts, &[PathBuf]),
        generic: &Variant,
        rules: &[Rules; 2],
        unsteady: &mut Kinds,
    ) -> Result<()> {
        let (index, store, name) = (run.index, run.store, run.variant.name.clone());
        let status = run.outcome.ending;
        let (kept, files) = run.set_aside()?;
        // The baseline may be older than a file that the workload reads unseen, so only fresh runs count here.
        let (began, mut first) = (Instant::now(), None);
        for attempt in 1.. {
            let again =
                self.checked_run(index, generic, store, Conditions { watch, ..Conditions::default() })?;
            let now = again.parts(&rules[1])?;
            unsteady.extend(differing(first.get_or_insert_with(|| now.clone()), &now));
            let mut left = differing(&now, parts).into_iter();
            let Some((part, kind)) = left.find(|(part, _)| !unsteady.contains_key(part)) else { break };
            if attempt < 2 || (attempt < RETRIES.0 && began.elapsed() < RETRIES.1) {
                continue;
            }
            let shown = match (kind, again.files()?.get(&part), files.get(&part)) {
                (Kind::Status, ..) => [again.outcome.ending, status].map(|ending| ending.to_string()),
                (_, Some((_, theirs)), Some((_, ours))) => {
                    let mode =
                        |parts: &Parts| parts.get(&part).and_then(|part| part.mode).unwrap_or_default();
                    match Difference::first(&part, [(theirs, &rules[1]), (ours, &rules[0])])? {
                        Some(found) => found
                            .shown(|line| again.cmd.iter().fold(line.into(), |line, cmd| cmd.mask(&line))),
                        None => [&now, parts].map(|parts| format!("mode {:o}", mode(parts))),
                    }
                }
                (_, theirs, ours) => [theirs.is_some(), ours.is_some()]
                    .map(|made| if made { "made" } else { "missing" }.into()),
            };
            return Err(self.difference(index, (&part, kind), &name, &shown));
        }
        files::remove(&kept)
    }

    /// `shown` is what the generic build gave, and then what the variant of this `name` did.
    pub(super) fn difference(
        &self,
        index: usize,
        (part, kind): (&str, Kind),
        name: &str,
        shown: &[String; 2],
    ) -> Error {
        let ([generic, other], described) = (shown, self.describe(index));
        let error = failed!("{described}: {part} differs\n  generic: {generic}\n  {name}: {other}");
        match kind {
            Kind::Found => error.advise(
                "If that file is no output, have it written to `{scratch}`, or list those that are in `outputs`.",
            ),
            _ => error,
        }
    }

    pub(super) fn compares_output(&self) -> bool {
        self.spec.check == Check::Output && self.spec.check_command.is_none() && self.is_timed()
    }
}

fn measured(watch: &[PathBuf]) -> Conditions<'_> {
    Conditions { exact_memory: true, watch, ..Conditions::default() }
}
