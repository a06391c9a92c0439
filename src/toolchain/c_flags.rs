//! gcc's and clang's spelling of each factor.

use std::path::Path;

use super::{
    CCompiler, Family, LLVM_EVIDENCE, LLVM_ROOM_FOR_TARGETS, Phase, Request, llvm, stray_counts, strings,
};
use crate::recipe::{Libc, Lto, Switch};
use crate::shim::orders::{Orders, Role};

impl CCompiler {
    /// The flags that keep the path of `build` out of what is built.
    pub fn path_maps(build: &Path) -> [String; 2] {
        ["=.", "/source/="].map(|map| format!("-ffile-prefix-map={}{map}", build.display()))
    }

    /// The flags for `request`, in a build under `build`.
    pub fn orders(&self, request: &Request<'_>, build: &Path) -> Orders {
        let optimize = request.optimize;
        let mut orders = match self.family {
            Family::Clang => self.clang_orders(request, build),
            Family::Gcc => gcc_orders(request, build, &self.target),
        };
        orders.defaults.push("-O2".into());
        orders.compile.extend(Self::path_maps(build));
        // New flags bring new warnings, which are no fault of the project's.
        orders.compile.extend(strings(["-Wno-error", "-ffunction-sections"]));
        let cpu_flag = if self.target.starts_with("x86") { "-march" } else { "-mcpu" };
        orders.compile.extend(optimize.cpu.iter().map(|cpu| format!("{cpu_flag}={cpu}")));
        if !optimize.pie {
            orders.defaults.push("-fno-pie".into());
            orders.program.push("-no-pie".into());
        }
        // The profile runtimes are built for shared glibc, and counts do not depend on the link.
        if optimize.libc == Libc::Musl && request.is_final() {
            orders.real.extend(super::musl::flags(self));
            orders.program.extend(optimize.static_libc.then(|| "-Wl,--no-dynamic-linker".into()));
        }
        if optimize.static_libc && request.is_final() {
            orders.program.push(if optimize.pie { "-static-pie" } else { "-static" }.into());
        }
        if optimize.packed_relocations {
            orders.link.push("-Wl,-z,pack-relative-relocs".into());
        }
        orders
    }

    fn clang_orders(&self, request: &Request<'_>, build: &Path) -> Orders {
        let mut orders = Orders { role: Role::Clang, ..Orders::default() };
        // Feature tests get these too, or they would find less than they did for the generic build.
        if self.is_lenient && self.major >= 15 {
            let errors = [
                "implicit-function-declaration",
                "implicit-int",
                "int-conversion",
                "incompatible-function-pointer-types",
                "incompatible-pointer-types",
            ];
            orders.real = errors.map(|name| format!("-Wno-error={name}")).into();
        }
        if self.as_needed {
            orders.defaults.push("-Wl,--as-needed".into());
        }
        orders.compile =
            strings(["-Qunused-arguments", "-Wno-unknown-warning-option", "-Wno-backend-plugin"]);
        // Otherwise a static function's name in the profile holds the path of its file.
        orders.compile.extend(strings(["-mllvm", "-static-func-full-module-prefix=false"]));
        let counts = stray_counts(build);
        orders.compile.extend(match &request.phase {
            Phase::Plain => Vec::new(),
            Phase::Instrument => vec![
                format!("-fprofile-generate={}", counts.display()),
                "-mllvm".into(),
                LLVM_ROOM_FOR_TARGETS.into(),
            ],
            Phase::Refine(profile) => {
                vec![
                    format!("-fprofile-use={}", profile.display()),
                    format!("-fcs-profile-generate={}", counts.display()),
                ]
            }
            Phase::Apply(profile) => {
                vec![format!("-fprofile-use={}", profile.display()), "-mllvm".into(), LLVM_EVIDENCE.into()]
            }
        });
        if request.optimize.lto != Lto::Off {
            orders
                .compile
                .push(if request.optimize.lto == Lto::Thin { "-flto=thin" } else { "-flto=full" }.into());
            // GNU ld takes a version script that names a missing symbol, and projects rely on that.
            orders.link.extend(strings(["-fuse-ld=lld", "-Wl,--undefined-version"]));
            // Context-sensitive counts are applied by the linker, whose threads would interleave.
            if request.optimize.context_sensitive && request.is_final() {
                orders.link.push(format!("-Wl,--thinlto-jobs=1,-mllvm,{LLVM_EVIDENCE}"));
            }
        }
        orders
    }
}

fn gcc_orders(request: &Request<'_>, build: &Path, target: &str) -> Orders {
    let mut orders = Orders { role: Role::Gcc, ..Orders::default() };
    orders.compile.push(format!("-fprofile-prefix-path={}", build.display()));
    // Debug information would otherwise hold the profile's path.
    orders.compile.push("-gno-record-gcc-switches".into());
    match &request.phase {
        Phase::Plain => {}
        Phase::Instrument => {
            orders.compile.push(format!("-fprofile-generate={}", stray_counts(build).display()));
            // The notes files hold the functions' names, which the counts do not.
            orders.compile.extend(strings(["-fprofile-update=prefer-atomic", "-ftest-coverage"]));
        }
        Phase::Refine(profile) | Phase::Apply(profile) => {
            orders.compile.push(format!("-fprofile-use={}", profile.display()));
            // Without partial training, gcc optimizes all that training missed for size.
            orders.compile.extend(strings(["-fprofile-partial-training", "-fprofile-correction"]));
            orders.compile.extend(strings(["-Wno-missing-profile", "-Wno-coverage-mismatch"]));
        }
    }
    if request.optimize.lto != Lto::Off {
        orders.compile.push("-flto=auto".into());
    }
    // BOLT cannot follow the functions that gcc has already split.
    let can_run = !request.optimize.static_libc
        && !super::is_foreign(target)
        && !llvm::installed("llvm-bolt").is_empty();
    if request.optimize.bolt != Switch::Off && can_run {
        orders.compile.push("-fno-reorder-blocks-and-partition".into());
    }
    orders
}
