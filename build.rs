//! Compiles `src/shim/program` into a program of its own, which the library embeds.
//!
//! The shim stands in for compilers and linkers, so it has to be a file that a build system can
//! start. pgoforge's own executable cannot serve: a program that uses the library has none.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    for folder in ["src/shim/program", "profiles", "workloads"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    let variable = |name| env::var(name).expect("Cargo sets this for build scripts");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .args(["src/shim/program/main.rs", "--edition=2024", "--crate-name=pgoforge_shim"])
        .args(["-Copt-level=s", "-Cpanic=abort", "-Cstrip=symbols", "-Adead_code"])
        .args(["--target", &variable("TARGET"), "-o"])
        .arg(Path::new(&variable("OUT_DIR")).join("shim"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status().expect("rustc starts");
    assert!(status.success(), "the shim did not compile");
}
