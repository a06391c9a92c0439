//! Finding and probing tools, and each compiler's spelling of each factor.

pub mod allocator;
pub mod bolt;
mod branch_protection;
mod c;
mod c_flags;
mod c_toolchain;
pub mod collector;
mod dlopen;
pub mod elf;
mod habits;
pub mod heap_users;
mod hooks;
mod install;
pub mod interface;
pub mod llvm;
mod mimalloc;
mod musl;
mod profiler;
mod request;
mod rust;
pub mod rust_clang;
pub mod tally;
pub mod traits;

use std::path::Path;
use std::time::Duration;

use crate::error::{Result, survivable};
use crate::process::Cmd;

pub use c::{CCompiler, Family};
pub use c_flags::CompilerFlags;
pub use hooks::SAVE_AND_DIE;
pub use install::{Missing, Package, SUGGESTED_LLVM};
pub use profiler::Profiler;
pub use request::{Phase, Request, Survey, Swap, Toolchain};
pub use rust::Rustc;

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

/// Runs one of rustup's tools as it would run in `folder`. `cargo xtask` passes its own toolchain
/// down in a variable, which would overrule the project's pin.
fn in_project(cmd: Cmd, folder: &Path) -> Cmd {
    let pins = |folder: &Path| {
        ["rust-toolchain.toml", "rust-toolchain"].iter().any(|file| folder.join(file).exists())
    };
    let inherited = std::env::var_os("CARGO").is_some() && folder.ancestors().any(pins);
    let cmd = if inherited { cmd.without_env("RUSTUP_TOOLCHAIN") } else { cmd };
    // A backtrace would push the error itself out of the last lines.
    cmd.without_env("RUST_BACKTRACE").folder(folder)
}
