//! The benchmark: at the end of a run, and on its own as `pgoforge compare` and `pgoforge check`.

use std::path::PathBuf;

use super::rivals;
use super::workspace::Workspace;
use crate::builder::Variant;
use crate::error::{Result, usage};
use crate::gate;
use crate::history::HistoryFolder;
use crate::measure::{self, Budget, Question, Samples};
use crate::process::{Need, machine};
use crate::recipe::{Role, Speedup};
use crate::record::{Benchmark, Gate, Record, Verdict};
use crate::store::Key;
use crate::workload::Workload;

/// Takes timings, and for a run keeps them as steps.
struct Clock<'a> {
    workspace: &'a Workspace,
    budget: Budget,
    /// The steps that a failed gate is to have taken again.
    kept: Option<&'a mut Vec<Key>>,
}

impl<'a> Clock<'a> {
    /// For binaries that were given, which are timed anew by every command.
    fn unkept(workspace: &'a Workspace) -> Self {
        Self { workspace, budget: Budget::benchmark(&workspace.recipe.measure, None), kept: None }
    }

    /// The sides that `question` judges must keep within `most`.
    fn time(&mut self, question: &Question<'_>, most: f64) -> Result<Vec<Samples>> {
        let (settings, store, budget) = (&self.workspace.recipe.measure, &self.workspace.store, self.budget);
        // With one workload there is one interval, and no call to look twice.
        let gated = if question.lanes.len() > 1 { question.judged } else { 0 };
        let (mut all, mut keys, mut is_fresh) = (Vec::new(), Vec::new(), false);
        for sides in question.lanes {
            let name = format!("benchmark {}", sides[1].0.name());
            let mut sample = || {
                let _alone = Need::Everything.wait();
                is_fresh = true;
                measure::sample_for_gate(
                    sides.clone(),
                    (gated, most),
                    budget.usual,
                    settings.precision.0,
                    store,
                )
            };
            let inputs =
                Vec::from_iter(sides.iter().map(|(workload, variant)| (&workload.key, &variant.digest)));
            let key = Key::new("benchmark")
                .with(&inputs)
                .with(&(settings.time, settings.precision))
                .with(&machine());
            all.push(match self.kept {
                None => store.events.stage(&name, sample)?,
                Some(_) => store.step(&name, key.clone(), |_, _| sample())?.facts,
            });
            keys.push(key);
        }
        let so_far = &Vec::from_iter(&all);
        let time = match is_fresh {
            true => question.unclear(so_far).map(|_| budget.overtime),
            false => question.is_open(so_far).then(|| budget.overtime.max(budget.usual * all.len() as u32)),
        };
        if let Some(time) = time.filter(|time| !time.is_zero()) {
            all.iter_mut().for_each(|samples| samples.earlier_verdicts += u32::from(!is_fresh));
            all = store.events.stage("add pairs to the benchmark", || {
                let _alone = Need::Everything.wait();
                question.extend(all, time, budget.usual / 20, store)
            })?;
            let mut each = keys.iter().zip(&all).filter(|_| self.kept.is_some());
            each.try_for_each(|(key, samples)| store.remember(key.clone(), samples.clone()))?;
        }
        let (workloads, samples) = (question.workloads(), Vec::from_iter(&all));
        let first = measure::compare(&workloads, &samples, 1, "");
        let is_slow = first.results().any(|result| result.speedup.slower_than(most));
        if let Some(kept) = self.kept.as_mut().filter(|_| is_slow || !question.is_open(&samples)) {
            kept.extend(keys);
        }
        Ok(all)
    }

    /// The first `judged` after the baseline get a verdict, and are held to any `target`. Also gives the
    /// first of them against each of the `rivals`.
    fn variants(
        &mut self,
        workloads: &[&Workload],
        (variants, rivals): (&[Variant], &[Variant]),
        judged: usize,
        target: Option<Speedup>,
    ) -> Result<(Benchmark, Vec<Benchmark>)> {
        let sides = || variants.iter().chain(rivals);
        let lanes: Vec<_> = workloads.iter().map(|workload| measure::sides(workload, sides())).collect();
        let names: Vec<_> = sides().map(|variant| variant.name.as_str()).collect();
        let question = Question { lanes: &lanes, judged, target: target.map(|least| least.0) };
        let samples = self.time(&question, self.workspace.recipe.gate.max_slowdown.0)?;
        let against = |rival: usize| {
            let pairs = Vec::from_iter(samples.iter().map(|own| own.of([rival, 1])));
            read(workloads, &pairs, &[names[rival], names[1]])
        };
        Ok((
            read(workloads, &samples, &names[..variants.len()]),
            (variants.len()..names.len()).map(against).collect(),
        ))
    }

    /// Each expectation between modes: of the compiled programs if there are any, and else of the compiling.
    fn modes(
        &mut self,
        workloads: &[&Workload],
        variant: &Variant,
        record: &mut Record,
    ) -> Result<Vec<Gate>> {
        let (limits, mut gates) = (&self.workspace.recipe.gate, Vec::new());
        for expectation in &limits.modes {
            let (mode, other) = (expectation.mode.trim(), expectation.not_slower_than.trim());
            let in_mode =
                |mode| workloads.iter().copied().filter(move |workload| workload.spec.mode() == Some(mode));
            let twin =
                |own: &Workload| in_mode(other).find(|twin| twin.spec.settled.stem == own.spec.settled.stem);
            let mut lanes: Vec<_> =
                in_mode(mode).filter_map(|own| Some(vec![(twin(own)?, variant), (own, variant)])).collect();
            if lanes.iter().any(|sides| sides[0].0.is_program()) {
                lanes.retain(|sides| sides[0].0.is_program());
            }
            if lanes.is_empty() {
                record.notes.push(format!(
                    "Mode `{mode}` was not held to `{other}`: no workload that was timed has both."
                ));
                continue;
            }
            let most = expectation.margin.unwrap_or(limits.max_slowdown).0;
            let question = Question { lanes: &lanes, judged: 1, target: None };
            let names: [&str; 2] = [other, &format!("{mode} mode of {}", variant.name)];
            let found = read(&question.workloads(), &self.time(&question, most)?, &names);
            gates.push(gate::speed::keeps_up("modes", &found.comparisons[0], &format!("{other} mode"), most));
            record.modes.push(found);
        }
        Ok(gates)
    }
}

/// Each of the sides that have these `names` against the first.
fn read(workloads: &[&Workload], samples: &[Samples], names: &[&str]) -> Benchmark {
    let compare = |side| measure::compare(workloads, &Vec::from_iter(samples), side, names[side]);
    Benchmark {
        held_out: workloads.iter().all(|workload| workload.spec.role == Role::Bench),
        baseline: names[0].into(),
        comparisons: (1..names.len()).map(compare).collect(),
    }
}

/// What the slowdown gate found. Its failure is recorded, and left to the caller.
#[derive(Clone, Copy, PartialEq)]
pub enum Speed {
    Enough,
    Slow,
}

/// Times the result, which is the second of `variants`, and applies the speed gates. Its steps are added to `timed`.
pub fn judge(
    workspace: &Workspace,
    workloads: &[&Workload],
    variants: &[Variant],
    (budget, timed): (Budget, &mut Vec<Key>),
    record: &mut Record,
) -> Result<Speed> {
    let limits = &workspace.recipe.gate;
    record.variants = variants.iter().map(Variant::facts).collect::<Result<_>>()?;
    if workloads.iter().any(|workload| workload.is_emulated()) {
        record.verdict = Some(Verdict::Inconclusive);
        record.notes.push(
            "The workloads ran under emulation, so nothing was timed and no factor was raced. \
            `pgoforge compare` or `pgoforge bench` on the real machine gives the speedup."
                .into(),
        );
        let on_speed = limits.min_speedup.is_some() || limits.against.is_some() || !limits.modes.is_empty();
        let asked = on_speed || limits.max_memory_growth.is_some();
        let fault = asked
            .then(|| "the recipe has a gate on speed or memory, which emulation cannot show".to_string());
        let remedy = "Run `pgoforge bench` on the real machine.";
        return gate::pass_all(record, fault.map(|fault| Gate::new("speedup", &[fault], remedy, "")))
            .map(|()| Speed::Enough);
    }
    let mut clock = Clock { workspace, budget, kept: Some(timed) };
    let rivals = rivals::open(workspace, &variants[0])?;
    let (benchmark, rivals) = clock.variants(workloads, (variants, &rivals), 1, limits.min_speedup)?;
    record.rivals = rivals;
    let [slowdown, asked] = [
        vec![gate::speed::slowdown(limits, &benchmark.comparisons[0])],
        gate::speed::asked(limits, &benchmark.comparisons[0]),
    ];
    let is_slow = !slowdown[0].passed;
    enter(benchmark, record);
    let passed = gate::pass_all(record, [slowdown, asked].concat());
    if is_slow {
        return Ok(Speed::Slow);
    }
    passed?;
    let mut further = clock.modes(workloads, &variants[1], record)?;
    if let Some(release) = earlier_release(workspace, record)? {
        let (previous, _) = clock.variants(workloads, (&[release, variants[1].clone()], &[]), 1, None)?;
        further.push(gate::speed::keeps_up(
            "regression",
            &previous.comparisons[0],
            &previous.baseline,
            limits.max_slowdown.0,
        ));
        record.previous = Some(previous);
    }
    gate::pass_all(record, further).map(|()| Speed::Enough)
}

/// The release that `gate.against` names, unpacked. The first of a subject has no `last`.
pub fn earlier_release(workspace: &Workspace, record: &mut Record) -> Result<Option<Variant>> {
    let Some((name, history)) =
        workspace.recipe.gate.against.as_ref().zip(HistoryFolder::of(&workspace.recipe))
    else {
        return Ok(None);
    };
    let subject = record.subject.as_ref().map(|subject| subject.name.as_str());
    let own =
        record.variants.get(1).map(|_| history.describe(record, workspace.recipe.history.name.as_deref()).id);
    match history.find(name, subject, own.as_deref())? {
        Some(entry) => history.variant(&entry, &workspace.store).map(Some),
        None => {
            record.notes.push("The history has no earlier release to gate against.".into());
            Ok(None)
        }
    }
}

/// `pgoforge compare`. The first binary is the baseline.
pub fn compare(workspace: &Workspace, binaries: &[PathBuf], record: &mut Record) -> Result<()> {
    let (limits, variants) = (&workspace.recipe.gate, workspace.existing(binaries)?);
    let workloads = workspace.held_out(&variants[0])?;
    let workloads: Vec<_> = workloads.iter().collect();
    record.variants = variants.iter().map(Variant::facts).collect::<Result<_>>()?;
    let programs: Vec<_> = workloads.iter().copied().filter(|workload| workload.is_program()).collect();
    for candidate in variants[1..].iter().filter(|_| !programs.is_empty()) {
        gate::output::compare(&programs, candidate, &variants[0], &workspace.store, record)?;
    }
    let mut clock = Clock::unkept(workspace);
    let (benchmark, _) =
        clock.variants(&workloads, (&variants, &[]), variants.len() - 1, limits.min_speedup)?;
    let mut all: Vec<_> = benchmark
        .comparisons
        .iter()
        .flat_map(|comparison| {
            [gate::speed::slowdown(limits, comparison)]
                .into_iter()
                .chain(gate::speed::asked(limits, comparison))
        })
        .collect();
    all.extend(
        record.variants[1..]
            .iter()
            .filter_map(|facts| gate::size(limits, record.variants[0].size, facts.size)),
    );
    enter(benchmark, record);
    if variants.len() > 2 {
        (record.verdict, record.speedup) = (None, None);
    }
    for candidate in &variants[1..] {
        all.extend(clock.modes(&workloads, candidate, record)?);
    }
    gate::pass_all(record, all)?;
    workspace.publish_reports(record)
}

/// `pgoforge check`: the expectations between modes, for binaries that are already built.
pub fn check(workspace: &Workspace, binaries: &[PathBuf], record: &mut Record) -> Result<()> {
    let nothing =
        || usage!("there is nothing to check; give a workload `modes`, and the recipe a `[[gate.modes]]`");
    if workspace.recipe.gate.modes.is_empty() {
        return Err(nothing());
    }
    let (mut clock, mut all) = (Clock::unkept(workspace), Vec::new());
    for variant in workspace.existing(binaries)? {
        let workloads = workspace.held_out(&variant)?;
        record.variants.push(variant.facts()?);
        all.extend(clock.modes(&workloads.iter().collect::<Vec<_>>(), &variant, record)?);
    }
    if all.is_empty() {
        return Err(nothing());
    }
    gate::pass_all(record, all)?;
    workspace.publish_reports(record)
}

fn enter(benchmark: Benchmark, record: &mut Record) {
    let first = &benchmark.comparisons[0];
    (record.verdict, record.speedup) = (Some(first.verdict), Some(first.speedup));
    record.benchmark = Some(benchmark);
}
