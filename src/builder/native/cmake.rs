//! CMake, in its `Release` configuration.

use std::path::Path;

use super::{Steps, statically, words};
use crate::recipe::{Build, System};

pub struct Cmake;

impl Steps for Cmake {
    const SYSTEM: System = System::Cmake;
    const TOOLS: &[(&str, &str)] = &[("cmake", "cmake"), ("make", "make")];
    const FOLDER: &str = "out";

    fn configure(build: &Build, source: &Path) -> Vec<Vec<String>> {
        let processor = build.target.iter().filter_map(|target| target.split('-').next());
        let cross = processor.flat_map(|name| {
            ["-DCMAKE_SYSTEM_NAME=Linux".into(), format!("-DCMAKE_SYSTEM_PROCESSOR={name}")]
        });
        let mut linking = statically(build, "BUILD_SHARED_LIBS", "-DBUILD_SHARED_LIBS=OFF");
        // Each such folder becomes a run path, needed or not. Otherwise run paths serve the project's own tools and tests.
        let lists = std::fs::read(source.join("CMakeLists.txt")).unwrap_or_default();
        if String::from_utf8_lossy(&lists).to_lowercase().contains("link_directories(${") {
            linking.extend(statically(build, "RPATH", "-DCMAKE_SKIP_BUILD_RPATH=ON"));
        }
        vec![words(
            &["cmake", "-S", "{source}", "-B", ".", "-DCMAKE_BUILD_TYPE=Release"],
            &[&cross.collect::<Vec<_>>(), &linking, &build.configure],
        )]
    }

    fn compile(build: &Build) -> Vec<String> {
        // A generator with several configurations ignores the build type, and would take `Debug`.
        let chosen = build.configure.iter().rev().find_map(|arg| arg.strip_prefix("-DCMAKE_BUILD_TYPE="));
        let configuration = chosen.unwrap_or("Release");
        let targets: Vec<_> =
            build.targets.iter().flat_map(|target| ["--target".into(), target.clone()]).collect();
        words(
            &["cmake", "--build", ".", "--config", configuration, "--parallel", "{jobs}"],
            &[&targets, &build.args],
        )
    }
}
