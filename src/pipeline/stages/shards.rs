//! Training in shards, and merging those.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::archives::{self, Counted, INSTRUMENTED, Instrumented, NOTES, Packed};
use crate::error::{Result, usage};
use crate::gate;
use crate::pipeline::preflight;
use crate::pipeline::publish::is_shard;
use crate::pipeline::subject::Subject;
use crate::pipeline::workspace::Workspace;
use crate::profile::bundle::{self, Contents, Manifest};
use crate::profile::{self, Counts, Part};
use crate::record::{ProfileFacts, Record};
use crate::store::checked_archive::{self, CheckedArchive};
use crate::store::{Key, files};
use crate::workload::for_each_workload;

const MOST_SHARDS: usize = 10_000;

/// One of several equal shares of the training runs, written `2/4`.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    number: usize,
    of: usize,
}

/// All of the runs.
impl Default for Shard {
    fn default() -> Self {
        Self { number: 1, of: 1 }
    }
}

impl FromStr for Shard {
    type Err = crate::error::Error;
    fn from_str(text: &str) -> Result<Self> {
        let read = |(number, of): (&str, &str)| {
            Some(Self { number: number.trim().parse().ok()?, of: of.trim().parse().ok()? })
        };
        let shard = text.split_once('/').and_then(read);
        shard.filter(|shard| (1..=shard.of).contains(&shard.number) && shard.of <= MOST_SHARDS).ok_or_else(
            || usage!("`{text}` is not a shard; write I/N, with I from 1 to N and N at most {MOST_SHARDS}"),
        )
    }
}

/// `pgoforge train`. It needs no compiler, and no profile tools.
pub fn train(workspace: &Workspace, from: &Path, shard: Shard, record: &mut Record) -> Result<()> {
    let (store, name) = (&workspace.store, format!("shard-{}-of-{}.tar.gz", shard.number, shard.of));
    workspace.require_training()?;
    workspace.check_out_folder(&[name.clone().into()])?;
    let CheckedArchive { manifest: built, folder, .. } =
        checked_archive::read::<Instrumented>(&archives::within(from, INSTRUMENTED), store)?;
    let variants = Packed::open(&built.variants, &folder, workspace)?;
    let runner = archives::runner(workspace, &built.made.subject.target, built.runner.as_deref())?;
    let workloads = workspace.ready(&workspace.recipe.train, &variants[0], &runner)?;
    let raw = store.scratch("shard")?;
    store.events.stage("train", || {
        for_each_workload(&workloads.iter().collect::<Vec<_>>(), |workload| {
            let index =
                workloads.iter().position(|other| other.name() == workload.name()).unwrap_or_default();
            // Runs are dealt round the shards, carrying on from one workload to the next.
            let before: usize = workloads[..index].iter().map(|other| other.cases.len()).sum();
            let is_ours = |case: usize| (before + case) % shard.of == shard.number - 1;
            let to = (&built.profiler, &*raw.join(index.to_string()), &*built.place);
            profile::collect(workload, &variants[1], to, is_ours, store)
        })
    })?;
    record.subject = Some(built.made.subject.clone());
    let manifest = Counted {
        made: built.made,
        build: variants[1].digest.clone(),
        workloads: workloads
            .iter()
            .map(|own| (own.name().into(), own.spec.weight, own.identity.clone()))
            .collect(),
        number: shard.number,
        of: shard.of,
    };
    workspace.publish_archive(&name, record, |file| {
        checked_archive::write(&manifest, file, store, |packed| {
            let notes = Some(folder.join(NOTES)).filter(|notes| shard.number == 1 && notes.exists());
            notes.iter().try_for_each(|notes| files::copy_tree(notes, &packed.join(NOTES)))?;
            files::copy_tree(&raw, packed)
        })
    })
}

/// `pgoforge merge`. A folder stands for the shards anywhere under it.
pub fn merge(workspace: &Workspace, paths: &[PathBuf], record: &mut Record) -> Result<()> {
    let store = &workspace.store;
    workspace.check_out_folder(&[bundle::MERGED.into()])?;
    let shards = whole_set(paths, workspace)?;
    let first = &shards[0].manifest;
    let subject = Subject::of(workspace, workspace.recipe.without_workloads())?;
    let toolchain = preflight::toolchain(&subject, Some(&first.made), None)?;
    (record.subject, record.tools) = (Some(first.made.subject.clone()), first.made.tools.clone());

    let mut parts = Vec::new();
    for (index, (name, weight, _)) in first.workloads.iter().enumerate() {
        let raw: Vec<_> = shards.iter().map(|shard| shard.folder.join(index.to_string())).collect();
        let key = Key::new("gather").with(&raw).with(&toolchain.profiler);
        let step = store.quiet_step(key, |folder| profile::gather(&toolchain.profiler, &raw, folder))?;
        parts.push(Part::new(name, *weight, &step));
    }
    gate::profile::training(&parts, &workspace.recipe.gate, record)?;
    let profile = profile::merge(&parts, None, &toolchain.profiler, store)?;
    let notes = Some(shards[0].folder.join(NOTES)).filter(|notes| notes.exists());
    let functions = Counts::read(&toolchain.profiler, &profile.data, notes.as_deref())?.by_name();
    let manifest = Manifest { workloads: profile.workloads.clone(), ..first.made.clone() };
    record.profile = Some(ProfileFacts { workloads: profile.workloads.clone(), ..ProfileFacts::default() });
    workspace.publish_archive(bundle::MERGED, record, |file| {
        bundle::write(
            &manifest,
            &Contents { profile: &profile, functions, bolt: None, carried: Vec::new() },
            file,
            store,
        )
    })
}

/// The shards in order, if they are each of one training once.
fn whole_set(paths: &[PathBuf], workspace: &Workspace) -> Result<Vec<CheckedArchive<Counted>>> {
    let mut shards = Vec::new();
    for path in paths {
        let found = if path.is_dir() {
            let under = files::walk_where(path, |folder| !folder.join(crate::store::MARKER).exists())?;
            under.into_iter().filter(|file| is_shard(file)).map(|file| path.join(file)).collect()
        } else {
            vec![path.clone()]
        };
        for file in found {
            shards.push((checked_archive::read::<Counted>(&file, &workspace.store)?, file));
        }
    }
    shards.sort_by_key(|(shard, _)| shard.manifest.number);
    let (CheckedArchive { manifest: first, .. }, first_file) =
        shards.first().ok_or_else(|| usage!("there are no shards to merge"))?;
    for pair in shards.windows(2) {
        let [(earlier, earlier_file), (CheckedArchive { manifest: shard, .. }, file)] = pair else {
            continue;
        };
        let (fault, other) = match shard {
            _ if shard.build != first.build => ("is from another instrumented build than".into(), first_file),
            _ if shard.workloads != first.workloads => {
                ("was trained on other workloads or inputs than".into(), first_file)
            }
            _ if shard.of != first.of => (format!("is one of {} shards, unlike", shard.of), first_file),
            _ if shard.number == earlier.manifest.number => {
                (format!("repeats shard {}/{}, which is", shard.number, shard.of), earlier_file)
            }
            _ => continue,
        };
        return Err(usage!("{} {fault} {}", file.display(), other.display()));
    }
    let is_there = |number: &usize| shards.iter().any(|(shard, _)| shard.manifest.number == *number);
    let missing: Vec<_> = (1..=first.of.min(MOST_SHARDS))
        .filter(|number| !is_there(number))
        .map(|number| format!("{number}/{}", first.of))
        .collect();
    if !missing.is_empty() {
        return Err(usage!("these shards are missing: {}", missing.join(", ")));
    }
    Ok(shards.into_iter().map(|(shard, _)| shard).collect())
}
