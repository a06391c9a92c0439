//! Finding gcc and clang, and the tools that go with each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::c_flags::{habits, standard};
use super::install::SUGGESTED_LLVM;
use super::{Missing, Package, Phase, Profiler, Request, Swap, Toolchain};
use super::{ask, llvm, strings};
use crate::error::{Result, survivable, usage};
use crate::process::Cmd;
use crate::recipe::{CompilerKind, Libc, Optimize};
use crate::store::{Key, Store, files};

/// The first with `-fprofile-prefix-path` and the present layout of value counters.
const OLDEST_GCC: u32 = 11;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Family {
    Gcc,
    Clang,
}

/// A C compiler, with the C++ compiler that goes with it.
#[derive(Clone, Debug, Serialize)]
pub struct CCompiler {
    pub family: Family,
    pub major: u32,
    /// Its own words for itself.
    pub version: String,
    pub target: String,
    /// The program's path, then any arguments that the user gave with it.
    pub cc: Vec<String>,
    pub cxx: Vec<String>,
    /// Whether its headers are glibc's.
    pub has_glibc: bool,
    /// The project's own compiler, if this one is to take its place.
    pub stands_for: Option<Box<CCompiler>>,
    /// What it does unasked and another compiler might not, as flags: its distribution's hardening, above all.
    pub habits: Vec<String>,
    /// The flag for the version of C that it takes by default.
    pub standard: Option<String>,
}

impl CCompiler {
    /// Asks the compiler what it is. A compiler cache in front of it is left out.
    pub fn probe(cc: &[String], cxx: Option<&[String]>) -> Result<Result<Self, Missing>> {
        let bare = |words: &[String]| -> Vec<String> {
            let mut words: Vec<_> =
                words.iter().skip_while(|word| word.ends_with("ccache")).cloned().collect();
            if let Some(path) = words.first().and_then(|program| which::which(program).ok()) {
                words[0] = files::text_of(path);
            }
            words
        };
        let cc = bare(cc);
        let name = cc.first().map(|program| files::name_of(program.as_ref())).unwrap_or_default();
        let missing = |problem: String| {
            let package = match name.strip_prefix("clang") {
                Some(rest) => Package::Clang(rest.trim_start_matches('-').parse().unwrap_or(SUGGESTED_LLVM)),
                None if name.contains("-linux-") => Package::Debian(vec![cross_package(&name)]),
                None if name.starts_with("gcc-") => Package::Debian(vec![name.clone()]),
                None => Package::Debian(strings(["build-essential"])),
            };
            Ok(Err(Missing::new(package, problem)))
        };
        let query = |flags: &[&str]| ask(Cmd::from_words(&cc).args(flags));
        let macros = match query(&["-O2", "-dM", "-E", "-x", "c", "/dev/null"])? {
            Ok(macros) => macros,
            Err(failure) => return missing(format!("the C compiler `{name}` does not work: {failure}")),
        };
        let number =
            |name: &str| macros.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok());
        let (family, major) = match (number("#define __clang_major__"), number("#define __GNUC__")) {
            (Some(major), _) => (Family::Clang, major),
            (None, Some(major)) => (Family::Gcc, major),
            (None, None) => {
                return missing(format!("`{name}` is neither gcc nor clang, so it cannot be profiled"));
            }
        };
        let cxx = cxx.map(bare).unwrap_or_else(|| {
            let swaps = [("clang", "clang++"), ("gcc", "g++"), ("cc", "c++")];
            let swap = swaps.iter().find(|(c, _)| name.contains(c)).map(|(c, cxx)| name.replacen(c, cxx, 1));
            let program = Path::new(&cc[0]).with_file_name(swap.unwrap_or(name.clone()));
            [files::text_of(program)].into_iter().chain(cc[1..].iter().cloned()).collect()
        });
        let plan = Cmd::from_words(&cc).args(["-###", "-O2", "-x", "c", "/dev/null"]);
        Ok(Ok(Self {
            family,
            major,
            version: super::version_of(Cmd::from_words(&cc))?.unwrap_or_default(),
            target: query(&["-dumpmachine"])?.unwrap_or_default().trim().into(),
            has_glibc: query(&["-dM", "-E", "-include", "limits.h", "-x", "c", "/dev/null"])?
                .is_ok_and(|macros| macros.contains("#define __GLIBC__ ")),
            stands_for: None,
            habits: habits(&macros, &survivable(plan.read_errors())?.unwrap_or_default()),
            standard: standard(&macros),
            cc,
            cxx,
        }))
    }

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

    pub fn cmd(&self) -> Cmd {
        Cmd::from_words(&self.cc)
    }

    /// Compiles a small file of pgoforge's own, to be linked into the subject.
    pub fn object(&self, source: &str, defines: &[String], store: &Store) -> Result<PathBuf> {
        let flags = [defines, &super::branch_protection::flags(&self.target)].concat();
        let step = store.quiet_step(Key::new("object").with(source).with(&flags).with(self), |folder| {
            files::write(&folder.join("pgoforge.c"), source)?;
            self.cmd().args(["-c", "-O2", "-fPIC", "pgoforge.c"]).args(&flags).folder(folder).read().map(drop)
        })?;
        Ok(step.folder.join("pgoforge.o"))
    }

    /// The folder of the headers that come with the compiler itself.
    pub(super) fn own_headers(&self) -> String {
        self.cmd().arg("-print-file-name=include").read().unwrap_or_default().trim().into()
    }

    fn real_path(&self) -> PathBuf {
        // A compiler cache's stand-in resolves to the cache, so the next one on PATH is taken.
        let named = PathBuf::from(&self.cc[0]);
        let later = which::which_all(files::name_of(&named)).into_iter().flatten();
        let mut real = [named.clone()].into_iter().chain(later).flat_map(std::fs::canonicalize);
        real.find(|path| !files::name_of(path).ends_with("ccache")).unwrap_or(named)
    }

    fn home(&self) -> PathBuf {
        self.real_path().parent().map(Path::to_path_buf).unwrap_or_default()
    }

    /// gcc's tools are named as it is: `gcov-dump-12` beside `gcc-12`.
    fn sibling(&self, tool: &str) -> PathBuf {
        let gcc = self.real_path();
        let name = files::name_of(&gcc);
        let beside = name
            .rsplit_once("gcc")
            .map(|(before, after)| gcc.with_file_name(format!("{before}{tool}{after}")));
        beside.filter(|path| path.is_file()).unwrap_or(tool.into())
    }

    /// The `ar`, `ranlib` or `nm` that can read this compiler's LTO objects.
    pub fn binutil(&self, tool: &str) -> Option<PathBuf> {
        let path = match self.family {
            Family::Clang => self.home().join(format!("llvm-{tool}")),
            Family::Gcc => self.sibling(&format!("gcc-{tool}")),
        };
        path.is_file().then_some(path)
    }
}

/// Debian calls the package of `aarch64-linux-gnu-gcc` `gcc-aarch64-linux-gnu`.
fn cross_package(compiler: &str) -> String {
    format!("gcc-{}", compiler.split("-gcc").next().unwrap_or(compiler).replace('_', "-"))
}
