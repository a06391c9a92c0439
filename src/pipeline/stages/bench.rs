//! `pgoforge bench`: the held-out work, which needs no compiler, and then publishing.

use std::path::Path;

use super::archives::{self, OPTIMIZED, Optimized, Packed};
use crate::error::{Result, usage};
use crate::gate;
use crate::measure::Budget;
use crate::pipeline::outcome::{self, Outcome};
use crate::pipeline::publish;
use crate::pipeline::workspace::{Workspace, require_timed};
use crate::profile::bundle;
use crate::record::Record;
use crate::store::{checked_archive, files};

pub fn bench(workspace: &Workspace, from: &Path, record: &mut Record) -> Result<()> {
    let (recipe, store) = (&workspace.recipe, &workspace.store);
    let archive = checked_archive::read::<Optimized>(&archives::within(from, OPTIMIZED), store)?;
    let (manifest, Record { command, started, machine, pgoforge, .. }) = (&archive.manifest, record.clone());
    let open = |number: usize, record: &mut Record| {
        let Some(packed) = manifest.outcomes.get(number) else { return Ok(None) };
        let (command, started, machine, pgoforge) =
            (command.clone(), started.clone(), machine.clone(), pgoforge.clone());
        *record = Record { command, started, machine, pgoforge, ..packed.record.clone() };
        let folder = archive.folder.join(number.to_string());
        let notices = files::list(&folder.join(publish::LICENCES))?
            .into_iter()
            .map(|file| (files::name_of(&file), file));
        let variants = Packed::open(&packed.variants, &folder, workspace)?;
        Ok(Some(Outcome { variants, notices: notices.collect(), bundle: folder.join(bundle::FILE_NAME) }))
    };
    let first = open(0, record)?.ok_or_else(|| usage!("the archive holds no build"))?;
    workspace.check_out_folder(&[&first.variants[1].programs[..], &[bundle::FILE_NAME.into()]].concat())?;
    workspace.check_publishing(&first.variants[1].programs)?;

    let target =
        manifest.outcomes[0].record.subject.as_ref().map(|subject| &*subject.target).unwrap_or_default();
    let runner = archives::runner(workspace, target, manifest.runner.as_deref())?;
    let is_held_out = !recipe.bench.is_empty();
    let all = workspace.ready(
        if is_held_out { &recipe.bench } else { &recipe.train },
        &first.variants[0],
        &runner,
    )?;
    let workloads: Vec<_> = all.iter().filter(|workload| workload.is_timed()).collect();
    require_timed(&workloads)?;
    let check = |outcome: Outcome, record: &mut Record| {
        if is_held_out {
            record.notes.extend(manifest.trained.flatters(&all));
            let outputs =
                gate::output::compare(&workloads, &outcome.variants[1], &outcome.variants[0], store, record)?;
            record.published.get_or_insert_default().outputs.extend(outputs);
        }
        Ok(outcome)
    };
    let fallback = |record: &mut Record| open(1, record)?.map(|outcome| check(outcome, record)).transpose();
    let budget = Budget::benchmark(&recipe.measure, None);
    outcome::conclude(workspace, (&workloads, budget), check(first, record)?, fallback, record)
}
