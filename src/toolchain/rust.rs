//! rustc, and its spelling of each factor.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{
    CompilerFlags, LLVM_EVIDENCE, LLVM_ROOM_FOR_TARGETS, Missing, Package, Phase, Profiler, Request,
    STRAY_COUNTS, in_project, llvm, strings,
};
use crate::error::{Result, failed};
use crate::process::Cmd;
use crate::recipe::Lto;
use crate::source::cargo_home;
use crate::store::{Store, files};

/// The rustc that Cargo uses in one project.
#[derive(Clone, Debug, Serialize)]
pub struct Rustc {
    #[serde(skip)]
    pub cmd: Cmd,
    #[serde(skip)]
    folder: PathBuf,
    pub version: String,
    pub host: String,
    pub llvm: u32,
}

impl Rustc {
    pub fn cargo(folder: &Path) -> Cmd {
        in_project(Cmd::new("cargo"), folder)
    }

    pub fn probe(rustc: Cmd, folder: &Path) -> Result<Self> {
        let cmd = in_project(rustc, folder);
        let answer = cmd.clone().arg("-vV").read()?;
        let field = |name: &str| answer.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let major = field("LLVM version:").and_then(|version| version.split('.').next()?.parse().ok());
        let (Some(version), Some(host), Some(llvm)) = (field("rustc "), field("host:"), major) else {
            return Err(failed!("`{cmd} -vV` does not name an LLVM version:\n{answer}"));
        };
        Ok(Self { cmd, folder: folder.into(), version: version.into(), host: host.into(), llvm })
    }

    /// The `llvm-profdata` of this rustc's own LLVM, shown to work.
    pub fn profiler(&self, store: &Store) -> Result<Result<Profiler, Missing>> {
        let sysroot = PathBuf::from(self.cmd.clone().arg("--print=sysroot").read()?.trim());
        let near = [sysroot.join("lib/rustlib").join(&self.host).join("bin")];
        let package = Package::RustLlvm(self.llvm, self.folder.clone());
        let profiler = match llvm::find("llvm-profdata", self.llvm, &near, package)? {
            Ok(profdata) => Profiler::Llvm(profdata),
            Err(missing) => {
                let problem = format!("{}, which rustc {} needs", missing.problem, self.version);
                return Ok(Err(Missing { problem, ..missing }));
            }
        };
        profiler.prove("rustc", self, &self.host, store, |folder, log| {
            let source = folder.join("probe.rs");
            files::write(&source, "fn main() {}")?;
            self.cmd.clone().arg("-Cprofile-generate").arg(source).arg("--out-dir").arg(folder).logged(log)
        })?;
        Ok(Ok(profiler))
    }

    /// The flags for `request`. With `own_lto`, the project's LTO settings are left as they are.
    pub fn flags(request: &Request<'_>, build: &Path, source: &Path, own_lto: bool) -> CompilerFlags {
        let optimize = request.optimize;
        let mut flags = CompilerFlags::default();
        let asked = [
            (optimize.panic_abort, "-Cpanic=abort"),
            (!optimize.pie, "-Crelocation-model=static"),
            (optimize.static_libc, "-Ctarget-feature=+crt-static"),
        ];
        flags.defaults.extend(asked.iter().filter(|(wanted, _)| *wanted).map(|(_, flag)| flag.to_string()));
        flags.defaults.extend(optimize.cpu.iter().map(|cpu| format!("-Ctarget-cpu={cpu}")));

        flags.compile = strings(["-Ccodegen-units=1"]);
        // A later mapping wins.
        let home = cargo_home();
        let places = [(&*home, "cargo"), (source, "."), (build, ".")];
        flags
            .compile
            .extend(places.map(|(path, name)| format!("--remap-path-prefix={}={name}", path.display())));
        flags.compile.extend(match &request.phase {
            Phase::Plain => Vec::new(),
            Phase::Instrument => vec![
                format!("-Cprofile-generate={STRAY_COUNTS}"),
                format!("-Cllvm-args={LLVM_ROOM_FOR_TARGETS}"),
            ],
            Phase::Refine(profile) | Phase::Apply(profile) => {
                vec![format!("-Cprofile-use={}", profile.display()), format!("-Cllvm-args={LLVM_EVIDENCE}")]
            }
        });
        flags.compile.extend(optimize.flags.iter().cloned());

        if !own_lto {
            // Under LTO a library needs no machine code of its own, which saves generating it.
            let bitcode_only = if optimize.lto == Lto::Off { "no" } else { "yes" };
            flags.library = vec!["-Cembed-bitcode=yes".into(), format!("-Clinker-plugin-lto={bitcode_only}")];
            flags.link = vec!["-Cembed-bitcode=yes".into(), format!("-Clto={}", optimize.lto)];
        }
        if optimize.packed_relocations {
            flags.link.push("-Clink-arg=-Wl,-z,pack-relative-relocs".into());
        }
        flags
    }
}
