//! `pgoforge package`: a published variant as a release archive, checked after unpacking.

mod contents;
mod debug;

use std::path::Path;

use crate::builder::Variant;
use crate::error::{Result, survivable, usage};
use crate::gate;
use crate::pipeline::{Settings, Subject, Workspace};
use crate::profile::bundle;
use crate::record::{self, Flags, Gate, Published, Record};
use crate::store::{Digest, archive, checked_archive, files};
use crate::workload::for_each_workload;

/// The record in the out folder, and the settings with the flags of its run under their own.
pub fn of_run(settings: &Settings) -> Result<(Record, Settings)> {
    let (.., out) = settings.locate()?;
    let nothing = || usage!("{} holds no result to package; `pgoforge run` makes one", out.folder.display());
    let run =
        out.folder.join("report.json").exists().then(|| Record::read(&out.folder)).ok_or_else(nothing)??;
    let Published { flags, apart, .. } =
        run.published.clone().filter(|_| run.has_result()).ok_or_else(nothing)?;
    let set = [flags.set.clone(), settings.flags.set.clone()].concat();
    let flags = Flags { set, folder: flags.folder.clone().filter(|folder| folder.is_dir()), ..flags };
    Ok((run, Settings { flags, given: apart, ..settings.clone() }))
}

pub fn package(workspace: &Workspace, run: &Record, record: &mut Record) -> Result<()> {
    let (recipe, store) = (&workspace.recipe, &workspace.store);
    let (Some(subject), Some(published), Some(result)) = (&run.subject, &run.published, run.variants.get(1))
    else {
        return Err(usage!("the record in {} describes no result", workspace.out.folder.display()));
    };
    if published.is_redacted {
        return Err(usage!(
            "a command of the run held a password or a query, which no record keeps; put it in a recipe, and run again"
        ));
    }
    let opened = Subject::of(workspace, recipe.clone())?;
    check_source(&opened, subject, &workspace.out.folder)?;
    let (name, time) = (archive_name(subject, workspace), source_date()?);
    let names = [".tar.gz", "-debug.tar.gz"].map(|end| name.clone() + end);
    let sum_files = names.clone().map(|name| name + ".sha256");
    workspace.out.check_free(names.iter().chain(&sum_files).map(Path::new))?;
    (record.subject, record.tools) = (Some(subject.clone()), run.tools.clone());

    let [main, symbols] = [store.scratch("package")?, store.scratch("symbols")?];
    let root = main.join(&name);
    contents::tree(&workspace.out.folder, published, &result.digest, &root)?;
    if recipe.package.split_debug {
        debug::split(&root, &symbols.join(&name), store)?;
    }
    let paths = contents::own_paths(&root, &store.path(""))?;
    gate::pass(
        record,
        gate::judge("paths", paths, &recipe.gate, "no file holds the path of the work folder"),
    )?;
    let extras = contents::add_extras(&opened, &root)?;
    files::write(&root.join("provenance.json"), contents::provenance(run, subject, published))?;
    files::write(&root.join(checked_archive::SUMS), checked_archive::sums(&root)?)?;
    contents::settle_modes(&root, published, &extras)?;

    workspace.publish_with(record, |staging, record| {
        let file = staging.join(&names[0]);
        store.events.stage("pack", || archive::pack(&main, &file, time))?;
        let elsewhere = store.scratch("elsewhere")?;
        archive::unpack(&file, &elsewhere, archive::SOURCE_LIMIT)?;
        let (tree, programs) = (elsewhere.join(&name), result.programs.clone());
        let copy = Variant { name: "packaged".into(), digest: Digest::of_file(&file)?, tree, programs };
        record.variants = vec![copy.facts()?];
        gate::pass_all(record, gate::portability(&recipe.gate, &copy)?)?;
        let checked = store.events.stage("check the unpacked copy", || check(&opened, published, &copy))?;
        gate::pass(record, checked)?;

        let mut archives = vec![file];
        if symbols.join(&name).exists() {
            archives.push(staging.join(&names[1]));
            contents::settle_modes(&symbols.join(&name), &Published::default(), &[])?;
            archive::pack(&symbols, &archives[1], time)?;
        } else if recipe.package.split_debug {
            record.notes.push("The programs have no symbols to split off.".into());
        }
        archives.iter().try_for_each(|file| workspace.enter_archive(file, record))?;
        for (archive, (name, file)) in record.archives.iter().zip(names.iter().zip(&sum_files)) {
            files::write(&staging.join(file), format!("{}  {name}\n", archive.sha256))?;
        }
        Ok(())
    })
}

/// Fails if the source is not the one that `subject` was built from, apart from what workloads write there.
fn check_source(opened: &Subject<'_>, subject: &record::Subject, out: &Path) -> Result<()> {
    let now = &opened.snapshot;
    if now.digest.to_string() == subject.source_digest {
        return Ok(());
    }
    let refuse = |which: &str| {
        usage!("the source has changed since the result was built{which}; run `pgoforge run` again")
    };
    // Its bundle lists the source's files, unless that was made from an earlier source.
    let bundle = bundle::read(out, opened.store).ok();
    let made = bundle.map(|bundle| bundle.manifest);
    let made =
        made.filter(|made| made.subject.source_digest == subject.source_digest && !made.sources.is_empty());
    let then = made.ok_or_else(|| refuse(""))?.sources;
    let roots = &opened.builder.project().roots;
    let is_byproduct = |name: &&String| roots.iter().any(|root| opened.byproducts.has(&root.join(name)));
    let changed = then.keys().chain(now.files.keys()).filter(|name| then.get(*name) != now.files.get(*name));
    let (written, others): (Vec<_>, Vec<_>) = changed.partition(is_byproduct);
    match others.first() {
        Some(name) => Err(refuse(&format!(", in {name}"))),
        None if written.is_empty() => Err(refuse("")),
        None => Ok(()),
    }
}

fn archive_name(subject: &record::Subject, workspace: &Workspace) -> String {
    let asked = &workspace.recipe.package;
    let revision = subject.revision.as_ref().unwrap_or(&subject.source_digest).chars().take(12).collect();
    let version = asked.version.clone().or(subject.version.clone()).unwrap_or(revision);
    let name = format!(
        "{}-{}-{}",
        asked.name.as_ref().unwrap_or(&subject.name).trim(),
        version.trim(),
        subject.target
    );
    name.trim_start_matches(['.', '-']).replace(|c: char| !c.is_alphanumeric() && !"._+~-".contains(c), "_")
}

fn source_date() -> Result<u64> {
    let text = std::env::var("SOURCE_DATE_EPOCH").unwrap_or_default();
    let read = if text.trim().is_empty() { Ok(0) } else { text.trim().parse() };
    read.map_err(|_| usage!("SOURCE_DATE_EPOCH is `{text}`, and must be a whole number of seconds"))
}

/// Runs each workload of the run with `copy`, which also stands in for the generic build in their set-up.
fn check(opened: &Subject<'_>, published: &Published, copy: &Variant) -> Result<Gate> {
    let workloads = opened.set_up(copy)?;
    let mut wanted = Vec::new();
    for recorded in &published.outputs {
        let among = if recorded.held_out { &workloads.held_out } else { &workloads.train };
        let workload = among.iter().find(|workload| workload.name() == recorded.workload);
        let workload = workload.ok_or_else(|| {
            usage!("the recipe no longer has workload `{}`; run `pgoforge run` again", recorded.workload)
        })?;
        wanted.push((workload, recorded));
    }
    // A test of Cargo's would have to be built.
    wanted.retain(|(workload, _)| workload.is_timed());
    let repeat = |workload: &crate::workload::Workload| {
        let (_, recorded) =
            wanted.iter().find(|(other, _)| std::ptr::eq(*other, workload)).expect("one of these");
        Ok(survivable(workload.repeat(recorded, copy, opened.store))?.err())
    };
    let faults =
        for_each_workload(&wanted.iter().map(|(workload, _)| *workload).collect::<Vec<_>>(), repeat)?;
    let mut faults: Vec<_> = faults.into_iter().flatten().collect();
    faults.extend(
        wanted
            .is_empty()
            .then(|| "the run had no workload that can be repeated without building; add a --bench".into()),
    );
    Ok(Gate::new(
        "output",
        &faults,
        "Have the program find its files from where it lies, and not from where it was built or published.",
        format!("the unpacked copy gives the run's output in all {} workloads", wanted.len()),
    ))
}
