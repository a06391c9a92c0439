//! Whether a variant does what the generic build does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use regex::bytes::{NoExpand, Regex};
use serde::{Deserialize, Serialize};

use super::{Conditions, Run, Workload};
use crate::builder::Variant;
use crate::error::{At, Result, survivable};
use crate::recipe::{Check, Role};
use crate::record::Outputs;
use crate::source::cargo_home;
use crate::store::{Digest, Key, Step, Store, files};

const STATUS: &str = "the exit status";
/// A generic run that takes longer is repeated only to explain a difference.
const QUICK: Duration = Duration::from_secs(5);
/// How often, and for how long, the generic build is given to differ from itself.
const RETRIES: (usize, Duration) = (40, Duration::from_secs(10));
/// Output is read in lines, and a longer one in pieces.
const LONGEST_LINE: u64 = 16 << 20;
const MEASURED: Conditions<'_> = Conditions { collect: &[], exact_memory: true };

/// The digest of each part of a run's output, by the name that messages give it. Empty streams are left out.
type Parts = BTreeMap<String, Digest>;

/// What the generic build does on one workload.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Baseline {
    /// For each case: the parts, and those in which it differs from itself.
    cases: Vec<(Parts, BTreeSet<String>)>,
    /// The generic build against itself.
    pub own: Checked,
    /// One pass over the cases.
    pub seconds: f64,
}

/// How a variant did on one workload.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Checked {
    pub fault: Option<String>,
    /// The parts that could not be compared, because the generic build differs from itself there.
    pub unsteady: BTreeSet<String>,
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
        Self { fault: None, unsteady: unsteady.clone(), compared, memory, parts: Vec::new() }
    }

    /// What a record keeps, so that a copy of the variant can be checked with no generic build at hand.
    pub fn outputs(&self, workload: &Workload) -> Outputs {
        Outputs {
            workload: workload.name().into(),
            held_out: workload.spec.role == Role::Bench,
            unsteady: self.unsteady.clone(),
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
            let rules = self.rules(generic, store);
            let cases = self.for_each_case(|index| {
                let observe = || {
                    let run = self.run(index, generic, store, MEASURED)?.expected()?;
                    Ok((run.parts(&rules)?, run.outcome))
                };
                let (parts, outcome) = observe()?;
                let repeat = outcome.wall < QUICK && self.compares_output();
                let unsteady = if repeat { differing(&parts, &observe()?.0) } else { BTreeSet::new() };
                Ok((parts, unsteady, outcome))
            })?;
            let each = cases
                .iter()
                .map(|(parts, unsteady, outcome)| Checked::of_case(parts, unsteady, outcome.memory));
            Ok(Baseline {
                own: each.fold(Checked::default(), Checked::and),
                seconds: cases.iter().map(|(_, _, outcome)| outcome.wall.as_secs_f64()).sum(),
                cases: cases.into_iter().map(|(parts, unsteady, _)| (parts, unsteady)).collect(),
            })
        })
    }

    /// Runs every case with `variant`. The step's folder keeps any second-stage compiler, as `stage`.
    pub fn check(&self, variant: &Variant, generic: &Variant, store: &Store) -> Result<Step<Checked>> {
        let baseline = self.baseline(generic, store)?;
        let step = self.step(Key::new("check").with(&baseline.key), variant, store, |folder| {
            let rules = [variant, generic].map(|variant| self.rules(variant, store));
            // The first fault is an error here, so that the remaining cases are not run.
            let each = survivable(self.for_each_case(|index| {
                let (expected, unsteady) = &baseline.facts.cases[index];
                let run = self.run(index, variant, store, MEASURED)?.expected()?;
                let (parts, memory) = (run.parts(&rules[0])?, run.outcome.memory);
                run.second_stage().iter().try_for_each(|stage| files::copy(stage, &folder.join("stage")))?;
                let mut unsteady = unsteady.clone();
                if !differing(expected, &parts).is_subset(&unsteady) {
                    self.explain(run, &parts, generic, &rules, &mut unsteady)?;
                }
                Ok(Checked { parts: vec![parts], ..Checked::of_case(expected, &unsteady, memory) })
            }))?;
            Ok(match each {
                Ok(each) => each.into_iter().fold(Checked::default(), Checked::and),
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
        let rules = self.rules(variant, store);
        if recorded.digests.len() != self.cases.len() {
            return Err(crate::error::failed!("workload `{}` has other inputs than in the run", self.name()));
        }
        let each = self.for_each_case(|index| {
            let parts = self.run(index, variant, store, Conditions::default())?.expected()?.parts(&rules)?;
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
        parts: &Parts,
        generic: &Variant,
        rules: &[Rules; 2],
        unsteady: &mut BTreeSet<String>,
    ) -> Result<()> {
        let (index, store, name) = (run.index, run.store, run.variant.name.clone());
        let (files, status) = (run.files()?, run.outcome.ending);
        let (folder, kept) = (run.folder.clone(), run.folder.with_extension("differs"));
        files::remove(&kept)?;
        files::rename(&folder, &kept)?;
        drop(run);
        // The baseline may be older than a file that the workload reads unseen, so only fresh runs count here.
        let (began, mut first) = (Instant::now(), None);
        for attempt in 1.. {
            let again = self.run(index, generic, store, Conditions::default())?.expected()?;
            let now = again.parts(&rules[1])?;
            unsteady.extend(differing(first.get_or_insert_with(|| now.clone()), &now));
            let Some(part) = differing(&now, parts).difference(unsteady).next().cloned() else { break };
            if attempt < 2 || (attempt < RETRIES.0 && began.elapsed() < RETRIES.1) {
                continue;
            }
            let ours =
                files.get(&part).and_then(|file| file.strip_prefix(&folder).ok()).map(|file| kept.join(file));
            let shown = match (part.as_str(), again.files()?.get(&part), ours) {
                (STATUS, ..) => [again.outcome.ending, status].map(|ending| ending.to_string()),
                (_, Some(theirs), Some(ours)) => first_difference([theirs, &ours], rules)?,
                (_, theirs, ours) => [theirs.is_some(), ours.is_some()]
                    .map(|made| if made { "made" } else { "missing" }.into()),
            };
            let (described, shown) = (
                self.describe(index),
                shown.map(|text| again.cmd.iter().fold(text, |text, cmd| cmd.mask(&text))),
            );
            return Err(crate::error::failed!(
                "{described}: {part} differs\n  generic: {}\n  {name}: {}",
                shown[0],
                shown[1]
            ));
        }
        files::remove(&kept)
    }

    fn compares_output(&self) -> bool {
        self.spec.check == Check::Output && self.spec.check_command.is_none() && self.is_timed()
    }

    /// Makes the paths that tell variants apart equal, and drops what the recipe ignores.
    fn rules(&self, variant: &Variant, store: &Store) -> Rules {
        let literal = |path: &Path, end: &str| {
            Regex::new(&regex::escape(&(files::text_of(path) + end))).expect("escaped")
        };
        let programs = variant.paths();
        let mut rules: Vec<_> = programs.iter().map(|program| (literal(program, ""), "{bin}")).collect();
        // An existing binary's folder may be the project's or `/usr`, and so is no mark of a variant.
        if variant.tree.starts_with(store.path("steps"))
            || !self.spec.folder.starts_with(&variant.tree) && variant.tree.components().count() > 2
        {
            rules.push((literal(&variant.tree, ""), "{tree}"));
        }
        rules.push((literal(&store.path("build/source"), "/"), ""));
        rules.push((literal(&store.path("build"), ""), "."));
        rules.push((literal(&cargo_home(), "/"), "cargo/"));
        let keyed = regex::escape(&files::text_of(store.path(""))) + "(steps|scratch)/[0-9a-f]{16}";
        rules.push((Regex::new(&keyed).expect("escaped"), "{work}"));
        // A record's digests are compared in other checkouts too.
        rules.extend(self.spec.folder.parent().map(|_| (literal(&self.spec.folder, "/"), "")));
        let times = [&self.spec.time, &self.spec.phase_pattern].into_iter().flatten();
        rules.extend(times.map(|pattern| (pattern.0.0.clone(), "")));
        rules.extend(
            self.spec
                .ignore
                .iter()
                .map(|pattern| (Regex::new(pattern).expect("checked with the recipe"), "")),
        );
        Rules(rules)
    }
}

struct Rules(Vec<(Regex, &'static str)>);

impl Rules {
    fn lines(&self, path: &Path) -> Result<impl Iterator<Item = std::io::Result<Vec<u8>>>> {
        let mut reader = BufReader::new(File::open(path).at("read", path)?);
        Ok(std::iter::from_fn(move || {
            let mut line = Vec::new();
            (&mut reader)
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut line)
                .map(|count| (count > 0).then(|| self.apply(line)))
                .transpose()
        }))
    }

    fn apply(&self, mut line: Vec<u8>) -> Vec<u8> {
        let ending = line.pop_if(|last| *last == b'\n');
        for (pattern, replacement) in &self.0 {
            if let std::borrow::Cow::Owned(changed) =
                pattern.replace_all(&line, NoExpand(replacement.as_bytes()))
            {
                line = changed;
            }
        }
        line.extend(ending);
        line
    }
}

impl Run<'_> {
    /// The file that holds each part of the output.
    fn files(&self) -> Result<BTreeMap<String, PathBuf>> {
        let out = self.folder.join("out");
        let written = files::walk(&out)?
            .into_iter()
            .map(|file| (format!("{{out}}/{}", file.display()), out.join(file)));
        let streams = [("standard output", "stdout"), ("standard error", "stderr")];
        let streams = streams.map(|(part, file)| (part.to_string(), self.folder.join(file)));
        let stage = self.second_stage().map(|stage| ("the second-stage compiler".into(), stage));
        Ok(written.chain(streams).chain(stage).collect())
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
            } else if !part.starts_with("standard") || files::size(&file)? > 0 {
                let mut key = Key::default();
                rules
                    .lines(&file)?
                    .try_for_each(|line| line.map(|line| key.feed(&line)))
                    .at("read", &file)?;
                parts.insert(part, key.digest());
            }
        }
        Ok(parts)
    }
}

fn steady_digest(parts: &Parts, unsteady: &BTreeSet<String>) -> String {
    let steady: Vec<_> = parts.iter().filter(|(part, _)| !unsteady.contains(*part)).collect();
    Key::new("output").with(&steady).digest().short().into()
}

fn differing(one: &Parts, other: &Parts) -> BTreeSet<String> {
    one.keys().chain(other.keys()).filter(|part| one.get(*part) != other.get(*part)).cloned().collect()
}

/// The first line at which the generic build's file and the variant's part ways, from each.
fn first_difference([theirs, ours]: [&Path; 2], rules: &[Rules; 2]) -> Result<[String; 2]> {
    let (mut theirs, mut ours) = (rules[1].lines(theirs)?.flatten(), rules[0].lines(ours)?.flatten());
    let pairs =
        std::iter::from_fn(|| Some([theirs.next(), ours.next()]).filter(|pair| *pair != [None, None]));
    let mut start = 0;
    let differs = |(_, [one, other]): &(usize, [Option<Vec<u8>>; 2])| {
        start += one.as_ref().filter(|_| one == other).map_or(0, Vec::len);
        one != other
    };
    let (index, pair) = pairs.enumerate().find(differs).unwrap_or_default();
    let shared = pair[0]
        .iter()
        .flatten()
        .zip(pair[1].iter().flatten())
        .take_while(|(one, other)| one == other)
        .count();
    Ok(pair.map(|line| match line {
        Some(line) if line.contains(&0) || str::from_utf8(&line).is_err() => {
            let near: Vec<_> = line.iter().skip(shared).take(12).map(|byte| format!("{byte:02x}")).collect();
            format!("byte {}: {}", start + shared, near.join(" "))
        }
        Some(line) => {
            let near = &line[shared.saturating_sub(60)..line.len().min(shared + 60)];
            format!("line {}: {}", index + 1, String::from_utf8_lossy(near).trim_end().escape_debug())
        }
        None => format!("ends before line {}", index + 1),
    }))
}
