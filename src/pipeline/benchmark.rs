//! The benchmark: at the end of a run, and on its own as `pgoforge compare`.

use std::path::PathBuf;

use super::candidate::{Candidate, Candidates};
use super::{Workspace, gates};
use crate::builder::Variant;
use crate::error::Result;
use crate::measure::{self, Samples};
use crate::process::machine;
use crate::recipe::{Lto, Role};
use crate::record::{Benchmark, Record};
use crate::store::{Key, Step, files};
use crate::workload::Workload;

/// Times the result against the generic build, and the final build too if factors were added to it.
/// Its steps are added to `timed`.
pub fn judge(
    candidates: &Candidates<'_>,
    chosen: &Candidate,
    timed: &mut Vec<Step<Samples>>,
    record: &mut Record,
) -> Result<()> {
    let (forge, toolchain, plain) = (candidates.forge, candidates.toolchain, &candidates.links.built.variant);
    let (recipe, store, all) = (forge.session.recipe(), forge.session.store(), &forge.workloads);

    let mut workloads: Vec<_> =
        if all.held_out.is_empty() { &all.train } else { &all.held_out }.iter().collect();
    if workloads.iter().any(|workload| workload.is_timed()) {
        workloads.retain(|workload| workload.is_timed());
    }
    let lto = if recipe.optimize.lto == Lto::Off { "" } else { " and LTO" };
    let compiler =
        toolchain.pin.as_ref().filter(|pin| *pin != "own").map(|_| format!(" by {}", toolchain.label));
    let plain = (!chosen.factors.is_empty())
        .then(|| plain.renamed(&format!("PGO{lto}{}", compiler.unwrap_or_default())));
    let variants: Vec<_> = [forge.generic.clone(), chosen.variant.renamed("optimized")]
        .into_iter()
        .chain(plain)
        .chain(forge.background.control()?)
        .collect();

    let digests: Vec<_> = variants.iter().map(|variant| &variant.digest).collect();
    let time = |workload: &&Workload| {
        let key =
            Key::new("benchmark").with(&workload.key).with(&digests).with(&recipe.measure).with(&machine());
        store.step(&format!("benchmark {}", workload.name()), key, |_, _| {
            measure::sample(workload, &variants.iter().collect::<Vec<_>>(), &recipe.measure, store)
        })
    };
    let steps = workloads.iter().map(time).collect::<Result<Vec<_>>>()?;
    let samples: Vec<_> =
        workloads.iter().zip(&steps).map(|(workload, step)| (workload.name(), &step.facts)).collect();
    let benchmark = enter(record, &variants, &samples, are_held_out(workloads.iter().copied()))?;
    timed.extend(steps);
    gates::pass_all(record, gates::speed(&recipe.gate, &benchmark.comparisons[0]))
}

/// `pgoforge compare`. The first binary is the baseline.
pub fn compare(workspace: &Workspace, binaries: &[PathBuf], record: &mut Record) -> Result<()> {
    let (recipe, store) = (&workspace.recipe, &workspace.store);
    let variants = workspace.existing(binaries)?;
    let workloads = workspace.held_out(&variants[0])?;
    let time = |workload: &Workload| {
        store.events.stage(&format!("benchmark {}", workload.name()), || {
            measure::sample(workload, &variants.iter().collect::<Vec<_>>(), &recipe.measure, store)
        })
    };
    let samples = workloads.iter().map(time).collect::<Result<Vec<_>>>()?;
    let samples: Vec<_> = workloads.iter().map(Workload::name).zip(&samples).collect();
    let benchmark = enter(record, &variants, &samples, are_held_out(&workloads))?;
    if variants.len() > 2 {
        (record.verdict, record.speedup) = (None, None);
    }
    let sizes: Vec<_> = record.variants.iter().map(|variant| variant.size).collect();
    let speed = benchmark.comparisons.iter().flat_map(|comparison| gates::speed(&recipe.gate, comparison));
    gates::pass_all(
        record,
        speed.chain(sizes[1..].iter().filter_map(|size| gates::size(&recipe.gate, sizes[0], *size))),
    )?;
    workspace.publish_reports(record)
}

impl Workspace {
    /// Binaries that someone else built, each with the recipe's further programs beside it.
    pub fn existing(&self, binaries: &[PathBuf]) -> Result<Vec<Variant>> {
        self.check_out_folder(&[])?;
        let further: Vec<_> = self.recipe.build.bin.iter().skip(1).map(PathBuf::from).collect();
        binaries
            .iter()
            .map(|path| Variant::existing(&files::text_of(path), path)?.with_siblings(&further))
            .collect()
    }
}

fn are_held_out<'a>(workloads: impl IntoIterator<Item = &'a Workload>) -> bool {
    workloads.into_iter().all(|workload| workload.spec.role == Role::Bench)
}

/// Puts each variant's comparison with the first in the record.
fn enter(
    record: &mut Record,
    variants: &[Variant],
    samples: &[(&str, &Samples)],
    held_out: bool,
) -> Result<Benchmark> {
    let comparisons: Vec<_> =
        (1..variants.len()).map(|index| measure::compare(samples, 0, index, &variants[index].name)).collect();
    record.variants = variants.iter().map(Variant::facts).collect::<Result<_>>()?;
    (record.verdict, record.speedup) = (Some(comparisons[0].verdict), Some(comparisons[0].speedup));
    Ok(record
        .benchmark
        .insert(Benchmark { held_out, baseline: variants[0].name.clone(), comparisons })
        .clone())
}
