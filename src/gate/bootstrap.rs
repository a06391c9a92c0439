//! The bootstrap gate. The output gate has shown that the second stage equals the generic build's. Here it
//! takes the program's place, and must work.

use super::evidence::Evidence;
use super::finding::pass;
use crate::builder::Variant;
use crate::error::Result;
use crate::record::{Gate, Record};
use crate::store::{Digest, Key, files};
use crate::workload::for_each_workload;

const REMEDY: &str = "Have the `self-compile` workload build the compiler as the project's own build does, and the \
    same way each time.";

pub(super) fn check(evidence: &Evidence<'_>, record: &mut Record) -> Result<()> {
    let Evidence { workloads, variant, generic, store, .. } = *evidence;
    let (own, others): (Vec<_>, Vec<_>) =
        workloads.iter().copied().partition(|own| own.spec.self_compile.is_some());
    let checks = for_each_workload(&own, |workload| workload.check(variant, generic, store))?;
    let Some(stage) = checks.iter().map(|step| step.folder.join("stage")).find(|stage| stage.exists()) else {
        return Ok(());
    };
    let key = Key::new("second stage").with(&variant.digest).with(&Digest::of_file(&stage)?);
    let step = store.quiet_step(key, |folder| {
        files::copy_tree(&variant.shipped().tree, &folder.join("tree"))?;
        files::copy(&stage, &files::real_path(&folder.join("tree").join(&variant.programs[0]))?)
    })?;
    let second =
        Variant { tree: step.folder.join("tree"), digest: step.key, ..variant.renamed("second-stage") };
    let workloads = if others.is_empty() { own } else { others };
    let check =
        || for_each_workload(&workloads, |workload| Ok(workload.check(&second, generic, store)?.facts.fault));
    let faults = store.events.stage("check the second-stage compiler", check)?.into_iter().flatten();
    let mut faults: Vec<_> =
        faults.map(|fault| format!("the second-stage compiler does not work: {fault}")).collect();
    if checks.iter().any(|step| step.facts.has_unsteady_stage()) {
        faults.push("the generic compiler builds a different second stage each time, so there is nothing to compare with".into());
    }
    let same = "it builds the same second stage as the generic build does, and that stage works";
    pass(record, Gate::new("bootstrap", &faults, REMEDY, same))
}
