//! Compiling mimalloc, a file at a time, so that a killed run keeps what it has compiled.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{CCompiler, branch_protection};
use crate::error::Result;
use crate::process::{Cmd, Log};
use crate::store::{Key, Store, files};

/// What the heap does about a program's mistakes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Heap {
    /// Nothing. For programs of Rust alone.
    Fast,
    /// As glibc's: it aborts on a double free, an invalid free or a damaged free list.
    Protected,
}

const SETTINGS: &str = include_str!("mimalloc.h");
/// Each of mimalloc's files that one of ours includes and stands in for: its name, ours, and our text.
const STAND_INS: [(&str, &str, &str); 2] = [
    ("alloc/alloc.c", "mimalloc.c", include_str!("mimalloc.c")),
    ("prim/prim.c", "mimalloc_system.c", include_str!("mimalloc_system.c")),
];

/// A low priority mostly takes cores that the subject's build leaves idle. The lowest would starve
/// on a busy machine.
pub(super) fn unhurried() -> Cmd {
    Cmd::new("nice").args(["-n", "7"])
}

fn flags(heap: Heap, cc: &CCompiler) -> Vec<String> {
    let code = ["-O3", "-w", "-fPIE", "-fno-builtin-malloc", "-fvisibility=hidden"];
    let flags = code.into_iter().chain(["-ffunction-sections", "-fdata-sections"]);
    let flags = flags.chain((heap == Heap::Protected).then_some("-DPROTECTED"));
    flags.map(String::from).chain(branch_protection::flags(&cc.target)).collect()
}

/// Adds all that [`build`] reads, beyond the source and the compiler.
pub(super) fn key(key: Key, heap: Heap, cc: &CCompiler) -> Key {
    key.with(&flags(heap, cc)).with(SETTINGS).with(&STAND_INS)
}

/// The files that `static.c` would compile as one, less that for macOS.
fn units(source: &Path) -> Result<Vec<String>> {
    let whole = files::read(&source.join("src/static.c"))?;
    let whole = String::from_utf8_lossy(&whole);
    let included = whole.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
    Ok(included.filter(|name| name.ends_with(".c") && !name.contains("/osx/")).map(String::from).collect())
}

pub(super) fn build(
    source: &Path,
    heap: Heap,
    cc: &CCompiler,
    key: &Key,
    object: &Path,
    store: &Store,
    log: &Log,
) -> Result<()> {
    let compile = |unit: &String| -> Result<PathBuf> {
        let step = store.quiet_step(key.clone().with(unit), |folder| {
            files::write(&folder.join("settings.h"), SETTINGS)?;
            let file = match STAND_INS.iter().find(|(theirs, ..)| theirs == unit) {
                Some((_, name, text)) => files::write(&folder.join(name), text).map(|()| name.into())?,
                None => source.join("src").join(unit),
            };
            unhurried()
                .args(&cc.cc)
                .args(flags(heap, cc))
                .path_arg("-I", source.join("include"))
                .path_arg("-I", source.join("src"))
                .path_arg("-ffile-prefix-map=", format!("{}=mimalloc", source.display()))
                .args(["-include", "settings.h", "-c", "-o", "unit.o"])
                .arg(file)
                .folder(folder)
                .logged(log)
        })?;
        Ok(step.folder.join("unit.o"))
    };
    let objects = units(source)?.iter().map(compile).collect::<Result<Vec<_>>>()?;
    cc.cmd().args(["-r", "-nostdlib", "-Wl,--build-id=none"]).args(objects).arg("-o").arg(object).logged(log)
}
