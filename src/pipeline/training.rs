//! Instrument, train and merge; and afterwards, the proof that the profile was applied.

use std::path::{Path, PathBuf};

use super::advice::Counted;
use super::basis::Basis;
use super::bundling;
use super::subject::Subject;
use crate::builder::Built;
use crate::error::{Result, failed};
use crate::gate;
use crate::profile::{self, Counts, Part, Profile};
use crate::record::{ProfileFacts, Record};
use crate::store::{Digest, Key, files};
use crate::toolchain::Phase;
use crate::toolchain::elf::code_digest;
use crate::workload::{Workload, for_each_workload};

pub struct Training {
    pub profile: Profile,
    /// gcc's names for the functions.
    pub notes: Option<PathBuf>,
    /// None for a bundle's profile.
    counted: Option<Counted>,
}

/// The profile from the bundle that was given, or else from training.
pub fn obtain(basis: &Basis<'_>, record: &mut Record) -> Result<Training> {
    if let Some(bundle) = basis.bundle {
        return Ok(Training { profile: bundle.profile()?, notes: None, counted: None });
    }
    let (workloads, profiler) = (&basis.workloads, &basis.toolchain.profiler);
    let instrumented = basis.build("instrumented", Phase::Instrument, record)?;
    let own: Vec<_> = workloads.all().into_iter().filter(|workload| !workload.is_program()).collect();
    let mut parts = count(basis, "train", &own, &instrumented, record)?;
    let held_out = parts.split_off(workloads.train.len());
    let merged = profile::merge(&parts, None, profiler, basis.store)?;
    let mut profile = merged.clone();
    if basis.recipe.optimize.context_sensitive {
        let refined = basis.build("context-sensitive", Phase::Refine(profile.data.clone()), record)?;
        let parts = count(basis, "train after inlining", &workloads.training(), &refined, record)?;
        profile = profile::merge(&parts, Some(&profile), profiler, basis.store)?;
    }
    Ok(Training {
        profile,
        notes: instrumented.notes(),
        counted: Some(Counted { train: parts, held_out, instrumented, merged }),
    })
}

/// Counts differ a little from one training to the next, and new ones have every file compiled again. So a
/// workload trains again only for new code or new inputs, or if the generic build now does something else on it.
fn count(
    basis: &Basis<'_>,
    stage: &str,
    workloads: &[&Workload],
    built: &Built,
    record: &mut Record,
) -> Result<Vec<Part>> {
    let (store, tree) = (basis.store, built.unfinished().tree);
    let linked = built.links().iter().flatten().map(|link| link.product.clone());
    let mut code: Vec<Digest> =
        files::walk(&tree)?.iter().filter_map(|file| code_digest(&tree.join(file))).chain(linked).collect();
    code.extend(built.links().iter().any(Option::is_none).then(|| built.variant.digest.clone()));
    code.sort();
    code.dedup();
    let train = |workload: &Workload| {
        let outputs = workload.baseline(&basis.generic, store)?.facts.outputs_digest();
        let key = Key::new("train").with(&workload.own_key).with(workload.name()).with(&code).with(&outputs);
        profile::train(workload, key, &built.variant, (&basis.toolchain.profiler, &built.place()), store)
    };
    let steps = store.events.stage(stage, || for_each_workload(workloads, train))?;
    // A workload that lost its counts may do better once the user has mended what it calls.
    steps.iter().filter(|step| step.facts.is_lacking()).try_for_each(|step| step.forget())?;
    let parts: Vec<_> = workloads
        .iter()
        .zip(&steps)
        .map(|(own, step)| Part::new(own.name(), own.spec.weight, step))
        .collect();
    gate::profile::training(&parts, &basis.recipe.gate, record).map(|()| parts)
}

/// Measures the share of the counts that `optimized` applied, and what training missed.
pub fn prove(
    subject: &Subject<'_>,
    basis: &Basis<'_>,
    training: &Training,
    optimized: &Built,
    record: &mut Record,
) -> Result<()> {
    let parts = Vec::from_iter(
        training.counted.iter().flat_map(|own| own.train.iter().chain(&own.held_out)).map(|part| &part.data),
    );
    let key = Key::new("proof").with(&optimized.key()).with(&parts);
    let step = basis.store.step("measure what the profile did", key, |_, _| {
        let read = |data: &Path| Counts::read(&basis.toolchain.profiler, data, training.notes.as_deref());
        let trained = read(&training.profile.data)?;
        // None of no counts would be missed, which would pass for all of them applied.
        if trained.total() == 0 {
            return Err(failed!("the profile holds no counts"));
        }
        let (missed, unapplied) = trained.unapplied(&optimized.applied()?);
        let mut facts = ProfileFacts { applied: 1.0 - missed, unapplied, ..ProfileFacts::default() };
        if let Some(counted) = &training.counted {
            let first = if counted.merged.digest == training.profile.digest {
                trained
            } else {
                read(&counted.merged.data)?
            };
            counted.advise(basis, &first, read, &mut facts)?;
        }
        Ok(facts)
    })?;
    let now = || bundling::manifest(subject, &basis.toolchain, &optimized.variant.programs);
    let changes = basis.bundle.iter().flat_map(|bundle| bundle.manifest.changes(&now())).collect();
    let facts = ProfileFacts { workloads: training.profile.workloads.clone(), changes, ..step.facts };
    if optimized.was_unoptimized() {
        record.notes.push(
            "The project compiles some files with no -O flag. They got -O2 here, which is part of the gain."
                .into(),
        );
    }
    if let [first, others @ ..] = optimized.left_to_own() {
        record.notes.push(format!(
            "{first} and {} other C file(s) were not profiled, because clang would not build them as the project's own \
             compiler does. Set `optimize.compiler` to `clang` to have it build them anyway.",
            others.len()
        ));
    }
    let gate = gate::profile::applied(&facts, basis.recipe.gate.min_applied.0);
    record.profile = Some(facts);
    gate::pass(record, gate)
}
