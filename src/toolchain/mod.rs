//! Finding and probing tools, and each compiler's spelling of each factor.

pub mod allocator;
pub mod bolt;
mod branch_protection;
mod c;
mod c_flags;
pub mod collector;
mod dlopen;
pub mod elf;
pub mod heap_users;
mod hooks;
mod install;
pub mod interface;
pub mod llvm;
mod mimalloc;
mod musl;
mod profiler;
mod rust;
pub mod rust_clang;
pub mod tally;
pub mod traits;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

pub use c::{CCompiler, Family};
pub use c_flags::CompilerFlags;
pub use hooks::SAVE_AND_DIE;
pub use install::{Missing, Package, SUGGESTED_LLVM};
pub use profiler::Profiler;
pub use rust::Rustc;

use crate::error::{Result, survivable};
use crate::process::Cmd;
use crate::recipe::Optimize;

/// Compilers that can profile the subject, with the tools that read their profiles.
#[derive(Clone, Debug, Serialize)]
pub struct Toolchain {
    /// What reports call it.
    pub label: String,
    /// The value of `optimize.compiler` that chooses it, where there is a choice.
    pub pin: Option<String>,
    pub c: Option<CCompiler>,
    pub profiler: Profiler,
    /// Each tool's version, by name.
    pub versions: BTreeMap<String, String>,
    /// What the report must say if this toolchain is used.
    #[serde(skip)]
    pub notes: Vec<String>,
    pub swap: Swap,
}

/// When a toolchain's C compiler takes the place of the one that the build calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Swap {
    Never,
    Always,
    /// For each file that it reads as the build's own compiler does, and accepts.
    WhereSame,
}

impl Toolchain {
    /// Toolchains of one kind read each other's profiles.
    pub fn profile_kind(&self) -> String {
        match &self.profiler {
            Profiler::Llvm(profdata) => format!("LLVM {}", profdata.major),
            Profiler::Gcov { .. } => self.label.clone(),
        }
    }
}

/// What this machine has for building one subject.
#[derive(Debug, Default)]
pub struct Survey {
    /// In order of preference.
    pub usable: Vec<Toolchain>,
    /// With no usable toolchain, these are what is needed. Otherwise they would give a better one.
    pub missing: Vec<Missing>,
}

/// What a build does about profiles.
#[derive(Clone, Debug, Serialize)]
pub enum Phase {
    Instrument,
    /// Applies a profile, and instruments again after inlining.
    Refine(PathBuf),
    Apply(PathBuf),
    /// A final build with no profile, for a study.
    Plain,
}

/// One description for every profiled build of a run, so that their settings cannot drift apart.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub toolchain: &'a Toolchain,
    pub optimize: &'a Optimize,
    pub phase: Phase,
}

impl Request<'_> {
    /// The profile that it applies.
    pub fn profile(&self) -> Option<&Path> {
        match &self.phase {
            Phase::Refine(profile) | Phase::Apply(profile) => Some(profile),
            Phase::Instrument | Phase::Plain => None,
        }
    }

    pub fn is_final(&self) -> bool {
        matches!(self.phase, Phase::Apply(_) | Phase::Plain)
    }
}

/// Makes LLVM name each function that it applies counts to.
pub const LLVM_EVIDENCE: &str = "-pgo-view-raw-counts=text";
/// By default there is room for one target at each indirect call on average, and further ones are dropped.
pub const LLVM_ROOM_FOR_TARGETS: &str = "-vp-counters-per-site=16";

/// Where an instrumented program writes its counts unless it is told otherwise: nowhere. With no path of the
/// build in them, its objects can be reused in any folder.
pub const STRAY_COUNTS: &str = "/dev/null/counts";

/// Whether programs for `target` are for another processor than this machine's.
pub fn is_foreign(target: &str) -> bool {
    let (arch, own) = (target.split('-').next().unwrap_or_default(), std::env::consts::ARCH);
    let is_older_x86 = own == "x86_64" && ["i386", "i586", "i686"].contains(&arch);
    !arch.is_empty() && !arch.starts_with(own) && !is_older_x86
}

/// Whether this shared library is part of libc, or gcc's own runtime.
pub fn is_runtime_library(name: &str) -> bool {
    let starts = ["ld-", "libc.", "libm.", "libdl.", "libpthread.", "librt.", "libutil.", "libgcc_s."];
    starts.iter().any(|start| name.starts_with(start))
}

/// Debian's name for `target`, which its cross compilers start with: it has no vendor.
pub fn debian_triple(target: &str) -> String {
    let target = target.trim().replace("-unknown-", "-").replace("-pc-", "-");
    target.replace("riscv64gc", "riscv64").replace("armv7", "arm")
}

/// What a tool prints when asked about itself, or why it would not.
fn ask(cmd: Cmd) -> Result<Result<String, String>> {
    survivable(cmd.hidden_env([("LC_ALL", "C")]).deadline(Duration::from_secs(60)).read())
}

/// The first line of a tool's `--version`.
pub fn version_of(tool: Cmd) -> Result<Option<String>> {
    let answer = ask(tool.arg("--version"))?.ok();
    Ok(answer.map(|text| text.lines().next().unwrap_or_default().trim().into()))
}

fn strings<const N: usize>(flags: [&str; N]) -> Vec<String> {
    flags.map(String::from).into()
}
