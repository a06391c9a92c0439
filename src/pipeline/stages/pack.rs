//! Where `instrument` and `optimize` leave a run, and pack what it has made.

use super::archives::{INSTRUMENTED, Instrumented, NOTES, OPTIMIZED, Optimized, Packed, PackedOutcome};
use crate::error::{Error, Result, usage};
use crate::pipeline::basis::Basis;
use crate::pipeline::outcome::Outcome;
use crate::pipeline::subject::Subject;
use crate::pipeline::trained::Trained;
use crate::pipeline::workspace::Workspace;
use crate::pipeline::{bundling, publish};
use crate::profile::bundle;
use crate::record::Record;
use crate::store::{checked_archive, files};
use crate::toolchain::Phase;

/// Fails if this recipe's run cannot be stopped after the `instrumented` build, or else after the optimized one.
pub fn check(workspace: &Workspace, instrumented: bool) -> Result<()> {
    let recipe = &workspace.recipe;
    if instrumented && recipe.optimize.context_sensitive {
        return Err(usage!("`optimize.context-sensitive` trains twice, so it needs `pgoforge run`"));
    }
    if let Some(tests) = recipe.train.iter().find(|spec| instrumented && spec.is_cargo_test()) {
        return Err(tests
            .origin
            .at("run")
            .error("tests are built where they run, so they need `pgoforge run`"));
    }
    workspace.check_out_folder(&[if instrumented { INSTRUMENTED } else { OPTIMIZED }.into()])
}

pub fn pack_instrumented(
    workspace: &Workspace,
    subject: &Subject<'_>,
    basis: &Basis<'_>,
    record: &mut Record,
) -> Result<()> {
    let built = basis.build("instrumented", Phase::Instrument, record)?;
    let variants = [basis.generic.clone(), built.variant.clone()];
    let manifest = Instrumented {
        made: bundling::manifest(subject, &basis.toolchain, &built.variant.programs),
        variants: Packed::all(&variants, basis.recipe),
        profiler: basis.toolchain.profiler.clone(),
        place: built.place(),
        runner: basis.builder.project().runner.clone(),
    };
    workspace.publish_archive(INSTRUMENTED, record, |file| {
        checked_archive::write(&manifest, file, basis.store, |folder| {
            Packed::fill(&manifest.variants, &variants, folder)?;
            built.notes().iter().try_for_each(|notes| files::copy_tree(notes, &folder.join(NOTES)))
        })
    })
}

/// The benchmark has no compiler, so the `fallback` is made now in case it is wanted.
pub fn pack_optimized(
    workspace: &Workspace,
    basis: &Basis<'_>,
    outcome: Outcome,
    fallback: impl FnOnce(&mut Record) -> Result<Option<Outcome>>,
    record: &mut Record,
) -> Result<()> {
    let mut second = record.clone();
    let fallback = match fallback(&mut second) {
        // The result itself may never need it.
        Err(Error::Gate(_) | Error::Failed(_)) => None,
        made => made?.map(|outcome| (outcome, second)),
    };
    let (mut outcomes, mut packed) = (Vec::new(), Vec::new());
    for (outcome, mut record) in [(outcome, record.clone())].into_iter().chain(fallback) {
        publish::note_flags(&workspace.settings.flags, record.published.get_or_insert_default())?;
        packed.push(PackedOutcome {
            record: record.masked(),
            variants: Packed::all(&outcome.variants, basis.recipe),
        });
        outcomes.push(outcome);
    }
    let (trained, runner) = (Trained::on(&basis.workloads.train), basis.builder.project().runner.clone());
    let manifest = Optimized { outcomes: packed, trained, runner };
    record.published = None;
    workspace.publish_archive(OPTIMIZED, record, |file| {
        checked_archive::write(&manifest, file, basis.store, |all| {
            for (number, (outcome, packed)) in outcomes.iter().zip(&manifest.outcomes).enumerate() {
                let folder = all.join(number.to_string());
                Packed::fill(&packed.variants, &outcome.variants, &folder)?;
                for (name, notice) in &outcome.notices {
                    files::copy(notice, &folder.join(publish::LICENCES).join(name))?;
                }
                files::copy(&outcome.bundle, &folder.join(bundle::FILE_NAME))?;
            }
            Ok(())
        })
    })
}
