//! The checks that a variant must pass to be published.

use std::path::{Path, PathBuf};

use super::Forge;
use crate::builder::{Links, Variant};
use crate::error::{Error, Result, survivable};
use crate::process::Cmd;
use crate::recipe::{Gates, Optimize};
use crate::record::{Comparison, Gate, Record};
use crate::report::{bytes, percent};
use crate::store::{Digest, Key, Step, files};
use crate::toolchain::elf::{Binary, version_text};
use crate::workload::{Checked, Workload, for_each_workload};

pub const SLOWDOWN: &str = "slowdown";

/// Records `gates`, and ends the command if one failed.
pub fn pass_all(record: &mut Record, gates: impl IntoIterator<Item = Gate>) -> Result<()> {
    record.gates.extend(gates);
    if record.passed() { Ok(()) } else { Err(Error::Gate(Box::new(record.clone()))) }
}

pub fn pass(record: &mut Record, gate: Gate) -> Result<()> {
    pass_all(record, [gate])
}

/// Everything but speed.
pub fn behaviour(forge: &Forge<'_>, links: &Links<'_>, variant: &Variant, record: &mut Record) -> Result<()> {
    let (recipe, store) = (forge.session.recipe(), forge.session.store());
    let faults = weakenings(&forge.generic, variant, &recipe.optimize);
    pass(
        record,
        Gate::new(
            "hardening",
            &faults,
            "as hardened as the generic build, with no new shared library and no newer libc",
        ),
    )?;
    if forge.generic.paths().iter().any(|program| Binary::read(program).is_none()) {
        record.notes.push(
            "The generic program is a script, so hardening and libraries could not be compared with it."
                .into(),
        );
    }
    pass_all(record, size(&recipe.gate, forge.generic.size()?, variant.size()?))?;

    let workloads = forge.workloads.all();
    let checks = check(forge, "check the outputs", &workloads, variant)?;
    outputs(&workloads, &checks.iter().map(|step| step.facts.clone()).collect::<Vec<_>>(), record)?;
    if let Some(stage) = checks.iter().map(|step| step.folder.join("stage")).find(|stage| stage.exists()) {
        let gate = bootstrap(forge, variant, &stage, &checks)?;
        pass(record, gate)?;
    }
    if let Some(command) = &recipe.gate.test {
        let key = Key::new("suite")
            .with(command)
            .with(&variant.digest)
            .with(links.built.key())
            .with(&forge.session.snapshot.digest);
        let suite = store.step("run the project's tests", key, |_, log| {
            if !command.is_cargo_test() {
                return forge.session.site().run_suite(
                    command,
                    (&*forge.session.builder, &recipe.build),
                    links,
                    variant,
                    log,
                );
            }
            let tests = forge.session.builder.harnesses(command, &forge.session.site())?;
            tests.iter().try_for_each(|test| test.command(variant)?.logged(log))
        });
        pass(record, Gate::new("tests", survivable(suite)?.err().as_slice(), format!("`{command}` passes")))?;
    }
    Ok(())
}

fn check(
    forge: &Forge<'_>,
    stage: &str,
    workloads: &[&Workload],
    variant: &Variant,
) -> Result<Vec<Step<Checked>>> {
    let store = forge.session.store();
    let variant = variant.renamed("optimized");
    store.events.stage(stage, || {
        for_each_workload(workloads, |workload| workload.check(&variant, &forge.generic, store))
    })
}

pub fn outputs(workloads: &[&Workload], checks: &[Checked], record: &mut Record) -> Result<()> {
    const REMEDY: &str = "Give it `ignore` patterns, a `check-command`, or `check = \"status\"`.";
    let unsteady = workloads.iter().zip(checks).filter(|(_, checked)| !checked.unsteady.is_empty()).map(
        |(workload, checked)| {
            let parts: Vec<_> = checked.unsteady.iter().take(4).map(String::as_str).collect();
            format!(
                "In workload `{}` the generic build differs from itself, so {} was not compared. {REMEDY}",
                workload.name(),
                parts.join(" and ")
            )
        },
    );
    let unsteady: Vec<_> = unsteady.collect();
    let mut faults: Vec<_> = checks.iter().filter_map(|checked| checked.fault.clone()).collect();
    let compared = checks.iter().filter(|checked| checked.compared).count();
    if compared == 0 {
        faults.push("no output could be checked".into());
        faults.extend(unsteady);
    } else {
        record.notes.extend(unsteady);
    }
    pass(
        record,
        Gate::new(
            "output",
            &faults,
            format!("equal to the generic build's in {compared} of {} workloads", checks.len()),
        ),
    )
}

/// The second stage already equals the generic build's. Here it takes the program's place, and must work.
fn bootstrap(
    forge: &Forge<'_>,
    variant: &Variant,
    stage: &Path,
    checks: &[Step<Checked>],
) -> Result<Gate> {
    let store = forge.session.store();
    let step = store.quiet_step(
        Key::new("second stage").with(&variant.digest).with(&Digest::of_file(stage)?),
        |folder| {
            files::copy_tree(&variant.tree, &folder.join("tree"))?;
            files::copy(stage, &files::real_path(&folder.join("tree").join(&variant.programs[0]))?)
        },
    )?;
    let second = Variant { tree: step.folder.join("tree"), digest: step.key, ..variant.clone() };
    let all = forge.workloads.all();
    let others: Vec<_> =
        all.iter().copied().filter(|workload| workload.spec.self_compile.is_none()).collect();
    let workloads = if others.is_empty() { all } else { others };
    let faults = check(forge, "check the second-stage compiler", &workloads, &second)?
        .into_iter()
        .filter_map(|step| step.facts.fault);
    let mut faults: Vec<_> =
        faults.map(|fault| format!("the second-stage compiler does not work: {fault}")).collect();
    if checks.iter().any(|step| step.facts.unsteady.iter().any(|part| part.contains("second-stage"))) {
        faults.push("the generic compiler builds a different second stage each time, so there is nothing to compare with".into());
    }
    Ok(Gate::new(
        "bootstrap",
        &faults,
        "it builds the same second stage as the generic build does, and that stage works",
    ))
}

/// The ways in which `variant` is less hardened or less portable than `generic`, unasked.
pub fn weakenings(generic: &Variant, variant: &Variant, asked: &Optimize) -> Vec<String> {
    let mut faults = Vec::new();
    // What the generic programs need, all in their tree may.
    let programs: Vec<_> = generic.paths().iter().filter_map(|program| Binary::read(program)).collect();
    let is_needed = |library: &String| programs.iter().any(|program| program.needed.contains(library));
    let oldest_glibc = programs.iter().filter_map(|program| program.glibc.clone()).max();
    let others = files::walk(&variant.tree)
        .unwrap_or_default()
        .into_iter()
        .filter(|file| !variant.programs.contains(file));
    let others = others.map(|file| (generic.tree.join(&file), variant.tree.join(file)));
    for (theirs, ours) in generic.paths().into_iter().zip(variant.paths()).chain(others) {
        let theirs = &theirs;
        let (Some(old), Some(new)) = (Binary::read(theirs), Binary::read(&ours)) else { continue };
        // A library that is now linked in asked for its own libc before, too.
        let linked_in = old.needed.difference(&new.needed).filter_map(|library| loaded(theirs, library));
        let linked_in = linked_in.filter_map(|library| Binary::read(&library)?.glibc).max();
        let added: Vec<_> = new
            .needed
            .difference(&old.needed)
            .filter(|library| !library.starts_with("ld-") && !is_needed(library) && loaded(theirs, library).is_none())
            .cloned()
            .collect();
        let glibc = version_text(new.glibc.as_deref().unwrap_or_default());
        let losses = [
            (old.pie && !new.pie && asked.pie, "is not position-independent".into()),
            (new.relro < old.relro, "has less RELRO".into()),
            (new.executable_stack && !old.executable_stack, "has an executable stack".into()),
            (old.stack_protector && !new.stack_protector && !new.is_static, "has no stack protector".into()),
            (!added.is_empty(), format!("needs {}", added.join(" and "))),
            (
                new.glibc > old.glibc.max(oldest_glibc.clone()).max(linked_in) && !asked.packed_relocations,
                format!("needs glibc {glibc}"),
            ),
        ];
        let found = losses.into_iter().filter(|(is_lost, _)| *is_lost);
        faults.extend(found.map(|(_, loss): (_, String)| {
            format!("{} {loss}, unlike the generic build", files::name_of(&ours))
        }));
    }
    faults
}

/// The file that `program` loads as `library`, itself or through another library.
fn loaded(program: &Path, library: &str) -> Option<PathBuf> {
    let listing = Cmd::new("ldd").arg(program).read().ok()?;
    let (_, found) =
        listing.lines().filter_map(|line| line.trim().split_once(" => ")).find(|(name, _)| *name == library)?;
    Some(found.rsplit_once(" (")?.0.into())
}

pub fn size(limits: &Gates, generic: u64, size: u64) -> Option<Gate> {
    let limit = limits
        .max_size
        .map(|size| size.0)
        .into_iter()
        .chain(limits.max_size_growth.map(|growth| growth.limit(generic)))
        .min()?;
    let fault = (size > limit)
        .then(|| format!("the programs take {}, past the limit of {}", bytes(size), bytes(limit)));
    Some(Gate::new("size", fault.as_slice(), format!("{}, within {}", bytes(size), bytes(limit))))
}

/// The gates that a benchmark answers.
pub fn speed(limits: &Gates, comparison: &Comparison) -> Vec<Gate> {
    let (name, most) = (&comparison.candidate, percent(limits.max_slowdown.0));
    let slow =
        comparison.workloads.iter().filter(|workload| workload.speedup.slower_than(limits.max_slowdown.0));
    let faults = slow.map(|workload| {
        format!("{name} runs workload `{}` at {}, more than {most} slower", workload.name, workload.speedup)
    });
    let mut gates = vec![Gate::new(
        SLOWDOWN,
        &faults.collect::<Vec<_>>(),
        format!("no workload is shown to be more than {most} slower with {name}"),
    )];
    if let Some(least) = limits.min_speedup {
        let fault = (comparison.speedup.low < least.0).then(|| {
            format!("{name} runs at {}, and is not shown to reach {}x", comparison.speedup, least.0)
        });
        gates.push(Gate::new("speedup", fault.as_slice(), format!("at least {}x", least.0)));
    }
    if let Some(growth) = limits.max_memory_growth {
        let large = comparison
            .workloads
            .iter()
            .filter(|workload| workload.candidate.memory > growth.limit(workload.baseline.memory));
        let faults = large.map(|workload| {
            let (used, limit) =
                (bytes(workload.candidate.memory), bytes(growth.limit(workload.baseline.memory)));
            format!("{name} takes {used} in workload `{}`, past the limit of {limit}", workload.name)
        });
        gates.push(Gate::new(
            "memory",
            &faults.collect::<Vec<_>>(),
            "every workload's peak memory is within its limit",
        ));
    }
    gates
}
