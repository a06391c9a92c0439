//! How a binary was built, as far as its file shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::bytes::Regex;

use super::elf::{self, Binary, Detail};

/// The allocators that can be told by a library's name, or by a message of theirs.
const ALLOCATORS: [(&str, &str); 5] = [
    ("mimalloc", "mimalloc: |MIMALLOC_|libmimalloc"),
    ("jemalloc", "<jemalloc>|libjemalloc"),
    ("tcmalloc", "tcmalloc: |libtcmalloc"),
    ("snmalloc", "snmalloc"),
    ("Boehm collector", r"GC_INITIAL_HEAP_SIZE|libgc\.so"),
];

/// `glibc` or `musl`, if the file shows which.
pub fn libc(path: &Path, binary: &Binary) -> Option<&'static str> {
    let musl = Regex::new("ld-musl|No error information").expect("valid");
    let shows_musl = || {
        [".interp", ".rodata"]
            .iter()
            .filter_map(|name| elf::section(path, name))
            .any(|text| musl.is_match(&text))
    };
    match binary.glibc {
        None if shows_musl() => Some("musl"),
        None if !elf::has_section(path, ".note.ABI-tag") => None,
        _ => Some("glibc"),
    }
}

/// Each trait by name. Empty for a script.
pub fn read(path: &Path) -> BTreeMap<String, String> {
    let Some(binary) = Binary::read(path) else { return BTreeMap::new() };
    let section = |name| elf::section(path, name);
    let needed = binary.needed.iter().cloned().collect::<Vec<_>>().join(" ");
    let texts =
        [section(".rodata"), section(".bolt.org.rodata"), section(".interp"), Some(needed.clone().into())];
    let shows = |pattern: &str| {
        let pattern = Regex::new(pattern).expect("valid");
        texts.iter().flatten().any(|text| pattern.is_match(text))
    };
    let comment = String::from_utf8_lossy(&section(".comment").unwrap_or_default()).into_owned();
    let comment = regex::Regex::new(r" \([^)]*(://|@)[^)]*\)").expect("valid").replace_all(&comment, "");
    let (linkers, compilers): (BTreeSet<_>, BTreeSet<_>) = comment
        .split('\0')
        .filter(|line| !line.is_empty())
        .partition(|line| line.starts_with("Linker: ") || line.starts_with("mold"));
    // gcc's name is in every program that has its start-up files, so it counts only alone.
    let others: Vec<_> = compilers.iter().copied().filter(|line| !line.starts_with("GCC:")).collect();
    let compilers = if others.is_empty() { Vec::from_iter(compilers) } else { others };
    let libc = match &binary.glibc {
        Some(version) => format!("glibc {} or later", elf::version_text(version)),
        None => libc(path, &binary).unwrap_or("not shown").into(),
    };
    let allocators: Vec<_> =
        ALLOCATORS.iter().filter(|(_, marks)| shows(marks)).map(|(name, _)| *name).collect();
    let is_bolted = [".note.bolt_info", ".bolt.org.text", ".bolt.org.eh_frame"]
        .into_iter()
        .any(|name| elf::has_section(path, name));
    let or = |names: Vec<&str>, otherwise: &str| {
        if names.is_empty() { otherwise.into() } else { names.join(", ") }
    };
    let either = |holds: bool, yes: &str, no: &str| if holds { yes } else { no }.to_string();
    let traits = [
        ("compiler", or(compilers, "not shown")),
        (
            "linker",
            or(linkers.into_iter().map(|line| line.trim_start_matches("Linker: ")).collect(), "not shown"),
        ),
        ("libc", libc),
        ("linkage", either(binary.is_static, "static", "dynamic")),
        ("libraries", or(needed.split_whitespace().collect(), "none")),
        ("allocator", or(allocators, "system")),
        ("PIE", either(binary.pie, "yes", "no")),
        ("BOLT", either(is_bolted, "yes", "no")),
        ("symbols", either(binary.detail == Detail::Stripped, "stripped", "kept")),
    ];
    traits.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
