//! The hardening gate: a variant is as hardened as the generic build, and needs no more of a machine.

use std::path::Path;

use super::evidence::{Evidence, Stage};
use super::finding::{Finding, judge, pass};
use crate::error::Result;
use crate::recipe::Libc;
use crate::record::Record;
use crate::toolchain::elf::{Binary, loaded_libraries, version_text};
use crate::toolchain::interface::Interface;
use crate::toolchain::is_runtime_library;

const REMEDY: &str = "Look at `optimize.flags` and `optimize.compiler`. If `build.generic` is from elsewhere, give \
    the project the flags that it was built with.";

pub(super) fn check(evidence: &Evidence<'_>, record: &mut Record) -> Result<()> {
    if evidence.generic.paths().iter().any(|program| Binary::read(program).is_none()) {
        record.notes.push(
            "The generic program is a script, so hardening and libraries could not be compared with it."
                .into(),
        );
    }
    let same = "as hardened as the generic build, with no new shared library and no newer libc";
    pass(record, judge("hardening", findings(evidence), &evidence.recipe.gate, same))
}

/// The ways in which the variant is less hardened or less portable than the generic build, unasked.
pub(super) fn findings(evidence: &Evidence<'_>) -> Vec<Finding> {
    let (generic, tree, asked) =
        (evidence.generic.shipped(), evidence.variant.shipped().tree, &evidence.recipe.optimize);
    // What the generic programs need, all in their tree may.
    let programs: Vec<_> = generic.paths().iter().filter_map(|program| Binary::read(program)).collect();
    let is_needed = |library: &String| programs.iter().any(|program| program.needed.contains(library));
    let oldest_glibc = programs.iter().filter_map(|program| program.glibc.clone()).max();
    // The profile runtime brings its own needs and its own lack of hardening.
    let is_final = evidence.stage != Stage::Instrumented;
    let mut found = Vec::new();
    for (index, name) in evidence.files().unwrap_or_default().iter().enumerate() {
        let (theirs, ours) =
            (generic.tree.join(generic.programs.get(index).unwrap_or(name)), tree.join(name));
        let (Some(old), Some(new)) = (Binary::read(&theirs), Binary::read(&ours)) else { continue };
        let loaded = std::cell::LazyCell::new(|| loaded_libraries(&theirs));
        // A library that is now linked in asked for its own libc before, too.
        let linked_in = old.needed.difference(&new.needed).filter_map(|library| loaded.get(library));
        let linked_in = linked_in.filter_map(|library| Binary::read(library)?.glibc).max();
        let is_libc = |library: &str| {
            library.starts_with("ld-")
                || asked.libc == Libc::Musl && library == "libc.so"
                || !is_final && is_runtime_library(library) && !library.starts_with("libgcc_s")
        };
        let is_known =
            |library: &String| is_libc(library) || is_needed(library) || loaded.contains_key(library);
        let added: Vec<_> =
            new.needed.difference(&old.needed).filter(|library| !is_known(library)).cloned().collect();
        let needs_newer =
            new.glibc > old.glibc.max(oldest_glibc.clone()).max(linked_in) && !asked.packed_relocations;
        let keeps_libc = is_final && !new.is_static && asked.libc == Libc::Own;
        let (protections, fortified) =
            if is_final { lost_protections(&theirs, &ours) } else { Default::default() };
        let losses = [
            ("pie", old.pie && !new.pie && asked.pie, "is not position-independent".into()),
            ("relro", new.relro < old.relro, "has less RELRO".into()),
            (
                "executable-stack",
                new.executable_stack && !old.executable_stack,
                "has an executable stack".into(),
            ),
            (
                "stack-protector",
                keeps_libc && old.stack_protector && !new.stack_protector,
                "has no stack protector".into(),
            ),
            (
                "control-flow",
                !protections.is_empty() && !asked.static_libc && asked.libc == Libc::Own,
                format!("is not marked for {protections}"),
            ),
            (
                "fortification",
                keeps_libc && fortified.is_some(),
                format!("calls `{}` unchecked", fortified.unwrap_or_default()),
            ),
            ("libraries", !added.is_empty(), format!("needs {}", added.join(" and "))),
            (
                "glibc",
                is_final && needs_newer,
                format!("needs glibc {}", version_text(new.glibc.as_deref().unwrap_or_default())),
            ),
        ];
        let losses = losses.into_iter().filter(|(_, is_lost, _)| *is_lost);
        found.extend(losses.map(|(kind, _, loss): (_, _, String)| {
            Finding::new(kind, name, loss + ", unlike the generic build", REMEDY)
        }));
    }
    found
}

/// The processor's protections that `ours` no longer asks for; and, if it has no fortified call left,
/// a function that `theirs` called only in its fortified form.
fn lost_protections(theirs: &Path, ours: &Path) -> (String, Option<String>) {
    let [old, new] = [theirs, ours].map(|file| Interface::read(file).unwrap_or_default());
    let plain = |name: &String| Some(name.strip_prefix("__")?.strip_suffix("_chk")?.to_string());
    // An optimizer makes a call plain where it can prove that it is safe, and it mostly can for copies.
    let is_telling =
        |name: &String| name.contains("printf") && new.imports.contains(name) && !old.imports.contains(name);
    let has_none = new.imports.iter().all(|name| plain(name).is_none());
    let unchecked = old.imports.iter().filter_map(plain).find(is_telling).filter(|_| has_none);
    (old.protections.difference(&new.protections).copied().collect::<Vec<_>>().join(" and "), unchecked)
}
