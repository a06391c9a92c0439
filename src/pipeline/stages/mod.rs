//! A run's stages as commands of their own. Each leaves one archive, from which the next can go on
//! in another folder or on another machine.

mod parcels;
mod shards;

use std::path::Path;

pub use shards::{Shard, merge, train};

use super::trained::Trained;
use super::{Forge, Session, Workspace, benchmark, bundling, gates, publish, round};
use crate::builder::Runner;
use crate::error::{Result, usage};
use crate::profile::bundle;
use crate::record::Record;
use crate::store::{checked_archive, files};
use parcels::{INSTRUMENTED, Instrumented, NOTES, OPTIMIZED, Optimized, Packed};

/// `pgoforge instrument`.
pub fn instrument(workspace: &Workspace, record: &mut Record) -> Result<()> {
    let (recipe, store) = (&workspace.recipe, &workspace.store);
    if recipe.optimize.context_sensitive {
        return Err(usage!("`optimize.context-sensitive` trains twice, so it needs `pgoforge run`"));
    }
    if let Some(tests) = recipe.train.iter().find(|spec| spec.is_cargo_test()) {
        return Err(tests
            .origin
            .at("run")
            .error("tests are built where they run, so they need `pgoforge run`"));
    }
    workspace.check_out_folder(&[INSTRUMENTED.into()])?;
    let session = Session::open(workspace)?.without_factors();
    Forge::work(&session, record, |forge, toolchain, record| {
        let built = round::instrument(forge, toolchain, record)?;
        let variants = [forge.generic.clone(), built.variant.clone()];
        let manifest = Instrumented {
            made: bundling::manifest(&session, toolchain, record),
            variants: Packed::all(&variants, recipe),
            profiler: toolchain.profiler.clone(),
            site: session.site().root(),
            runner: session.builder.project().runner.clone(),
        };
        workspace.publish_archive(INSTRUMENTED, record, |file| {
            checked_archive::write(&manifest, file, store, |folder| {
                Packed::fill(&manifest.variants, &variants, folder)?;
                built.notes().iter().try_for_each(|notes| files::copy_tree(notes, &folder.join(NOTES)))
            })
        })
    })
}

/// `pgoforge optimize`: all that needs a compiler or training work.
pub fn optimize(workspace: &Workspace, record: &mut Record) -> Result<()> {
    workspace.check_out_folder(&[OPTIMIZED.into()])?;
    let session = Session::open(workspace)?;
    Forge::work(&session, record, |forge, toolchain, record| {
        forge.optimize(toolchain, record, |candidates, round, chosen, record| {
            gates::behaviour(forge, candidates.links, &chosen.variant, record)?;
            let packed = bundling::pack(&session, round, Some(&chosen), toolchain, record)?;
            let variants = forge.contenders(candidates, &chosen)?;
            session.describe(&chosen.variant, record);
            publish::note_flags(&workspace.settings.flags, record.published.get_or_insert_default())?;
            let manifest = Optimized {
                record: record.masked(),
                variants: Packed::all(&variants, &session.recipe),
                trained: Trained::on(&forge.workloads.train),
                runner: session.builder.project().runner.clone(),
            };
            record.published = None;
            workspace.publish_archive(OPTIMIZED, record, |file| {
                checked_archive::write(&manifest, file, session.store(), |folder| {
                    Packed::fill(&manifest.variants, &variants, folder)?;
                    let notices = folder.join(publish::LICENCES);
                    chosen
                        .licences()
                        .iter()
                        .try_for_each(|(name, notice)| files::copy(notice, &notices.join(name)))?;
                    files::copy(&packed, &folder.join(bundle::FILE_NAME))
                })
            })
        })
    })
}

/// `pgoforge bench`: the held-out work, which needs no compiler, and then publishing.
pub fn bench(workspace: &Workspace, from: &Path, record: &mut Record) -> Result<()> {
    let (recipe, store) = (&workspace.recipe, &workspace.store);
    let archive = checked_archive::read::<Optimized>(&within(from, OPTIMIZED), store)?;
    let variants = Packed::open(&archive.manifest.variants, &archive.folder, workspace)?;
    workspace.check_out_folder(&[&variants[1].programs[..], &[bundle::FILE_NAME.into()]].concat())?;
    workspace.check_publishing(&variants[1].programs)?;
    let Record { command, started, machine, pgoforge, .. } = record.clone();
    *record = Record { command, started, machine, pgoforge, ..archive.manifest.record };

    let target = record.subject.as_ref().map(|subject| subject.target.clone()).unwrap_or_default();
    let runner = runner(workspace, &target, archive.manifest.runner.as_deref())?;
    let specs = if recipe.bench.is_empty() { &recipe.train } else { &recipe.bench };
    let workloads = workspace.ready(specs, &variants[0], &runner)?;
    record.notes.extend(archive.manifest.trained.flatters(&workloads).filter(|_| !recipe.bench.is_empty()));
    let workloads: Vec<_> = workloads.iter().filter(|workload| workload.is_timed()).collect();
    super::require_timed(&workloads)?;
    if !recipe.bench.is_empty() {
        let outputs = gates::same_output(&workloads, &variants[1], &variants[0], store, record)?;
        record.published.get_or_insert_default().outputs.extend(gates::outputs_of(&workloads, &outputs));
    }
    let mut timed = Vec::new();
    let judged = benchmark::judge(workspace, &workloads, &variants, &mut timed, record);
    timed.iter().filter(|_| judged.is_err()).try_for_each(|step| step.forget())?;
    judged?;
    let notices = files::list(&archive.folder.join(publish::LICENCES))?;
    let licences: Vec<_> = notices.into_iter().map(|notice| (files::name_of(&notice), notice)).collect();
    publish::result(workspace, &variants[1], &licences, &archive.folder.join(bundle::FILE_NAME), record)
}

/// Whether this file of the out folder is one that a stage wrote for the next.
pub(super) fn is_archive(file: &Path) -> bool {
    [INSTRUMENTED, bundle::MERGED, OPTIMIZED].iter().any(|name| file == Path::new(name))
        || shards::is_shard(file)
}

/// `path`, or the file of this `name` in it.
fn within(path: &Path, name: &str) -> std::path::PathBuf {
    if path.is_dir() { path.join(name) } else { path.into() }
}

/// The build machine's runner is of no use on a machine of the target's own kind.
fn runner(workspace: &Workspace, target: &str, configured: Option<&[String]>) -> Result<Runner> {
    Runner::find(&workspace.recipe.build, target, configured.filter(|_| crate::toolchain::is_foreign(target)))
}
