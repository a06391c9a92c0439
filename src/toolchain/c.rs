//! Finding gcc and clang, and the tools that go with each.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::habits::{habits, standard};
use super::install::SUGGESTED_LLVM;
use super::{Missing, Package, ask, strings};
use crate::error::{Result, survivable};
use crate::process::Cmd;
use crate::store::{Key, Store, files};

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

    pub(super) fn home(&self) -> PathBuf {
        self.real_path().parent().map(Path::to_path_buf).unwrap_or_default()
    }

    /// gcc's tools are named as it is: `gcov-dump-12` beside `gcc-12`.
    pub(super) fn sibling(&self, tool: &str) -> PathBuf {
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
