//! The output gate: every workload behaves as it does with the generic build.

use super::evidence::Evidence;
use super::finding::pass;
use crate::builder::Variant;
use crate::error::Result;
use crate::record::{Outputs, Record};
use crate::store::Store;
use crate::workload::{Workload, for_each_workload, output_gate};

pub(super) fn check(evidence: &Evidence<'_>, record: &mut Record) -> Result<()> {
    let Evidence { workloads, variant, generic, store, .. } = *evidence;
    record.published.get_or_insert_default().outputs = compare(workloads, variant, generic, store, record)?;
    Ok(())
}

/// Gives what each workload gave, for `package` to check a copy against.
pub fn compare(
    workloads: &[&Workload],
    variant: &Variant,
    generic: &Variant,
    store: &Store,
    record: &mut Record,
) -> Result<Vec<Outputs>> {
    let check =
        || for_each_workload(workloads, |workload| Ok(workload.check(variant, generic, store)?.facts));
    let checks = store.events.stage("check the outputs", check)?;
    let (gate, notes) = output_gate(workloads, &checks);
    record.notes.extend(notes);
    pass(record, gate)?;
    Ok(workloads.iter().zip(&checks).map(|(workload, checked)| checked.outputs(workload)).collect())
}
