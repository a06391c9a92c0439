//! Installing the real toolchains that the tests and benchmarks run against.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// LLVM 14 is Crystal's, and 22 is the newest that Debian has. Rust's own tools come from rustup.
const FOR_TESTS: [&str; 29] = [
    "build-essential",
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
    // Zig comes the way that a user gets it.
    let project = crate::fresh("zig-setup")?;
    std::fs::write(project.join("main.zig"), "")?;
    crate::equip(&crate::narrated(pgoforge::Job::new(project)))
}

pub fn llvm_major() -> Result<String> {
    let answer = duct::cmd!("rustc", "-vV").read()?;
    let version = answer.lines().find_map(|line| line.strip_prefix("LLVM version: "));
    Ok(version.and_then(|version| version.split('.').next()).context("rustc names no LLVM version")?.into())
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
