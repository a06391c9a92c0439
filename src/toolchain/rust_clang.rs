//! The clang that compiles the C inside a crate, whose counts must be in rustc's own format.

use std::path::{Path, PathBuf};

use super::install::conda_clang;
use super::{CCompiler, Family, Missing, Package, Toolchain, ask, llvm};
use crate::error::Result;
use crate::recipe::Optimize;
use crate::store::{Store, files};

/// A clang of the same LLVM as rustc's `profdata`, to stand in for the project's `own` C compiler.
/// rustc links its objects, so it needs no linker and no tools of its own.
pub fn find(
    own: &CCompiler,
    profdata: &llvm::Tool,
    optimize: &Optimize,
    store: &Store,
) -> Result<Result<Toolchain, Missing>> {
    let major = profdata.major;
    let may_match = |path: &PathBuf| path.ends_with("clang") || path.ends_with(format!("clang-{major}"));
    let mut commands: Vec<_> = llvm::installed("clang")
        .into_iter()
        .filter(may_match)
        .map(|path| vec![files::text_of(path)])
        .collect();
    let from_conda = conda_clang(major).join(format!("bin/clang-{major}"));
    if from_conda.is_file() {
        commands.push([vec![files::text_of(from_conda)], system_flags(own)?].concat());
    }
    let mut first_problem = None;
    for command in commands {
        let Ok(clang) = CCompiler::probe(&[&command, &own.cc[1..]].concat(), None)? else { continue };
        if clang.major == major {
            match clang.in_place_of(own, Some(profdata), optimize, store)? {
                Ok(toolchain) => return Ok(Ok(toolchain)),
                Err(missing) => first_problem = first_problem.or(Some(missing.problem)),
            }
        }
    }
    let problem = first_problem.unwrap_or(format!("there is no clang {major}"));
    Ok(Err(Missing::new(Package::RustClang(major), problem)))
}

/// conda-forge's clang is set up for conda's own libc and gcc. These give it what `own` uses.
fn system_flags(own: &CCompiler) -> Result<Vec<String>> {
    let mut flags = vec!["--no-default-config".into(), format!("--target={}", own.target)];
    let answer = |flag| ask(own.cmd().arg(flag)).map(|text| text.unwrap_or_default().trim().to_string());
    if own.family == Family::Gcc {
        let sysroot = answer("-print-sysroot")?;
        flags.extend((!sysroot.is_empty()).then(|| format!("--sysroot={sysroot}")));
    }
    let start_file = answer("-print-file-name=crtbegin.o")?;
    let gcc = Path::new(&start_file).parent().filter(|folder| folder.is_absolute());
    flags.extend(gcc.map(|folder| format!("--gcc-install-dir={}", folder.display())));
    Ok(flags)
}
