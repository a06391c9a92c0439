//! Meson, in its `release` build type.

use std::path::Path;

use super::{Steps, statically, words};
use crate::recipe::{Build, System};

pub struct Meson;

impl Steps for Meson {
    const SYSTEM: System = System::Meson;
    const TOOLS: &[(&str, &str)] = &[("meson", "meson"), ("ninja", "ninja-build")];
    const FOLDER: &str = "out";

    fn configure(build: &Build, _: &Path) -> Vec<Vec<String>> {
        // Meson refuses to be told the build type twice.
        let is_chosen = build.configure.iter().any(|arg| arg.contains("buildtype"));
        let release = if is_chosen { Vec::new() } else { vec!["--buildtype=release".to_string()] };
        let linking = statically(build, "default_library", "-Ddefault_library=static");
        vec![words(&["meson", "setup", ".", "{source}"], &[&release, &linking, &build.configure])]
    }

    fn compile(build: &Build) -> Vec<String> {
        words(&["meson", "compile", "-j", "{jobs}"], &[&build.args, &build.targets])
    }
}
