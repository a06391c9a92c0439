//! What the checks of all workloads add up to.

use super::{Checked, Workload};
use crate::record::Gate;

const REMEDY: &str = "If a difference does no harm, leave it out with the workload's `ignore`. Otherwise turn factors \
    off one at a time, and then `optimize.lto`, to find its cause; that is often undefined behaviour in the program.";

/// The output gate, and the report's notes on what it left out. Given the generic build's checks
/// against itself, it fails as early as a workload is known to leave too little to compare.
pub fn output_gate(workloads: &[&Workload], checks: &[Checked]) -> (Gate, Vec<String>) {
    let (mut faults, mut notes, mut by_status) = (Vec::new(), Vec::new(), 0);
    for (workload, checked) in workloads.iter().zip(checks) {
        let name = workload.name();
        faults.extend(checked.fault.clone());
        if !checked.unsteady.is_empty() {
            let parts = Vec::from_iter(checked.unsteady.iter().take(4).cloned()).join(" and ");
            let cause = format!("the generic build differs from itself, so {parts} was not compared");
            let remedy = "Give it `ignore` patterns, a `check-command`, or `check = \"status\"`.";
            match checked.is_compared() {
                true => notes.push(format!("In workload `{name}` {cause}. {remedy}")),
                false => {
                    faults.push(format!("no output could be checked in workload `{name}`: {cause}. {remedy}"))
                }
            }
        }
        if !checked.varying.is_empty() {
            let words = Vec::from_iter(checked.varying.values().flatten().cloned()).join("`, `");
            notes.push(format!(
                "In workload `{name}` the figures after `{words}` differ from run to run, so they and any \
                 other times and sizes in that stream were not compared."
            ));
        }
        by_status += usize::from(checked.is_by_status(workload));
    }
    let mut detail = format!("equal to the generic build's in {0} of {0} workloads", checks.len());
    if by_status > 0 {
        detail += &format!(", in {by_status} of them by the exit status alone");
    }
    faults.extend(checks.is_empty().then(|| "no output could be checked: there is no workload".into()));
    (Gate::new("output", &faults, REMEDY, detail), notes)
}
