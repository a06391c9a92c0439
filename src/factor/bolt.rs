//! BOLT's round: the linked programs are instrumented, trained, and then reordered.

use std::fmt;
use std::path::{Path, PathBuf};

use super::kind::{Choice, Effect, Factor, FinalBuild, INVASIVE, Offer, Program, Unfit, c_compiler};
use crate::builder::{Edits, Project, Variant};
use crate::error::{Result, failed};
use crate::profile::bolt::{self, Edges};
use crate::profile::bundle::Bundle;
use crate::recipe::Optimize;
use crate::shim::Reorder;
use crate::store::{Key, files};
use crate::toolchain::bolt::Bolt;
use crate::toolchain::{Missing, is_foreign};
use crate::workload::Conditions;

/// Each of BOLT's processes writes a whole file, so a workload with very many inputs is sampled.
const MOST_RUNS: usize = 200;

struct Reordering;

pub(super) fn offer(optimize: &Optimize) -> Offer {
    Offer::of(("bolt", "off"), "BOLT", [(Reordering, optimize.bolt)])
}

impl fmt::Display for Reordering {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("bolt")
    }
}

impl Factor for Reordering {
    fn risk(&self) -> f64 {
        INVASIVE
    }

    fn check_tools(&self, _: &Project) -> Result<()> {
        Bolt::find()?.map(drop).map_err(Missing::into_error)
    }

    fn precondition(&self, build: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        if is_foreign(&build.project.target) {
            Unfit::unless(false, "it cannot instrument a program for another processor")
        } else if !Bolt::can_rewrite(&build.project.target) {
            Unfit::unless(false, "its output survives `strip` only on x86-64")
        } else if program.binary.is_static {
            Unfit::unless(false, "a statically linked program does not write BOLT's counts when it exits")
        } else {
            Ok(Bolt::find()?.err().map(|missing| Unfit::Cannot(missing.to_string())))
        }
    }

    fn apply(
        &self,
        build: &FinalBuild<'_>,
        programs: &[Program<'_>],
        _: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        let (bolt, mut linked) = (Bolt::find()?.map_err(Missing::into_error)?, effect.clone());
        let (objects, flags) = Bolt::link_additions(c_compiler(build.project)?, build.store)?;
        linked.edit_each(programs, |edit| {
            edit.with_symbols = true;
            edit.first.extend(objects.clone());
            edit.flags.extend(flags.clone());
        });
        let given = build.bundle.and_then(Bundle::bolt);
        let profiles = given.map_or_else(|| train(&bolt, build, programs, &linked.edits), Ok)?;
        for program in programs {
            let (profile, output) = (profiles.join(profile_name(build, program)), &program.link.output);
            if let Some(mut edit) = linked.edits.remove(output).filter(|_| profile.exists()) {
                edit.reorder =
                    Some(Reorder { bolt: bolt.clone(), profile, least: build.recipe.gate.min_applied.0 });
                effect.edits.insert(output.clone(), edit);
                effect.bolt = Some(profiles.clone());
            }
        }
        let nothing = || failed!("training left no counts for BOLT, which writes them only in a normal exit");
        effect.bolt.as_ref().map(drop).ok_or_else(nothing)
    }
}

/// Two programs may share a file name.
fn profile_name(build: &FinalBuild<'_>, program: &Program<'_>) -> String {
    let (name, all) = (files::name_of(&program.path), &build.built.variant.programs);
    let earlier = all[..program.index].iter().filter(|other| other.ends_with(&name)).count();
    format!("{name}{}.fdata", "'".repeat(earlier))
}

/// The folder of the profiles of `programs`, as `edits` link them.
fn train(bolt: &Bolt, build: &FinalBuild<'_>, programs: &[Program<'_>], edits: &Edits) -> Result<PathBuf> {
    let training: Vec<_> = build.training.iter().map(|own| (&own.key, own.spec.weight)).collect();
    let key = Key::new("BOLT's profiles").with(&build.built.key()).with(edits).with(bolt).with(&training);
    let step = build.store.step("train for BOLT", key, |folder, log| {
        let scratch = build.store.scratch("bolt")?;
        let counts = |index: usize| scratch.join(index.to_string());
        let instrument = |index: usize, file: &Path| {
            if programs.iter().any(|program| program.index == index) {
                files::create_folder(&counts(index))?;
                files::rename(file, &scratch.join("original"))?;
                bolt.instrument(&scratch.join("original"), file, &counts(index).join("counts"), log)?;
            }
            Ok(())
        };
        let variant =
            build.built.relinked("BOLT-instrumented", edits, (build.project, build.folder), instrument)?;
        let folders: Vec<_> = programs.iter().map(|program| counts(program.index)).collect();
        let parts = run(build, &variant.map_err(|shortfall| failed!("{shortfall}"))?, &folders)?;
        for (program, parts) in programs.iter().zip(parts) {
            bolt::merge(&parts, &folder.join("bolt").join(profile_name(build, program)))?;
        }
        files::remove(&scratch)
    })?;
    Ok(step.folder.join("bolt"))
}

/// For each of the `folders` that a program writes to, each workload's counts and weight.
fn run(build: &FinalBuild<'_>, variant: &Variant, folders: &[PathBuf]) -> Result<Vec<Vec<(Edges, f64)>>> {
    // `build.finish` may have run the programs.
    folders.iter().try_for_each(|folder| files::empty_folder(folder))?;
    let mut parts: Vec<_> = folders.iter().map(|_| Vec::new()).collect();
    for workload in build.training {
        let stride = workload.cases.len().div_ceil(MOST_RUNS);
        let conditions = Conditions { is_instrumented: true, ..Conditions::default() };
        workload.for_each_case(|index| match index % stride {
            0 => workload.run(index, variant, build.store, conditions)?.expected().map(drop),
            _ => Ok(()),
        })?;
        for (folder, parts) in folders.iter().zip(&mut parts) {
            let mut edges = Edges::default();
            files::list(folder)?.iter().try_for_each(|file| edges.absorb(file))?;
            parts.push((edges, workload.spec.weight));
        }
    }
    Ok(parts)
}
