//! gcc's and clang's spelling of each factor.

use std::path::Path;

use serde::Serialize;

use super::{
    CCompiler, Family, LLVM_EVIDENCE, LLVM_ROOM_FOR_TARGETS, Phase, Request, STRAY_COUNTS, llvm, strings,
};
use crate::recipe::{Libc, Lto, Switch};

/// What is added to the calls of a compiler.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CompilerFlags {
    /// For the calls that the project's own compiler answers as they are, such as feature tests.
    pub probes: Vec<String>,
    /// First in every other call.
    pub always: Vec<String>,
    /// Put ahead of the build's own flags, which may overrule them.
    pub defaults: Vec<String>,
    /// The same for C alone.
    pub c_defaults: Vec<String>,
    /// For every compilation and link of the subject.
    pub compile: Vec<String>,
    /// For links, and for the compilations whose objects go straight into one.
    pub lto: Vec<String>,
    /// For a crate that is compiled for use by other crates.
    pub library: Vec<String>,
    /// For the link of a program or a shared library.
    pub link: Vec<String>,
    /// First in the link of a program, so that the libraries after it can serve its objects.
    pub program: Vec<String>,
    /// The same for a shared library.
    pub shared: Vec<String>,
    pub instruments: bool,
}

impl CompilerFlags {
    /// As a plan shows them.
    pub fn shown(&self) -> String {
        let all = [&self.always, &self.defaults, &self.compile, &self.lto, &self.link, &self.program];
        shell_words::join(all.into_iter().flatten())
    }
}

impl CCompiler {
    /// The flags that keep the path of `build` out of what is built.
    pub fn path_maps(build: &Path) -> [String; 2] {
        ["=.", "/source/="].map(|map| format!("-ffile-prefix-map={}{map}", build.display()))
    }

    /// The flags for `request`, in a build under `build`.
    pub fn flags(&self, request: &Request<'_>, build: &Path) -> CompilerFlags {
        let optimize = request.optimize;
        let mut flags = match self.family {
            Family::Clang => self.clang_flags(request),
            Family::Gcc => gcc_flags(request, build, &self.target),
        };
        flags.instruments = !request.is_final();
        if let Some(own) = &self.stands_for {
            flags.defaults.extend(own.habits.iter().cloned());
            flags.c_defaults.extend(own.standard.clone());
        }
        flags.defaults.push("-O2".into());
        flags.compile.extend(Self::path_maps(build));
        // New flags bring new warnings, which are no fault of the project's.
        flags.compile.extend(strings(["-Wno-error", "-ffunction-sections"]));
        let cpu_flag = if self.target.starts_with("x86") { "-march" } else { "-mcpu" };
        flags.compile.extend(optimize.cpu.iter().map(|cpu| format!("{cpu_flag}={cpu}")));
        if !optimize.pie {
            flags.defaults.push("-fno-pie".into());
            flags.program.push("-no-pie".into());
        }
        // The profile runtimes are built for shared glibc, and counts do not depend on the link.
        if optimize.libc == Libc::Musl && request.is_final() {
            flags.probes = super::musl::flags(self.stands_for.as_deref().unwrap_or(self));
            flags.always.extend(super::musl::flags(self));
            flags.program.extend(optimize.static_libc.then(|| "-Wl,--no-dynamic-linker".into()));
        }
        if optimize.static_libc && request.is_final() {
            flags.program.push(if optimize.pie { "-static-pie" } else { "-static" }.into());
        }
        if optimize.packed_relocations {
            flags.link.push("-Wl,-z,pack-relative-relocs".into());
        }
        flags
    }

    fn clang_flags(&self, request: &Request<'_>) -> CompilerFlags {
        let mut flags = CompilerFlags::default();
        // gcc 14 and clang 16 made errors of the old C that earlier compilers took with a warning.
        let is_lenient = |own: &Self| own.major < if own.family == Family::Gcc { 14 } else { 16 };
        if self.stands_for.as_deref().is_some_and(is_lenient) && self.major >= 15 {
            let errors = [
                "implicit-function-declaration",
                "implicit-int",
                "int-conversion",
                "incompatible-function-pointer-types",
                "incompatible-pointer-types",
            ];
            flags.always = errors.map(|name| format!("-Wno-error={name}")).into();
        }

        flags.compile = strings(["-Qunused-arguments", "-Wno-unknown-warning-option", "-Wno-backend-plugin"]);
        // Otherwise a static function's name in the profile holds the path of its file.
        flags.compile.extend(strings(["-mllvm", "-static-func-full-module-prefix=false"]));
        flags.compile.extend(match &request.phase {
            Phase::Plain => Vec::new(),
            Phase::Instrument => vec![
                format!("-fprofile-generate={STRAY_COUNTS}"),
                "-mllvm".into(),
                LLVM_ROOM_FOR_TARGETS.into(),
            ],
            Phase::Refine(profile) => {
                vec![
                    format!("-fprofile-use={}", profile.display()),
                    format!("-fcs-profile-generate={STRAY_COUNTS}"),
                ]
            }
            Phase::Apply(profile) => {
                vec![format!("-fprofile-use={}", profile.display()), "-mllvm".into(), LLVM_EVIDENCE.into()]
            }
        });
        if request.optimize.lto != Lto::Off {
            flags
                .lto
                .push(if request.optimize.lto == Lto::Thin { "-flto=thin" } else { "-flto=full" }.into());
            // GNU ld takes a version script that names a missing symbol, and keeps a section that only its
            // `__start_` symbol leads to. Projects rely on both.
            flags.link.extend(strings(["-fuse-ld=lld", "-Wl,--undefined-version,-z,nostart-stop-gc"]));
            // Context-sensitive counts are applied by the linker, whose threads would interleave.
            if request.optimize.context_sensitive && request.is_final() {
                flags.link.push(format!("-Wl,--thinlto-jobs=1,-mllvm,{LLVM_EVIDENCE}"));
            }
        }
        flags
    }
}

fn gcc_flags(request: &Request<'_>, build: &Path, target: &str) -> CompilerFlags {
    let mut flags = CompilerFlags::default();
    flags.compile.push(format!("-fprofile-prefix-path={}", build.display()));
    // Debug information would otherwise hold the profile's path.
    flags.compile.push("-gno-record-gcc-switches".into());
    match &request.phase {
        Phase::Plain => {}
        Phase::Instrument => {
            flags.compile.push(format!("-fprofile-generate={STRAY_COUNTS}"));
            flags.compile.push("-fprofile-update=prefer-atomic".into());
            // These copy code after it has got its counters, which makes the link slow and the counts no better.
            flags.compile.extend(strings([
                "--param=inline-unit-growth=0",
                "--param=large-unit-insns=0",
                "-fno-ipa-cp-clone",
            ]));
        }
        Phase::Refine(profile) | Phase::Apply(profile) => {
            flags.compile.push(format!("-fprofile-use={}", profile.display()));
            // Without partial training, gcc optimizes all that training missed for size.
            flags.compile.extend(strings(["-fprofile-partial-training", "-fprofile-correction"]));
            flags.compile.extend(strings(["-Wno-missing-profile", "-Wno-coverage-mismatch"]));
        }
    }
    if request.optimize.lto != Lto::Off {
        flags.lto.push("-flto".into());
    }
    // BOLT cannot follow the functions that gcc has already split.
    let can_run = !request.optimize.static_libc
        && !super::is_foreign(target)
        && target.starts_with("x86_64")
        && !llvm::installed("llvm-bolt").is_empty();
    if request.optimize.bolt != Switch::Off && can_run {
        flags.compile.push("-fno-reorder-blocks-and-partition".into());
    }
    flags
}
