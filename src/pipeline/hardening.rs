//! The gates that a variant's files answer: how hardened they are, and what they need of a machine.

use globset::Glob;

use crate::builder::Variant;
use crate::error::Result;
use crate::recipe::{Gates, Libc, Optimize};
use crate::record::Gate;
use crate::store::files;
use crate::toolchain::elf::{Binary, loaded_libraries, version_text};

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
        let loaded = std::cell::LazyCell::new(|| loaded_libraries(theirs));
        // A library that is now linked in asked for its own libc before, too.
        let linked_in = old.needed.difference(&new.needed).filter_map(|library| loaded.get(library));
        let linked_in = linked_in.filter_map(|library| Binary::read(library)?.glibc).max();
        let is_libc =
            |library: &str| library.starts_with("ld-") || (asked.libc == Libc::Musl && library == "libc.so");
        let is_known =
            |library: &String| is_libc(library) || is_needed(library) || loaded.contains_key(library);
        let added: Vec<_> =
            new.needed.difference(&old.needed).filter(|library| !is_known(library)).cloned().collect();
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

/// The recipe's limits on glibc and on shared libraries, for every binary in the tree.
pub fn portability(limits: &Gates, variant: &Variant) -> Result<Vec<Gate>> {
    if limits.max_glibc.is_none() && limits.libraries.is_none() {
        return Ok(Vec::new());
    }
    let all = files::walk(&variant.tree)?;
    let binaries: Vec<_> = all
        .iter()
        .filter_map(|file| Some((file.display(), Binary::read(&variant.tree.join(file))?)))
        .collect();
    let glibc = limits.max_glibc.as_ref().map(|most| {
        let (most, shown) = (&most.0, version_text(&most.0));
        let needs = binaries
            .iter()
            .filter_map(|(name, binary)| Some((name, binary.glibc.as_ref().filter(|own| *own > most)?)));
        let faults: Vec<_> = needs
            .map(|(name, own)| format!("{name} needs glibc {}, past the limit of {shown}", version_text(own)))
            .collect();
        Gate::new("glibc", &faults, format!("it runs with glibc {shown}"))
    });
    let libraries = limits.libraries.as_ref().map(|allowed| {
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
        let faults = binaries.iter().flat_map(|(name, binary)| {
            let others = binary.needed.iter().filter(|library| !is_allowed(library));
            others
                .map(move |library| format!("{name} needs {library}, which `gate.libraries` does not allow"))
        });
        Gate::new(
            "libraries",
            &faults.collect::<Vec<_>>(),
            "it needs only the shared libraries that are allowed",
        )
    });
    Ok(glibc.into_iter().chain(libraries).collect())
}
