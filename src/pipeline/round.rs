//! Instrument, train and merge; and afterwards, the proof that the profile was applied.

use std::path::PathBuf;

use super::{Forge, bundling, gates};
use crate::builder::Built;
use crate::error::{Result, failed};
use crate::profile::{self, Counts, Part, Profile};
use crate::record::{Gate, HotFunction, ProfileFacts, Record};
use crate::report::percent;
use crate::store::Key;
use crate::toolchain::{Phase, Toolchain};
use crate::workload::{Workload, for_each_workload};

pub struct Round {
    pub profile: Profile,
    /// gcc's names for the functions.
    pub notes: Option<PathBuf>,
    /// The held-out workloads' counts. They are compared with the profile, and never merged into it.
    held_out: Vec<Part>,
}

/// The profile from the bundle that was given, or else from training.
pub fn obtain(forge: &Forge<'_>, toolchain: &Toolchain, record: &mut Record) -> Result<Round> {
    let Some(bundle) = &forge.session.bundle else { return train(forge, toolchain, record) };
    enter(toolchain, record);
    Ok(Round { profile: bundle.profile()?, notes: None, held_out: Vec::new() })
}

fn enter(toolchain: &Toolchain, record: &mut Record) {
    record.tools.extend(toolchain.versions.clone());
    record.notes.extend(toolchain.notes.iter().cloned());
}

pub fn instrument(forge: &Forge<'_>, toolchain: &Toolchain, record: &mut Record) -> Result<Built> {
    enter(toolchain, record);
    forge.build("instrumented", toolchain, Phase::Instrument)
}

fn train(forge: &Forge<'_>, toolchain: &Toolchain, record: &mut Record) -> Result<Round> {
    let (store, workloads) = (forge.session.store(), &forge.workloads);
    let instrumented = instrument(forge, toolchain, record)?;
    let own: Vec<_> = workloads.all().into_iter().filter(|workload| !workload.is_program()).collect();
    let mut parts = count(forge, "train", &own, &instrumented, toolchain)?;
    account_for(&parts, record)?;
    let held_out = parts.split_off(workloads.train.len());
    let mut profile = profile::merge(&parts, None, &toolchain.profiler, store)?;

    if forge.session.recipe.optimize.context_sensitive {
        let refined = forge.build("context-sensitive", toolchain, Phase::Refine(profile.data.clone()))?;
        let parts = count(forge, "train after inlining", &workloads.training(), &refined, toolchain)?;
        account_for(&parts, record)?;
        profile = profile::merge(&parts, Some(&profile), &toolchain.profiler, store)?;
    }
    Ok(Round { profile, notes: instrumented.notes(), held_out })
}

fn count(
    forge: &Forge<'_>,
    stage: &str,
    workloads: &[&Workload],
    built: &Built,
    toolchain: &Toolchain,
) -> Result<Vec<Part>> {
    let store = forge.session.store();
    let steps = store.events.stage(stage, || {
        for_each_workload(workloads, |workload| {
            profile::train(workload, &built.variant, &toolchain.profiler, store)
        })
    })?;
    // A workload that lost its counts may do better once the user has mended what it calls.
    steps.iter().filter(|step| step.facts.is_lacking()).try_for_each(|step| step.forget())?;
    Ok(workloads
        .iter()
        .zip(&steps)
        .map(|(workload, step)| Part::new(workload.name(), workload.spec.weight, step))
        .collect())
}

/// Notes the counts that were lost, and fails if a workload lost most or has none.
pub fn account_for(parts: &[Part], record: &mut Record) -> Result<()> {
    record.notes.extend(parts.iter().flat_map(|part| part.losses.notes(&part.name)));
    let faults = parts.iter().filter_map(|part| part.losses.fault(&part.name, part.total));
    gates::pass(
        record,
        Gate::new("training", &faults.collect::<Vec<_>>(), "every workload ran the instrumented program"),
    )
}

/// Measures the share of the counts that `optimized` applied, and what training missed.
pub fn prove(
    forge: &Forge<'_>,
    round: &Round,
    optimized: &Built,
    toolchain: &Toolchain,
    record: &mut Record,
) -> Result<()> {
    let parts: Vec<_> = round.held_out.iter().map(|part| &part.data).collect();
    let key = Key::new("proof").with(optimized.key()).with(&parts);
    let step = forge.session.store().step("measure what the profile did", key, |_, _| {
        let read = |data| Counts::read(&toolchain.profiler, data, round.notes.as_deref());
        let trained = read(&round.profile.data)?;
        // None of no counts would be missed, which would pass for all of them applied.
        if trained.total() == 0 {
            return Err(failed!("the profile holds no counts"));
        }
        let (missed, unapplied) = trained.unapplied(&optimized.applied()?);
        let mut facts = ProfileFacts { applied: 1.0 - missed, unapplied, ..ProfileFacts::default() };
        for data in &parts {
            let (share, functions) = read(data)?.untrained(&trained);
            *facts.untrained.get_or_insert(0.0) += share / parts.len() as f64;
            functions.into_iter().for_each(|hot| add(&mut facts.untrained_functions, hot, parts.len()));
        }
        facts.untrained_functions.sort_by(|a, b| b.share.total_cmp(&a.share));
        facts.untrained_functions.truncate(5);
        facts.untrained_functions.retain(|hot| hot.share >= 0.0005);
        Ok(facts)
    })?;
    let now = || bundling::manifest(forge.session, toolchain, record);
    let changes = forge.session.bundle.iter().flat_map(|bundle| bundle.manifest.changes(&now())).collect();
    let facts = ProfileFacts { workloads: round.profile.workloads.clone(), changes, ..step.facts };
    if optimized.was_unoptimized() {
        record.notes.push(
            "The project compiles some files with no -O flag. They got -O2 here, which is part of the gain."
                .into(),
        );
    }
    let gate = applied(&facts, forge.session.recipe.gate.min_applied.0);
    record.profile = Some(facts);
    gates::pass(record, gate)
}

/// Each of `workloads` held-out workloads has an equal say.
fn add(functions: &mut Vec<HotFunction>, hot: HotFunction, workloads: usize) {
    let share = hot.share / workloads as f64;
    match functions.iter_mut().find(|known| known.name == hot.name) {
        Some(known) => known.share += share,
        None => functions.push(HotFunction { share, ..hot }),
    }
}

fn applied(facts: &ProfileFacts, least: f64) -> Gate {
    let found = format!("the final build applied {} of the training counts", percent(facts.applied));
    let fault = (facts.applied < least).then(|| {
        let names: Vec<_> = facts.unapplied.iter().map(|hot| hot.name.as_str()).collect();
        let changes: String = facts
            .changes
            .iter()
            .map(|change| format!("\nChanged since the bundle was made: {change}"))
            .collect();
        format!(
            "{found}, and must apply {}\nThe hottest functions that it missed: {}{changes}",
            percent(least),
            names.join(", ")
        )
    });
    Gate::new("profile", fault.as_slice(), found)
}
