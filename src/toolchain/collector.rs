//! Settings for the Boehm collector, linked into a program that uses it.

use std::path::{Path, PathBuf};

use super::{CCompiler, elf};
use crate::error::Result;
use crate::recipe::Collector;
use crate::store::Store;

const SOURCE: &str = include_str!("collector.c");
pub const LINK_FLAG: &str = "-Wl,--wrap=GC_init";

/// From less memory to more. The last asks whether marking in parallel pays.
pub const CANDIDATES: [Collector; 5] = [
    Collector { heap: 0, divisor: 1, markers: 0 },
    Collector { heap: 64 << 20, divisor: 1, markers: 0 },
    Collector { heap: 192 << 20, divisor: 1, markers: 0 },
    Collector { heap: 1 << 30, divisor: 1, markers: 0 },
    Collector { heap: 192 << 20, divisor: 1, markers: 1 },
];

/// Whether an unstripped program starts the Boehm collector.
pub fn is_used_by(program: &Path) -> bool {
    elf::find_symbol(program, |name, _| name == "GC_init").is_some()
}

pub fn object(settings: Collector, huge_pages: bool, cc: &CCompiler, store: &Store) -> Result<PathBuf> {
    let Collector { heap, divisor, markers } = settings;
    let defines = [
        format!("-DHEAP={}", heap >> 20),
        format!("-DDIVISOR={divisor}"),
        format!("-DMARKERS={markers}"),
        format!("-DHUGE_PAGES={}", u8::from(huge_pages)),
    ];
    cc.object(SOURCE, &defines, store)
}
