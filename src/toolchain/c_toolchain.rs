//! Pairing a C compiler with its profile tools, and showing that they work.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::c::{CCompiler, Family};
use super::install::SUGGESTED_LLVM;
use super::{Missing, Package, Phase, Profiler, Request, Swap, Toolchain, llvm};
use crate::error::{Result, survivable, usage};
use crate::recipe::{CompilerKind, Libc, Optimize};
use crate::store::{Store, files};

/// The first with `-fprofile-prefix-path` and the present layout of value counters.
pub(super) const OLDEST_GCC: u32 = 11;

impl CCompiler {
    /// A working clang to stand in for this compiler: the newest one, or that of LLVM `major`.
    pub fn clang_toolchain(
        &self,
        major: Option<u32>,
        optimize: &Optimize,
        store: &Store,
    ) -> Result<Result<Toolchain, Missing>> {
        let wanted = major.map(|major| format!(" {major}")).unwrap_or_default();
        let absent = Missing::new(
            Package::Clang(major.unwrap_or(SUGGESTED_LLVM)),
            format!("there is no clang{wanted}"),
        );
        let mut first_problem = None;
        for path in llvm::installed("clang") {
            let words =
                |own: &[String], path: PathBuf| [vec![files::text_of(path)], own[1..].to_vec()].concat();
            let Ok(clang) = Self::probe(&words(&self.cc, path), None)? else { continue };
            if major.is_none_or(|major| major == clang.major) && clang.binutil("ar").is_some() {
                match clang.in_place_of(self, None, optimize, store)? {
                    Ok(toolchain) => return Ok(Ok(toolchain)),
                    Err(problem) => first_problem = first_problem.or(Some(problem)),
                }
            }
        }
        Ok(Err(first_problem.unwrap_or(absent)))
    }

    /// This compiler as a toolchain that answers the calls of the project's `own`.
    pub fn in_place_of(
        self,
        own: &Self,
        profdata: Option<&llvm::Tool>,
        optimize: &Optimize,
        store: &Store,
    ) -> Result<Result<Toolchain, Missing>> {
        if self.has_glibc != own.has_glibc {
            let [ours, theirs] = [&self, own].map(|cc| files::name_of(cc.cc[0].as_ref()));
            let problem = format!("`{ours}` builds for another C library than the project's `{theirs}` does");
            return match optimize.compiler.kind {
                CompilerKind::Auto => Ok(Err(Missing::new(Package::Clang(self.major), problem))),
                _ => Err(usage!("{problem}\nSet `optimize.compiler` to `own`.")),
            };
        }
        let found = Self { stands_for: Some(own.clone().into()), ..self }
            .toolchain_with(profdata, optimize, store)?;
        Ok(found.map(|toolchain| Toolchain { swap: Swap::Always, ..toolchain }))
    }

    /// This compiler with the profile tools of its own version, shown to work.
    pub fn toolchain(self, optimize: &Optimize, store: &Store) -> Result<Result<Toolchain, Missing>> {
        self.toolchain_with(None, optimize, store)
    }

    /// As [`CCompiler::toolchain`], with this `llvm-profdata` where one is given.
    fn toolchain_with(
        self,
        profdata: Option<&llvm::Tool>,
        optimize: &Optimize,
        store: &Store,
    ) -> Result<Result<Toolchain, Missing>> {
        if let Some(missing) = (optimize.libc == Libc::Musl).then(|| super::musl::missing(&self)).flatten() {
            return Ok(Err(missing));
        }
        let name = if self.family == Family::Gcc { "gcc" } else { "clang" };
        let label = format!("{name} {}", self.major);
        let mut versions = BTreeMap::from([(name.into(), self.version.clone())]);
        let (profiler, package) = match self.family {
            Family::Clang => {
                let package = Package::Clang(self.major);
                let find = || llvm::find("llvm-profdata", self.major, &[self.home()], package.clone());
                match profdata.map_or_else(find, |given| Ok(Ok(given.clone())))? {
                    Ok(profdata) => {
                        versions.insert("llvm-profdata".into(), profdata.version.clone());
                        (Profiler::Llvm(profdata), package)
                    }
                    Err(missing) => return Ok(Err(missing)),
                }
            }
            Family::Gcc if self.major < OLDEST_GCC => {
                let problem =
                    format!("{label} is too old to profile; gcc {OLDEST_GCC} or later, or clang, is needed");
                return Ok(Err(Missing::new(Package::Clang(SUGGESTED_LLVM), problem)));
            }
            Family::Gcc => {
                let profiler = Profiler::Gcov { dump: self.sibling("gcov-dump") };
                (profiler, Package::Debian(vec![format!("gcc-{}", self.major)]))
            }
        };
        let toolchain = Toolchain {
            label,
            pin: Some(name.into()),
            c: Some(self.clone()),
            profiler,
            versions,
            notes: Vec::new(),
            swap: Swap::Never,
        };
        let request = Request { toolchain: &toolchain, optimize, phase: Phase::Instrument };
        let proof = toolchain.profiler.prove(
            &toolchain.label,
            &(&self, optimize.lto),
            &self.target,
            store,
            |folder, log| {
                files::write(&folder.join("probe.c"), "int main(void) { return 0; }\n")?;
                let flags = self.flags(&request, folder);
                let cc = self.cmd().folder(folder).args(flags.compile).args(flags.lto).args(flags.link);
                cc.args(["probe.c", "-o", "probe"]).logged(log)
            },
        );
        Ok(match survivable(proof)? {
            Ok(()) => Ok(toolchain),
            Err(failure) => {
                Err(Missing::new(package, format!("{} cannot make a profile: {failure}", toolchain.label)))
            }
        })
    }
}
