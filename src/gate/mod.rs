//! The checks that a variant must pass to be published. Those of a built variant are listed in [`ALL`].

mod bootstrap;
mod evidence;
mod finding;
mod hardening;
pub mod output;
mod portability;
pub mod profile;
mod same_program;
mod size;
pub mod speed;
mod tests;

pub use evidence::{Evidence, Stage};
pub use finding::{Finding, judge, pass, pass_all};
pub use portability::check_tree as portability;
pub use size::check_sizes as size;

use crate::error::Result;
use crate::record::Record;

type Check = fn(&Evidence<'_>, &mut Record) -> Result<()>;

/// Each gate, with the first variant that could show its faults. It runs on that one and all later ones.
const ALL: [(Stage, Check); 7] = [
    (Stage::Instrumented, same_program::check),
    (Stage::Instrumented, hardening::check),
    (Stage::Optimized, portability::check),
    (Stage::Result, size::check),
    (Stage::Result, output::check),
    (Stage::Result, bootstrap::check),
    (Stage::Result, tests::check),
];

/// Runs the gates that can judge this variant. Of an early one, only a failure is recorded.
pub fn check(evidence: &Evidence<'_>, record: &mut Record) -> Result<()> {
    let mut gates = ALL.iter().filter(|(first, _)| *first <= evidence.stage).map(|(_, check)| check);
    if evidence.stage == Stage::Result {
        return gates.try_for_each(|check| check(evidence, record));
    }
    let mut early = Record::default();
    gates
        .try_for_each(|check| check(evidence, &mut early))
        .inspect_err(|_| record.gates.append(&mut early.gates))
}

/// The first reason, from its programs' files, why a candidate is not the same program.
pub fn first_fault(evidence: &Evidence<'_>) -> Result<Option<String>> {
    let findings = [same_program::findings(evidence)?, hardening::findings(evidence)].concat();
    Ok(findings
        .into_iter()
        .find(|finding| !finding.is_waived(&evidence.recipe.gate))
        .map(|finding| finding.detail))
}
