//! Installing the real toolchains that the tests and benchmarks run against.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The newest LLVM that Debian has, which need not be rustc's.
pub const DEBIAN_LLVM: u32 = 22;
/// The Rust of the tests' pinned project. Its LLVM is Debian's.
const OLDER_RUST: &str = "1.95.0";

/// LLVM 14 is Crystal's. Rust's own tools come from rustup.
const FOR_TESTS: [&str; 31] = [
    "build-essential",
    "zlib1g-dev",
    "dpkg-dev",
    "git",
    "curl",
    "cmake",
    "automake",
    "libtool",
    "meson",
    "ninja-build",
    "ccache",
    "python3",
    "python3-pip",
    "python3-jsonschema",
    "xz-utils",
    "patchelf",
    "musl-tools",
    "qemu-user",
    "gcc-aarch64-linux-gnu",
    "libc6-dev-arm64-cross",
    "crystal",
    "llvm-14",
    "clang-14",
    "lld-14",
    "libclang-rt-14-dev",
    "llvm-22",
    "clang-22",
    "lld-22",
    "libclang-rt-22-dev",
    "bolt-22",
    "libbolt-22-dev",
];

pub fn for_tests() -> Result<()> {
    debian(&FOR_TESTS)?;
    older_rust()?;
    // The rest comes the way that a user gets it: Zig, Rust's profile tools, and a clang to match them.
    let manifest = "[package]\nname = 'app'\nedition = '2024'\n[build-dependencies]\ncc = '1'\n[workspace]\n";
    equip("zig-setup", &[("main.zig", "")])?;
    equip("rust-setup", &[("Cargo.toml", manifest), ("src/main.rs", "fn main() {}")])
}

/// Installs the tools for a project of these `files`.
fn equip(name: &str, files: &[(&str, &str)]) -> Result<()> {
    let project = crate::fresh(name)?;
    std::fs::create_dir(project.join("src"))?;
    files.iter().try_for_each(|(file, text)| std::fs::write(project.join(file), text))?;
    crate::equip(&crate::narrated(pgoforge::Job::new(&project).work_dir(project.join("work"))))
}

/// Only the tests of a pinned toolchain need it, so the others run without.
fn older_rust() -> Result<()> {
    let installed = duct::cmd!("rustup", "toolchain", "list").read().unwrap_or_default();
    if !installed.lines().any(|name| name.starts_with(OLDER_RUST)) {
        // Without a network, rustup waits for ever.
        let rustup =
            ["300", "rustup", "toolchain", "install", OLDER_RUST, "--profile=minimal", "--no-self-update"];
        if duct::cmd("timeout", rustup).stdout_null().stderr_null().run().is_err() {
            eprintln!("{:>12}  `rustup toolchain install {OLDER_RUST}` failed, and so will its test", "note");
        }
    }
    Ok(())
}

/// The folder of rustup's `llvm-profdata`, then that of Debian's BOLT.
pub fn llvm_folders() -> Result<[PathBuf; 2]> {
    let libraries = PathBuf::from(duct::cmd!("rustc", "--print=target-libdir").read()?);
    Ok([libraries.with_file_name("bin"), format!("/usr/lib/llvm-{DEBIAN_LLVM}/bin").into()])
}

/// Installs those of `packages` that are not installed yet.
pub fn debian(packages: &[&str]) -> Result<()> {
    let is_installed = |package: &String| {
        let status = duct::cmd!("dpkg-query", "--show", "--showformat=${db:Status-Status}", package);
        status.stderr_null().read().is_ok_and(|status| status == "installed")
    };
    let missing: Vec<_> =
        packages.iter().map(|name| name.to_string()).filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let advice = || format!("install these Debian packages, or their like: {}", missing.join(" "));
    let sudo = (duct::cmd!("id", "-u").read()? != "0").then_some("sudo");
    let apt = |args: Vec<&str>| {
        let words: Vec<_> = sudo
            .into_iter()
            .chain(["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"])
            .chain(args)
            .collect();
        duct::cmd(words[0], &words[1..])
    };
    // One unreachable repository fails the update, and need not stop the install.
    apt(vec!["update", "-qq"]).unchecked().run().with_context(advice)?;
    let install = ["install", "-y", "-qq", "--no-install-recommends"]
        .into_iter()
        .chain(missing.iter().map(String::as_str));
    apt(install.collect()).run().with_context(advice)?;
    Ok(())
}

/// Installs cargo-pgo under `target/`, and gives the folder of its program.
pub fn cargo_pgo() -> Result<PathBuf> {
    let root = crate::target("tools");
    duct::cmd!("cargo", "install", "--quiet", "--locked", "cargo-pgo@0.3.0", "--root", &root).run()?;
    Ok(root.join("bin"))
}
