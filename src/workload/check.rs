//! Whether a variant does what the generic build does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::parallel::in_turn;
use super::rules::{Difference, Rules, Varying};
use super::run::{NAMED_OUTPUT, WATCHED};
use super::written::{TICK, Written};
use super::{Conditions, Run, Workload};
use crate::builder::Variant;
use crate::error::{Result, survivable};
use crate::recipe::{Check, Role};
use crate::record::Outputs;
use crate::store::{Digest, Key, Step, Store, files};

const STATUS: &str = "the exit status";
const STREAMS: [(&str, &str); 2] = [("standard output", "stdout"), ("standard error", "stderr")];

/// A generic run that takes longer is repeated only to explain a difference.
const QUICK: Duration = Duration::from_secs(5);
/// How often, and for how long, the generic build is given to differ from itself.
const RETRIES: (usize, Duration) = (40, Duration::from_secs(10));
/// The most words whose figures are left out. Output with more is unsteady as a whole.
const MOST_VARYING: usize = 8;

/// The digest of each part of a run's output, by the name that messages give it. Empty streams are left out.
type Parts = BTreeMap<String, Digest>;

/// What the generic build does on one workload.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Baseline {
    /// For each case: the parts, and those in which it differs from itself.
    cases: Vec<(Parts, BTreeSet<String>)>,
    #[serde(default)]
    written: Written,
    /// The files outside the runs' own folders that were compared.
    #[serde(default)]
    pub outputs: BTreeSet<PathBuf>,
    /// The generic build against itself.
    pub own: Checked,
    /// One pass over the cases.
    pub seconds: f64,
}

impl Baseline {
    /// The files that each run makes longer.
    pub fn logs(&self) -> &BTreeSet<PathBuf> {
        &self.written.logs
    }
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
    /// False if that left nothing to compare.
    pub compared: bool,
    /// The highest peak memory of any case.
    pub memory: u64,
    /// What each case gave.
    #[serde(default)]
    parts: Vec<Parts>,
}

impl Checked {
    fn of_case(parts: &Parts, unsteady: &BTreeSet<String>, memory: u64) -> Self {
        let compared =
            unsteady.is_empty() || parts.keys().any(|part| part != STATUS && !unsteady.contains(part));
        Self { unsteady: unsteady.clone(), compared, memory, ..Self::default() }
    }

    /// Whether `workload` gave nothing to compare but its exit status.
    pub fn is_by_status(&self, workload: &Workload) -> bool {
        self.compared
            && workload.spec.check_command.is_none()
            && self.parts.iter().all(|parts| parts.len() == 1)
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
            compared: self.compared || other.compared,
            memory: self.memory.max(other.memory),
            ..self
        }
    }
}

impl Workload {
    /// Tries every case with the generic build, twice where that is quick.
    pub fn baseline(&self, generic: &Variant, store: &Store) -> Result<Step<Baseline>> {
        self.step(Key::new("baseline").with(&self.key).with(self.name()), generic, store, |_| {
            let began = SystemTime::now();
            std::thread::sleep(TICK);
            let mut whole = self.observe(generic, Varying::new(), Written::default(), store)?;
            if self.may_write_unasked(&whole) {
                let written = self.written(began, generic, store)?;
                match written.any() {
                    true => whole = self.observe(generic, Varying::new(), written, store)?,
                    false => whole.written = written,
                }
            }
            let Some(index) = whole.cases.iter().position(|(_, unsteady)| !unsteady.is_empty()) else {
                return Ok(whole);
            };
            let varying = in_turn(whole.written.any(), || self.varying_words(index, generic, store))?;
            if varying.is_empty() {
                return Ok(whole);
            }
            // A stream that holds nothing but such figures is no steadier for losing them.
            let rest = self.observe(generic, varying, whole.written.clone(), store)?;
            let keeps_its_parts =
                rest.cases.iter().zip(&whole.cases).all(|(rest, whole)| rest.0.len() == whole.0.len());
            Ok(if keeps_its_parts && rest.own.unsteady.len() < whole.own.unsteady.len() {
                rest
            } else {
                whole
            })
        })
    }

    /// Whether nothing says where its files go, so that they must be looked for.
    fn may_write_unasked(&self, seen: &Baseline) -> bool {
        let spec = &self.spec;
        let is_told = spec.mentions("out")
            || spec.self_compile.is_some()
            || seen.cases.iter().any(|(parts, _)| parts.contains_key(NAMED_OUTPUT));
        self.compares_output() && spec.server.is_none() && !is_told
    }

    fn observe(
        &self,
        generic: &Variant,
        varying: Varying,
        mut written: Written,
        store: &Store,
    ) -> Result<Baseline> {
        let rules = self.rules(generic, &varying, store);
        let cases = self.for_each_case_where(written.any(), |index| {
            let observe = || {
                let run = self.checked_run(index, generic, store, measured(written.of(index)))?;
                Ok((run.parts(&rules)?, run.outcome, run.written_elsewhere.clone()))
            };
            let (parts, outcome, elsewhere) = observe()?;
            let repeat = outcome.wall < QUICK && self.compares_output();
            let unsteady = if repeat { differing(&parts, &observe()?.0) } else { BTreeSet::new() };
            Ok(((parts, unsteady, outcome), elsewhere))
        })?;
        let (cases, elsewhere): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        // A file that another program happened to write is not written again.
        for (files, seen) in written.outputs.iter_mut().zip(&elsewhere) {
            files.retain(|file| seen.contains_key(&self.part_of(file)));
        }
        let each =
            cases.iter().map(|(parts, unsteady, outcome)| Checked::of_case(parts, unsteady, outcome.memory));
        Ok(Baseline {
            own: each.fold(Checked { varying, ..Checked::default() }, Checked::and),
            seconds: cases.iter().map(|(_, _, outcome)| outcome.wall.as_secs_f64()).sum(),
            cases: cases.into_iter().map(|(parts, unsteady, _)| (parts, unsteady)).collect(),
            outputs: elsewhere.into_iter().flat_map(BTreeMap::into_values).collect(),
            written,
        })
    }

    /// The words after which runs of the generic build print different figures for case number `index`.
    fn varying_words(&self, index: usize, generic: &Variant, store: &Store) -> Result<Varying> {
        let run = || self.checked_run(index, generic, store, Conditions::default());
        let (first, mut varying) = (run()?.set_aside()?.0, Varying::new());
        // A coarse clock may give the same figure twice.
        for _ in 0..3 {
            let again = run()?;
            for (part, file) in STREAMS {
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
            let written = &baseline.facts.written;
            let each = survivable(self.for_each_case_where(written.any(), |index| {
                let (expected, unsteady) = &baseline.facts.cases[index];
                let run = self.checked_run(index, variant, store, measured(written.of(index)))?;
                let (parts, memory) = (run.parts(&rules[0])?, run.outcome.memory);
                run.second_stage().iter().try_for_each(|stage| files::copy(stage, &folder.join("stage")))?;
                let mut unsteady = unsteady.clone();
                if !differing(expected, &parts).is_subset(&unsteady) {
                    self.explain(run, (&parts, written.of(index)), generic, &rules, &mut unsteady)?;
                }
                Ok(Checked { parts: vec![parts], ..Checked::of_case(expected, &unsteady, memory) })
            }))?;
            Ok(match each {
                Ok(each) => each.into_iter().fold(Checked { varying, ..Checked::default() }, Checked::and),
                Err(fault) => Checked { fault: Some(fault), compared: true, ..Checked::default() },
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
            return Err(crate::error::failed!("workload `{}` has other inputs than in the run", self.name()));
        }
        let each = self.for_each_case(|index| {
            let parts = self.checked_run(index, variant, store, Conditions::default())?.parts(&rules)?;
            match steady_digest(&parts, &recorded.unsteady) == recorded.digests[index] {
                true => Ok(()),
                false => {
                    Err(crate::error::failed!("{} gives other output than in the run", self.describe(index)))
                }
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
        unsteady: &mut BTreeSet<String>,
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
            let Some(part) = differing(&now, parts).difference(unsteady).next().cloned() else { break };
            if attempt < 2 || (attempt < RETRIES.0 && began.elapsed() < RETRIES.1) {
                continue;
            }
            let shown = match (part.as_str(), again.files()?.get(&part), files.get(&part)) {
                (STATUS, ..) => [again.outcome.ending, status].map(|ending| ending.to_string()),
                (_, Some(theirs), Some(ours)) => {
                    Difference::first(&part, [(theirs, &rules[1]), (ours, &rules[0])])?
                        .map(|found| {
                            found
                                .shown(|line| again.cmd.iter().fold(line.into(), |line, cmd| cmd.mask(&line)))
                        })
                        .unwrap_or_default()
                }
                (_, theirs, ours) => [theirs.is_some(), ours.is_some()]
                    .map(|made| if made { "made" } else { "missing" }.into()),
            };
            let described = self.describe(index);
            let advice = match part.starts_with(WATCHED) {
                true => "\nIf that file is no output, have it written to `{scratch}`.",
                false => "",
            };
            return Err(crate::error::failed!(
                "{described}: {part} differs\n  generic: {}\n  {name}: {}{advice}",
                shown[0],
                shown[1]
            ));
        }
        files::remove(&kept)
    }

    fn compares_output(&self) -> bool {
        self.spec.check == Check::Output && self.spec.check_command.is_none() && self.is_timed()
    }
}

impl Run<'_> {
    /// Moves its files out of the way of the next run of this case. Gives their folder, and each part's file.
    fn set_aside(self) -> Result<(PathBuf, BTreeMap<String, PathBuf>)> {
        let (kept, mut parts) = (self.folder.with_extension("earlier"), self.files()?);
        files::remove(&kept)?;
        files::rename(&self.folder, &kept)?;
        for (number, file) in parts.values_mut().enumerate() {
            let moved = file.strip_prefix(&self.folder).ok().map(|name| kept.join(name));
            let copy = kept.join(format!("elsewhere-{number}"));
            *file = moved.map_or_else(|| files::copy(file, &copy).map(|()| copy), Ok)?;
        }
        Ok((kept, parts))
    }

    /// The file that holds each part of the output.
    fn files(&self) -> Result<BTreeMap<String, PathBuf>> {
        let out = self.folder.join("out");
        let written = if out.exists() { files::walk(&out)? } else { Vec::new() };
        let written = written.into_iter().map(|file| (format!("{{out}}/{}", file.display()), out.join(file)));
        let streams = STREAMS.map(|(part, file)| (part.to_string(), self.folder.join(file)));
        let stage = self.second_stage().map(|stage| ("the second-stage compiler".into(), stage));
        Ok(written.chain(streams).chain(stage).chain(self.written_elsewhere.clone()).collect())
    }

    fn parts(&self, rules: &Rules) -> Result<Parts> {
        let spec = &self.workload.spec;
        if let Some(stage) = self.second_stage().filter(|stage| !stage.is_file()) {
            return Err(crate::error::failed!(
                "{} made no {}",
                self.workload.describe(self.index),
                files::name_of(&stage)
            ));
        }
        spec.check_command.iter().try_for_each(|command| self.aside(command))?;
        let mut parts =
            Parts::from([(STATUS.into(), Key::new("status").with(&self.outcome.ending.code()).digest())]);
        for (part, file) in if self.workload.compares_output() { self.files()? } else { BTreeMap::new() } {
            if file.is_symlink() {
                parts.insert(part, Digest::of_entry(&file)?);
            } else if let (digest, has_text) = rules.digest(&part, &file)?
                && (has_text || !part.starts_with("standard"))
            {
                parts.insert(part, digest);
            }
        }
        Ok(parts)
    }
}

fn measured(watch: &[PathBuf]) -> Conditions<'_> {
    Conditions { exact_memory: true, watch, ..Conditions::default() }
}

/// Watched files are left out, because only the generic build shows where they are.
fn steady_digest(parts: &Parts, unsteady: &BTreeSet<String>) -> String {
    let steady: Vec<_> =
        parts.iter().filter(|(part, _)| !unsteady.contains(*part) && !part.starts_with(WATCHED)).collect();
    Key::new("output").with(&steady).digest().short().into()
}

fn differing(one: &Parts, other: &Parts) -> BTreeSet<String> {
    one.keys().chain(other.keys()).filter(|part| one.get(*part) != other.get(*part)).cloned().collect()
}
