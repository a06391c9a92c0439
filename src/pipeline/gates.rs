//! The checks that a variant must pass to be published.

use std::path::Path;

use super::Forge;
pub use super::hardening::{portability, weakenings};
use crate::builder::{Links, Variant};
use crate::error::{Error, Result, survivable};
use crate::recipe::Gates;
use crate::record::{Comparison, Gate, Outputs, Record};
use crate::report::{bytes, percent};
use crate::store::{Digest, Key, Step, Store, files};
use crate::toolchain::elf::Binary;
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
pub(super) fn behaviour(
    forge: &Forge<'_>,
    links: &Links<'_>,
    variant: &Variant,
    record: &mut Record,
) -> Result<()> {
    let (recipe, store) = (&forge.session.recipe, forge.session.store());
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

    pass_all(record, portability(&recipe.gate, variant)?)?;

    let workloads = forge.workloads.all();
    let checks = same_output(&workloads, &variant.renamed("optimized"), &forge.generic, store, record)?;
    record.published.get_or_insert_default().outputs = outputs_of(&workloads, &checks);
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

/// The output gate.
pub fn same_output(
    workloads: &[&Workload],
    variant: &Variant,
    generic: &Variant,
    store: &Store,
    record: &mut Record,
) -> Result<Vec<Step<Checked>>> {
    let checks = store.events.stage("check the outputs", || {
        for_each_workload(workloads, |workload| workload.check(variant, generic, store))
    })?;
    outputs(workloads, &checks.iter().map(|step| step.facts.clone()).collect::<Vec<_>>(), record)?;
    Ok(checks)
}

pub fn outputs_of(workloads: &[&Workload], checks: &[Step<Checked>]) -> Vec<Outputs> {
    workloads.iter().zip(checks).map(|(workload, step)| step.facts.outputs(workload)).collect()
}

pub fn outputs(workloads: &[&Workload], checks: &[Checked], record: &mut Record) -> Result<()> {
    let (gate, notes) = crate::workload::output_gate(workloads, checks);
    record.notes.extend(notes);
    pass(record, gate)
}

/// The second stage already equals the generic build's. Here it takes the program's place, and must work.
fn bootstrap(forge: &Forge<'_>, variant: &Variant, stage: &Path, checks: &[Step<Checked>]) -> Result<Gate> {
    let store = forge.session.store();
    let step = store.quiet_step(
        Key::new("second stage").with(&variant.digest).with(&Digest::of_file(stage)?),
        |folder| {
            files::copy_tree(&variant.tree, &folder.join("tree"))?;
            files::copy(stage, &files::real_path(&folder.join("tree").join(&variant.programs[0]))?)
        },
    )?;
    let second =
        Variant { tree: step.folder.join("tree"), digest: step.key, ..variant.renamed("second-stage") };
    let all = forge.workloads.all();
    let others: Vec<_> =
        all.iter().copied().filter(|workload| workload.spec.self_compile.is_none()).collect();
    let workloads = if others.is_empty() { all } else { others };
    let check = || for_each_workload(&workloads, |workload| workload.check(&second, &forge.generic, store));
    let faults = store
        .events
        .stage("check the second-stage compiler", check)?
        .into_iter()
        .filter_map(|step| step.facts.fault);
    let mut faults: Vec<_> =
        faults.map(|fault| format!("the second-stage compiler does not work: {fault}")).collect();
    if checks.iter().any(|step| step.facts.has_unsteady_stage()) {
        faults.push("the generic compiler builds a different second stage each time, so there is nothing to compare with".into());
    }
    Ok(Gate::new(
        "bootstrap",
        &faults,
        "it builds the same second stage as the generic build does, and that stage works",
    ))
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

/// Passes unless some workload or program is shown to be more than `most` slower than with `other`.
pub fn keeps_up(gate: &str, comparison: &Comparison, other: &str, most: f64) -> Gate {
    let (name, limit) = (&comparison.candidate, percent(most));
    let faults = comparison.results().filter(|result| result.speedup.slower_than(most)).map(|result| {
        format!(
            "{name} runs `{}` at {} the speed of {other}, more than {limit} slower",
            result.name, result.speedup
        )
    });
    Gate::new(
        gate,
        &faults.collect::<Vec<_>>(),
        format!("no workload is shown to be more than {limit} slower with {name} than with {other}"),
    )
}

/// The gates that a benchmark answers.
pub fn speed(limits: &Gates, comparison: &Comparison) -> Vec<Gate> {
    let name = &comparison.candidate;
    let mut gates = vec![keeps_up(SLOWDOWN, comparison, "the baseline", limits.max_slowdown.0)];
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
