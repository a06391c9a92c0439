//! The project's own tests, as a gate.

use super::evidence::Evidence;
use super::finding::pass;
use crate::error::{Result, survivable};
use crate::record::{Gate, Record};
use crate::store::Key;

const REMEDY: &str = "If they pass in the project's own build, turn factors off one at a time, and then \
    `optimize.lto`, to find the cause.";

pub(super) fn check(evidence: &Evidence<'_>, record: &mut Record) -> Result<()> {
    let Some(command) = &evidence.recipe.gate.test else { return Ok(()) };
    let key = Key::new("tests").with(command).with(&evidence.variant.digest).with(evidence.source);
    let ran =
        evidence.store.step("run the project's tests", key, |_, log| (evidence.run_tests)(command, log));
    pass(record, Gate::new("tests", survivable(ran)?.err().as_slice(), REMEDY, format!("`{command}` passes")))
}
