//! The recipe's limits on glibc and on shared libraries, for every binary in a tree.

use globset::Glob;

use super::evidence::Evidence;
use super::finding::{Finding, judge, pass_all};
use crate::builder::Variant;
use crate::error::Result;
use crate::recipe::Gates;
use crate::record::{Gate, Record};
use crate::store::files;
use crate::toolchain::elf::{Binary, version_text};

pub(super) fn check(evidence: &Evidence<'_>, record: &mut Record) -> Result<()> {
    pass_all(record, check_tree(&evidence.recipe.gate, &evidence.variant.shipped())?)
}

pub fn check_tree(limits: &Gates, variant: &Variant) -> Result<Vec<Gate>> {
    if limits.max_glibc.is_none() && limits.libraries.is_none() {
        return Ok(Vec::new());
    }
    let all = files::walk(&variant.tree)?;
    let binaries: Vec<_> =
        all.iter().filter_map(|file| Some((file, Binary::read(&variant.tree.join(file))?))).collect();
    let glibc = limits.max_glibc.as_ref().map(|most| {
        const REMEDY: &str = "Build on a system with that glibc, or raise `gate.max-glibc`.";
        let (most, shown) = (&most.0, version_text(&most.0));
        let needs = binaries
            .iter()
            .filter_map(|(name, binary)| Some((name, binary.glibc.as_ref().filter(|own| *own > most)?)));
        let detail = |own: &[u32]| format!("needs glibc {}, past the limit of {shown}", version_text(own));
        let findings = needs.map(|(name, own)| Finding::new("max-glibc", name, detail(own), REMEDY));
        judge("glibc", findings.collect(), limits, format!("it runs with glibc {shown}"))
    });
    let libraries = limits.libraries.as_ref().map(|allowed| {
        const REMEDY: &str = "Add it to `gate.libraries`, or link it in with `optimize.static-links`.";
        let allowed: Vec<_> = allowed
            .iter()
            .flat_map(|pattern| Glob::new(pattern.trim()))
            .map(|glob| glob.compile_matcher())
            .collect();
        let is_allowed = |library: &&String| {
            library.starts_with("ld-")
                || all.iter().any(|own| own.ends_with(library))
                || allowed.iter().any(|glob| glob.is_match(library))
        };
        let findings = binaries.iter().flat_map(|(name, binary)| {
            let others = binary.needed.iter().filter(|library| !is_allowed(library));
            others.map(|library| {
                Finding::new(
                    "allowed-libraries",
                    name,
                    format!("needs {library}, which `gate.libraries` does not allow"),
                    REMEDY,
                )
            })
        });
        judge("libraries", findings.collect(), limits, "it needs only the shared libraries that are allowed")
    });
    Ok(glibc.into_iter().chain(libraries).collect())
}
